#include "core/analysis/diff_text.h"

#include <inttypes.h>
#include <math.h>

#include "core/analysis/table.h"
#include "core/base/text.h"
#include "core/results/compatibility.h"

enum { INDENT = 2, DETAIL_INDENT = 6, MOST_DOUBTS = 5 };

static const char *const HEADINGS[OM_CHANGE_KINDS] = {
    [OM_BECAME_WRONG] = "Became wrong",
    [OM_BECAME_UNSUPPORTED] = "Became unsupported",
    [OM_WENT_MISSING] = "Missing from the new results",
    [OM_BECAME_NONDETERMINISTIC] = "Became non-deterministic",
    [OM_BECAME_IMPRECISE] = "Now in reduced precision",
    [OM_SLOWER] = "Slower",
    [OM_PERHAPS_SLOWER] = "Within the noise, but perhaps slower",
    [OM_FASTER] = "Faster",
    [OM_MENDED] = "Now passing",
};

static const char *const ROLES[] = {"", ", winner", ", first choice", ", winner and first choice"};

static char *options_of(const json_t *backend) {
  GString *text = g_string_new(NULL);
  const char *key;
  json_t *value, *options = json_object_get(backend, "options");
  json_object_foreach (options, key, value)
    g_string_append_printf(text, "%s%s=%s", text->len ? "," : "", key, om_json_words(options, key));
  return g_string_free(text, FALSE);
}

static bool put_if_changed(om_page *page, const char *what, const char *old, const char *new) {
  if (!om_same(old, new))
    om_page_line(page, INDENT, OM_PLAIN, "%-9s %s -> %s", what, *old ? old : "none",
                 *new ? new : "none");
  return !om_same(old, new);
}

static void put_twins(const om_twins *twins, om_page *page) {
  const json_t *old = twins->old, *new = twins->new;
  const char *label = om_json_words(old ? old : new, "label");
  if (!old || !new)
    return om_page_line(page, 0, OM_BOLD, "%s: only in the %s results", label, old ? "old" : "new");
  bool renamed = !om_json_agree(old, new, "label");
  om_page_line(page, 0, OM_BOLD, "%s%s%s", label, renamed ? " -> " : "",
               renamed ? om_json_words(new, "label") : "");
  put_if_changed(page, "plugin", om_json_words(old, "plugin"), om_json_words(new, "plugin"));
  if (!put_if_changed(page, "version", om_json_words(old, "version"),
                      om_json_words(new, "version")) &&
      *om_json_words(old, "version"))
    om_page_line(page, INDENT, OM_FAINT, "%-9s %s in both", "version",
                 om_json_words(old, "version"));
  g_autofree char *rebuilt = om_rebuilt_file(old, new);
  if (rebuilt && om_json_agree(old, new, "plugin") && om_json_agree(old, new, "version"))
    om_page_line(page, INDENT, OM_PLAIN, "%-9s %s", "rebuilt", rebuilt);
  put_if_changed(page, "hardware", om_json_words(old, "hardware"), om_json_words(new, "hardware"));
  g_autofree char *old_options = options_of(old), *new_options = options_of(new);
  put_if_changed(page, "options", old_options, new_options);
  if (twins->unlike)
    om_page_line(page, INDENT, OM_RED, "times are not compared: %s", twins->unlike);
  for (int role = 0; role < 2; role++) {
    double before = twins->old_nanoseconds[role], after = twins->new_nanoseconds[role];
    g_autofree char *from = om_format_duration(before), *to = om_format_duration(after);
    if (before > 0)
      om_page_line(page, INDENT, OM_PLAIN, "%-9s %s -> %s (%.2fx), with its %s", "total", from, to,
                   after / before, role ? "first choices" : "winners");
  }
  if (twins->ratios > 1)
    om_page_line(page, INDENT, OM_PLAIN,
                 "%-9s %.2fx as a geometric mean, and %.2fx at worst, with its winners", "by case",
                 exp(twins->sum_of_logs / (double)twins->ratios), twins->worst_ratio);
}

static void append_algorithms(GString *text, const om_change *change) {
  const char *old = change->old ? change->old->algorithm : NULL, *new = change->new->algorithm;
  g_string_append_printf(text, "%s%s%s", old && new && !om_same(old, new) ? old : "",
                         old && new && !om_same(old, new) ? " -> " : "",
                         new   ? new
                         : old ? old
                               : "-");
}

