/* For a pull request: the failures, each backend's tally, and each case's winner. */
#include <inttypes.h>

#include "core/analysis/pick.h"
#include "core/base/text.h"
#include "core/report/report.h"
#include "core/results/compatibility.h"

#define START "# opmatch report\n"

/* A code span makes no link, markup or mention. Its fence is longer than any within it. */
static void append_code(GString *out, const char *text, bool in_table) {
  g_autofree char *clean = om_printable(text ? text : "");
  size_t fence = 1;
  for (const char *at = clean; (at = strchr(at, '`')); at += strspn(at, "`"))
    fence = MAX(fence, strspn(at, "`") + 1);
  g_autofree char *ticks = g_strnfill(*clean ? fence : 0, '`');
  g_string_append_printf(out, "%s%s", ticks, fence > 1 ? " " : "");
  for (const char *at = clean; *at; at++)
    g_string_append_len(out, *at == '|' && in_table ? "\\|" : at, *at == '|' && in_table ? 2 : 1);
  g_string_append_printf(out, "%s%s", fence > 1 ? " " : "", ticks);
}

static void append_cells(GString *out, size_t count, const char *const *texts) {
  for (size_t i = 0; i < count; i++)
    append_code(g_string_append(out, i ? " | " : "| "), texts[i], true);
}

static void append_failures(const om_setup *setup, GString *out) {
  const char *head = "\n### Failures\n\n| case | name | backend | algorithm | reason | verdict "
                     "|\n|---|---|---|---|---|---|\n";
  for (guint i = 0; i < setup->cases->len; i++) {
    const om_stored_case *c = setup->cases->pdata[i];
    for (guint j = 0; j < c->results->len; j++) {
      const om_result *r = c->results->pdata[j];
      if (!om_is_failure(r->outcome.verdict))
        continue;
      append_cells(g_string_append(out, head), 5,
                   (const char *[]){c->subject.text, c->subject.name, r->backend, r->algorithm,
                                    r->outcome.reason});
      g_string_append_printf(out, " | **%s**%s |\n", om_verdict_name(r->outcome.verdict),
                             r->expected ? " (expected)" : "");
      head = "";
    }
  }
  g_string_append(out, *head ? "\nNo failures.\n" : "");
}

static void append_backends(const om_setup *setup, GString *out) {
  g_autoptr(GHashTable) tallies = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
  const char *label;
  json_t *backend;
  json_object_foreach (setup->backends, label, backend)
    g_hash_table_insert(tallies, (void *)label, g_new0(int64_t, 3));
  for (guint i = 0; i < setup->cases->len; i++) {
    GPtrArray *results = ((om_stored_case *)setup->cases->pdata[i])->results;
    for (guint j = 0; j < results->len; j++) {
      const om_result *r = results->pdata[j];
      int64_t *tally = g_hash_table_lookup(tallies, r->backend);
      tally[om_is_failure(r->outcome.verdict) ? 1 : r->outcome.verdict == OM_PASS ? 0 : 2]++;
    }
  }
  g_string_append(out, "\n### Backends\n\n| backend | version | hardware | pass | failed | "
                       "unsupported |\n|---|---|---|--:|--:|--:|\n");
  json_object_foreach (setup->backends, label, backend) {
    const int64_t *tally = g_hash_table_lookup(tallies, label);
    append_cells(out, 3,
                 (const char *[]){label, om_json_text(backend, "version"),
                                  om_json_text(backend, "hardware")});
    g_string_append_printf(out, " | %" PRId64 " | %" PRId64 " | %" PRId64 " |\n", tally[0],
                           tally[1], tally[2]);
  }
}

static void append_winners(const om_setup *setup, const om_constraints *constraints, bool on_device,
                           GString *out) {
  g_autoptr(om_picks) picks = om_pick(setup, constraints, on_device);
  if (!picks->won)
    return;
  g_autofree char *total = om_format_duration(picks->nanoseconds);
  g_string_append_printf(out,
                         "\n### Winners on the %s\n\n%s in all, with %s caches.\n\n"
                         "| case | name | backend | algorithm | time | 95%% interval | count | "
                         "share |\n|---|---|---|---|--:|--:|--:|--:|\n",
                         on_device ? "device" : "host", total, setup->cache);
  for (guint i = 0; i < picks->choices->len; i++) {
    const om_choice *choice = &g_array_index(picks->choices, om_choice, i);
    const om_subject *subject = &choice->c->subject;
    const om_result *r = choice->winner;
    append_cells(out, 4,
                 (const char *[]){subject->text, subject->name, r ? r->backend : NULL,
                                  r ? r->algorithm : NULL});
    if (!r) {
      g_string_append_printf(out, " | no winner | | %" PRId64 " | |\n", subject->count);
      continue;
    }
    g_autofree char *time = om_format_duration(r->time.median),
                    *low = om_format_duration(r->time.low),
                    *high = om_format_duration(r->time.high);
    g_string_append_printf(out, " | %s | %s to %s | %" PRId64 " | %.1f%% |\n", time, low, high,
                           subject->count,
                           100 * r->time.median * (double)subject->count / picks->nanoseconds);
  }
}

static void append_definitions(const om_setup *setup, GString *out) {
  g_string_append(out, json_object_size(setup->definitions) ? "\n### Definitions\n\n" : "");
  const char *name;
  json_t *text;
  json_object_foreach (setup->definitions, name, text) {
    append_code(g_string_append(out, "- "), json_string_value(text), false);
    g_string_append_c(out, '\n');
  }
}

static void write_markdown(const om_merged *merged, const om_constraints *constraints,
                           GString *out) {
  g_string_append(out, START);
  for (guint i = 0; i < merged->gaps->len; i++) {
    append_code(g_string_append(out, "\n**Incomplete:** "), merged->gaps->pdata[i], false);
    g_string_append_c(out, '\n');
  }
  for (guint i = 0; i < merged->setups->len; i++) {
    const om_setup *setup = merged->setups->pdata[i];
    g_autofree char *machine = om_machine_describe(setup->machine);
    append_code(g_string_append(out, "\n## "), machine, false);
    if (setup->unlike)
      append_code(g_string_append(out, "\n\nRanked apart from the first, since "), setup->unlike,
                  false);
    g_string_append_c(out, '\n');
    append_failures(setup, out);
    append_backends(setup, out);
    append_winners(setup, constraints, false, out);
    append_winners(setup, constraints, true, out);
    append_definitions(setup, out);
  }
}

const om_report_format om_markdown_report = {"markdown", "md", START, write_markdown};
