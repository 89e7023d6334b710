#include "core/record/findings.h"

#include "core/base/machine.h"
#include "core/base/text.h"

static void clear_finding(void *pointer) {
  om_finding *finding = pointer;
  g_free(finding->layer);
  g_free(finding->op);
  g_free(finding->what);
  g_free(finding->detail);
  g_free(finding->file);
}

static void free_tally(void *tally) {
  g_ptr_array_unref(((om_tally *)tally)->ran_on);
  g_free(tally);
}

static om_tally *tally_of(om_findings *findings, const om_op *op) {
  if (!g_hash_table_contains(findings->tallies, op))
    g_hash_table_insert(
        findings->tallies, (void *)op,
        g_memdup2(&(om_tally){.ran_on = g_ptr_array_new_null_terminated(0, NULL, TRUE)},
                  sizeof(om_tally)));
  return g_hash_table_lookup(findings->tallies, op);
}

static void add_to(json_t *counts, const char *what, const char *why, double count) {
  g_autofree char *words = g_strconcat(what, ": ", why, NULL), *key = om_printable(words);
  json_object_set_new(counts, key, json_real(om_json_number(counts, key) + count));
}

/* `moment` is the journal's. */
static void add_finding(om_findings *findings, const json_t *moment, const char *what,
                        const char *detail, const char *file) {
  om_finding finding = {(int64_t)om_json_number(moment, "order"),
                        (int64_t)om_json_number(moment, "step"),
                        g_strdup(om_json_words(moment, "layer")),
                        g_strdup(om_json_words(moment, "op")),
                        g_strdup(what),
                        g_strdup(detail),
                        g_strdup(file),
                        om_json_flag(moment, "harmless")};
  guint place = 0;
  while (place < findings->findings->len &&
         g_array_index(findings->findings, om_finding, place).order < finding.order)
    place++;
  g_array_insert_val(findings->findings, place, finding);
}

om_findings om_findings_new(json_t *journal) {
  om_findings findings = {journal,
                          (int64_t)om_json_number(journal, "steps"),
                          .tallies = g_hash_table_new_full(NULL, NULL, NULL, free_tally),
                          .findings = g_array_new(FALSE, FALSE, sizeof(om_finding)),
                          .outside = json_object_get(journal, "outside"),
                          .unjudged = json_object_get(journal, "unsaved")};
  g_array_set_clear_func(findings.findings, clear_finding);
  size_t i;
  json_t *each;
  json_array_foreach (json_object_get(journal, "findings"), i, each)
    add_finding(&findings, each, om_json_words(each, "what"), om_json_words(each, "detail"), NULL);
  return findings;
}

void om_findings_clear(om_findings *findings) {
  g_hash_table_unref(findings->tallies);
  g_array_unref(findings->findings);
}

static void take_case(om_findings *findings, const json_t *site, GString *suite,
                      GHashTable *distinct) {
  g_autoptr(GError) error = NULL;
  const char *text = om_json_words(site, "case"), *layer = om_json_words(site, "layer");
  double times = om_json_number(site, "times");
  g_autoptr(om_line) line = om_line_parse(NULL, text, &error);
  g_autoptr(om_entry) entry = line ? om_entry_new(line, "", &error) : NULL;
  if (!entry) {
    add_to(findings->outside, line ? line->op->name : text, error->message, times);
    return;
  }
  times /= (double)findings->steps;
  entry->name = *layer ? g_strdup(layer) : NULL;
  entry->count = MAX(llround(times), 1);
  g_autofree char *spelt = om_entry_spell(entry);
  const char *library = om_json_words(site, "ran_on");
  g_string_append_printf(suite, "%s%s%s\n", spelt, *library ? " # on " : "", library);
  findings->cases += g_hash_table_add(distinct, g_steal_pointer(&entry->text));

  findings->unsaved_cases += !om_json_flag(site, "saved");
  om_tally *tally = tally_of(findings, line->op);
  tally->times += times;
  if (*library && !g_ptr_array_find_with_equal_func(tally->ran_on, library, g_str_equal, NULL))
    g_ptr_array_add(tally->ran_on, (void *)library);
}