static void append_times(GString *text, const om_change *change) {
  g_autofree char *from = om_format_duration(change->old->time.median);
  g_autofree char *to = om_format_duration(change->new->time.median);
  g_autofree char *added = om_format_duration(fabs(change->added));
  g_string_append_printf(text, "%c%s in all, %.2fx, %s -> %s, ", change->added < 0 ? '-' : '+',
                         added, change->ratio, from, to);
  append_algorithms(text, change);
  if (om_is_unsteady(&change->old->time) || om_is_unsteady(&change->new->time))
    g_string_append(text, " (noisy)");
}

static void append_verdicts(GString *text, const om_change *change) {
  const om_result *new = change->new;
  g_autofree char *declared = om_declarations_list(&new->declared);
  append_algorithms(text, change);
  if (change->kind == OM_BECAME_UNSUPPORTED && new->outcome.verdict == OM_PASS)
    g_string_append(text, ", and the constraints bar all that pass");
  else if (change->kind == OM_BECAME_NONDETERMINISTIC || change->kind == OM_BECAME_IMPRECISE)
    g_string_append_printf(text, ", which declares %s", declared);
  else
    g_string_append_printf(text, ", %s -> %s%s",
                           change->old ? om_verdict_name(change->old->outcome.verdict) : "not run",
                           om_verdict_name(new->outcome.verdict),
                           new->expected ? " (expected)" : "");
}

static void put_change(const om_change *change, const om_change *last, om_page *page) {
  if (!last || last->old_case != change->old_case) {
    om_table_heading(page, &(change->new_case ? change->new_case : change->old_case)->subject);
    if (change->new_case &&
        !om_same(change->new_case->subject.text, change->old_case->subject.text))
      om_page_line(page, INDENT, OM_FAINT, "was %s", change->old_case->subject.text);
  }
  if (!change->backend)
    return;
  g_autoptr(GString) text = g_string_new(NULL);
  g_string_printf(text, "%s%s: ", change->backend, ROLES[change->roles]);
  if (!change->new && change->old)
    g_string_append_printf(text, "%s is no longer offered",
                           change->old->algorithm ? change->old->algorithm : "-");
  else if (!change->new)
    g_string_append(text, "it has no result");
  else
    (change->ratio > 0 ? append_times : append_verdicts)(text, change);
  om_page_line(page, INDENT, change->regression ? OM_RED : OM_PLAIN, "%s", text->str);
  if (change->new && change->new->outcome.reason)
    om_page_line(page, DETAIL_INDENT, OM_FAINT, "%s", change->new->outcome.reason);
}

/* Returns how many there are. */
static guint put_kind(const om_diff *diff, guint first, om_page *page) {
  const om_change *changes = &g_array_index(diff->changes, om_change, first);
  guint count = 0;
  while (first + count < diff->changes->len && changes[count].kind == changes->kind)
    count++;
  guint shown = changes->kind == OM_PERHAPS_SLOWER ? MIN(count, MOST_DOUBTS) : count;
  om_page_end_line(page);
  om_page_line(page, 0, OM_BOLD, "== %s (%u)", HEADINGS[changes->kind], count);
  for (guint i = 0; i < shown; i++)
    put_change(&changes[i], i ? &changes[i - 1] : NULL, page);
  if (shown < count)
    om_page_line(page, 0, OM_FAINT, "and %u more", count - shown);
  return count;
}

void om_print_diff(const om_diff *diff, GPtrArray *gaps, om_page *page) {
  for (guint i = 0; i < diff->twins->len; i++)
    put_twins(diff->twins->pdata[i], page);
  for (guint i = 0; i < diff->changes->len;)
    i += put_kind(diff, i, page);
  om_page_end_line(page);
  if (diff->separate_runs)
    om_page_line(
        page, 0, OM_PLAIN,
        "Separate runs cannot tell a change of less than %.3gx from noise. To see one, bench both "
        "under two labels in one run, and give diff --old and --new.",
        diff->rules.drift);
  if (diff->too_noisy)
    om_page_line(page, 0, OM_RED,
                 "The machine was too noisy to tell about %" PRId64 " pair%s of times.",
                 diff->too_noisy, om_plural((double)diff->too_noisy));
  for (guint i = 0; i < gaps->len; i++)
    om_page_line(page, 0, OM_RED, "%s", (char *)gaps->pdata[i]);
  om_page_put(page, OM_BOLD, "%" PRId64 " case%s compared", diff->compared,
              om_plural((double)diff->compared));
  if (diff->only_new)
    om_page_put(page, OM_BOLD, ", and %" PRId64 " new", diff->only_new);
  om_page_put(page, diff->regressions ? OM_RED : OM_GREEN, ": %" PRId64 " regression%s",
              diff->regressions, om_plural((double)diff->regressions));
  om_page_put(page, OM_PLAIN, ", with slowdowns counted past %.4gx", diff->rules.max_slowdown);
  om_page_end_line(page);
}
