#include "core/record/findings.h"

#include <math.h>

#include "core/base/text.h"
#include "core/case/suite.h"

static void free_tally(void *tally) {
  g_ptr_array_unref(((om_tally *)tally)->ran_on);
  g_free(tally);
}

/* The name must outlive the findings. */
static om_tally *tally_of(om_findings *findings, const char *op) {
  if (!g_hash_table_contains(findings->tallies, op))
    g_hash_table_insert(
        findings->tallies, (void *)op,
        g_memdup2(&(om_tally){.ran_on = g_ptr_array_new_null_terminated(0, NULL, TRUE)},
                  sizeof(om_tally)));
  return g_hash_table_lookup(findings->tallies, op);
}

static bool is_told_already(const om_findings *findings, const om_finding *new) {
  for (guint i = 0; i < findings->findings->len; i++) {
    const om_finding *old = &g_array_index(findings->findings, om_finding, i);
    if (om_same(old->op, new->op) && om_same(old->what, new->what) && old->weight == new->weight)
      return true;
  }
  return false;
}

static int by_order(const void *a, const void *b) {
  const om_finding *left = a, *right = b;
  return (left->order > right->order) - (left->order < right->order);
}

static void take_findings(om_findings *findings, const om_expected *expected) {
  size_t i;
  json_t *each;
  json_array_foreach (json_object_get(findings->journal, "findings"), i, each) {
    om_finding finding = {(int64_t)om_json_number(each, "order"),
                          (int64_t)om_json_number(each, "step"),
                          om_json_words(each, "layer"),
                          om_json_words(each, "op"),
                          om_json_words(each, "what"),
                          om_json_words(each, "detail"),
                          om_json_text(each, "file"),
                          OM_FAULT};
    if (om_json_flag(each, "harmless"))
      finding.weight = OM_HARMLESS;
    else if (om_is_expected(expected, finding.op, finding.layer, om_json_text(each, "case")))
      finding.weight = OM_EXPECTED;
    findings->expected += finding.weight == OM_EXPECTED;
    if (!is_told_already(findings, &finding))
      g_array_append_val(findings->findings, finding);
  }
  g_array_sort(findings->findings, by_order);
}

static void take_verdicts(om_findings *findings) {
  const char *op;
  json_t *counts;
  json_object_foreach (json_object_get(findings->journal, "verdicts"), op, counts) {
    om_tally *tally = tally_of(findings, op);
    tally->right = (int64_t)om_json_number(counts, "right");
    tally->wrong = (int64_t)om_json_number(counts, "wrong");
    findings->verdicts += tally->right + tally->wrong;
  }
}

static om_calls calls_in(const json_t *object, const char *what) {
  return (om_calls){what, om_json_number(object, "calls"), om_json_number(object, "seconds")};
}

static int longest_first(const void *a, const void *b) {
  const om_calls *left = a, *right = b;
  return (left->seconds < right->seconds) - (left->seconds > right->seconds);
}

static void take_calls(om_findings *findings) {
  findings->all = findings->judged = calls_in(json_object_get(findings->journal, "judged"), NULL);
  const char *what;
  json_t *each;
  json_object_foreach (json_object_get(findings->journal, "unjudged"), what, each) {
    om_calls work = calls_in(each, what);
    findings->all.calls += work.calls;
    findings->all.seconds += work.seconds;
    g_array_append_val(findings->unjudged, work);
  }
  g_array_sort(findings->unjudged, longest_first);
}

om_findings om_findings_new(json_t *journal, const om_expected *expected) {
  om_findings findings = {journal,
                          (int64_t)om_json_number(journal, "steps"),
                          .tallies =
                              g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_tally),
                          .findings = g_array_new(FALSE, FALSE, sizeof(om_finding)),
                          .unjudged = g_array_new(FALSE, FALSE, sizeof(om_calls)),
                          .unlisted = (int64_t)om_json_number(journal, "unlisted"),
                          .declared = (uint32_t)om_json_number(journal, "declared")};
  take_findings(&findings, expected);
  take_verdicts(&findings);
  take_calls(&findings);
  return findings;
}

void om_findings_clear(om_findings *findings) {
  g_hash_table_unref(findings->tallies);
  g_array_unref(findings->findings);
  g_array_unref(findings->unjudged);
}

static void take_case(om_findings *findings, const json_t *site, GString *suite,
                      GHashTable *distinct) {
  const char *text = om_json_words(site, "case"), *layer = om_json_words(site, "layer");
  double times = om_json_number(site, "times");
  g_autoptr(om_line) line = om_line_parse(NULL, text, NULL);
  g_autoptr(om_entry) entry = line ? om_entry_new(line, "", NULL) : NULL;
  if (!entry) {
    findings->unlisted += (int64_t)times;
    return;
  }
  times /= (double)findings->steps;
  entry->name = *layer ? g_strdup(layer) : NULL;
  entry->count = MAX(llround(times), 1);
  g_autofree char *spelt = om_entry_spell(entry);
  const char *library = om_json_words(site, "ran_on");
  g_string_append_printf(suite, "%s%s%s\n", spelt, *library ? " # on " : "", library);
  findings->cases += g_hash_table_add(distinct, g_steal_pointer(&entry->text));

  findings->unsampled_cases += !om_json_flag(site, "sampled");
  om_tally *tally = tally_of(findings, line->op->name);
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

const om_finding *om_findings_first_fault(const om_findings *findings) {
  for (guint i = 0; i < findings->findings->len; i++)
    if (g_array_index(findings->findings, om_finding, i).weight == OM_FAULT)
      return &g_array_index(findings->findings, om_finding, i);
  return NULL;
}

double om_findings_share(const om_findings *findings) {
  return findings->all.seconds > 0 ? findings->judged.seconds / findings->all.seconds : 0;
}