char *om_findings_take_cases(om_findings *findings) {
  g_autoptr(GHashTable) distinct = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(GString) rare = g_string_new(NULL);
  g_autofree char *version = om_printable(om_json_words(findings->journal, "torch"));
  GString *suite = g_string_new(NULL);
  g_string_printf(suite, "# Recorded from PyTorch %s. Counts are for one step.\n", version);
  size_t i;
  json_t *site;
  json_array_foreach (json_object_get(findings->journal, "sites"), i, site) {
    bool usual = 2 * om_json_number(site, "steps") >= (double)findings->steps;
    take_case(findings, site, usual ? suite : rare, distinct);
  }
  if (rare->len)
    g_string_append_printf(suite, "\n# These ran in fewer than half of the steps.\n%s", rare->str);
  return g_string_free(suite, FALSE);
}

size_t om_findings_recordings(const om_findings *findings) {
  return json_array_size(json_object_get(findings->journal, "recordings"));
}

/* A key that, switched, makes the outputs right. The caller frees it. */
static char *switch_to_blame(om_runner *runner, const om_recording *recording) {
  const om_case *c = recording->c;
  for (const om_key_rule *const *key = c->op->keys; *key; key++) {
    if ((*key)->kind != OM_SWITCH_KEY)
      continue;
    const char *value = om_case_integer(c, (*key)->name) ? "0" : "1";
    g_autoptr(om_line) line = om_line_of(c->op, c->text);
    om_line_set(line, (*key)->name, value);
    g_autoptr(om_case) other = om_case_resolve(line, NULL);
    if (!other || om_same(other->text, c->text) ||
        memcmp(other->tensors, c->tensors, sizeof c->tensors) != 0)
      continue;
    g_autoptr(GPtrArray) results = om_runner_run(runner, &(om_task){other, recording}, NULL);
    if (results && ((om_result *)results->pdata[0])->outcome.verdict == OM_PASS)
      return g_strdup_printf(". It is right for %s=%s", (*key)->name, value);
  }
  return NULL;
}

bool om_findings_judge(om_findings *findings, om_runner *runner, const char *folder, size_t index,
                       GError **error) {
  const json_t *moment = json_array_get(json_object_get(findings->journal, "recordings"), index);
  g_autofree char *path = g_build_filename(folder, om_json_words(moment, "file"), NULL);
  g_autoptr(GError) refusal = NULL;
  g_autoptr(om_recording) recording = om_recording_open(path, &refusal);
  if (!recording || !om_case_fits(recording->c, om_available_memory(), &refusal)) {
    const char *why = refusal->message + (recording ? 0 : strlen(path) + strlen(": "));
    add_to(findings->unjudged, om_json_words(moment, "op"), why, 1);
    return true;
  }
  const om_case *c = recording->c;
  g_autoptr(GPtrArray) results = om_runner_run(runner, &(om_task){c, recording}, error);
  if (!results)
    return om_fail_at(error, "%s: ", path);
  const om_result *result = results->pdata[0];
  const om_outcome *outcome = &result->outcome;
  om_tally *tally = tally_of(findings, c->op);
  if (outcome->verdict != OM_PASS && outcome->verdict != OM_WRONG) {
    add_to(findings->unjudged, c->op->name, outcome->reason, 1);
    return true;
  }
  findings->judged++;
  findings->declared |= recording->declared.flags;
  tally->right += outcome->verdict == OM_PASS;
  if (outcome->verdict == OM_WRONG && !tally->wrong++) {
    g_autofree char *habits = om_declarations_list(&result->right_if);
    g_autofree char *hint = *habits ? g_strconcat(". It is right if it declares ", habits, NULL)
                                    : switch_to_blame(runner, recording);
    g_autofree char *detail = g_strconcat(c->text, ": ", outcome->reason, hint, NULL);
    add_finding(findings, moment, "wrong", detail, path);
  }
  return true;
}

const om_finding *om_findings_first_finding(const om_findings *findings) {
  for (guint i = 0; i < findings->findings->len; i++)
    if (!g_array_index(findings->findings, om_finding, i).harmless)
      return &g_array_index(findings->findings, om_finding, i);
  return NULL;
}
