#include "core/record/findings_text.h"

#include <inttypes.h>
#include <math.h>

#include "core/base/text.h"
#include "core/declarations/declarations.h"
#include "core/ops/catalogue.h"

enum { MOST_LISTED = 20 };

static void put_tally(om_page *page, const char *op, const om_tally *tally, int width) {
  om_style style = tally->wrong ? OM_RED : OM_PLAIN;
  bool whole = tally->times >= 10 || fabs(tally->times - round(tally->times)) < 0.005;
  g_autofree char *times = g_strdup_printf("%.*f", whole ? 0 : 2, tally->times);
  om_page_put(page, style, "  %-*s%8s%8" PRId64 "%8" PRId64, width, op, tally->times ? times : "",
              tally->right, tally->wrong);
  if (tally->ran_on->len) {
    g_autofree char *libraries = g_strjoinv(", ", (char **)tally->ran_on->pdata);
    om_page_tab(page, page->column + 2);
    om_page_wrap(page, page->column, OM_PLAIN, libraries);
  }
  om_page_end_line(page);
}

/* The suite's ops in the catalogue's order, and then what was traced. */
static void put_tallies(const om_findings *findings, om_page *page) {
  g_autoptr(GList) names =
      g_list_sort(g_hash_table_get_keys(findings->tallies), (GCompareFunc)strcmp);
  int width = 16;
  for (GList *name = names; name; name = name->next)
    width = MAX(width, (int)strlen(name->data));
  om_page_put(page, OM_FAINT, "  %-*s%8s%8s%8s  %s", width, "op", "a step", "right", "wrong",
              "ran on");
  om_page_end_line(page);
  for (const om_op *const *op = om_ops; *op; op++) {
    const om_tally *tally = g_hash_table_lookup(findings->tallies, (*op)->name);
    if (tally && tally->times)
      put_tally(page, (*op)->name, tally, width);
  }
  for (GList *name = names; name; name = name->next) {
    const om_tally *tally = g_hash_table_lookup(findings->tallies, name->data);
    if (!tally->times)
      put_tally(page, name->data, tally, width);
  }
}

static void put_unjudged(const om_findings *findings, om_page *page) {
  const GArray *list = findings->unjudged;
  if (!list->len)
    return;
  om_page_line(page, 0, OM_PLAIN, "Not judged, by their share of the sampled steps' time:");
  for (guint i = 0; i < MIN(list->len, MOST_LISTED); i++) {
    const om_calls *work = &g_array_index(list, om_calls, i);
    om_page_put(page, OM_PLAIN, "  %6.2f%%%6.0f call%-3s",
                100 * work->seconds / fmax(findings->all.seconds, 1e-9), work->calls,
                om_plural(work->calls));
    om_page_wrap(page, page->column, OM_PLAIN, work->what);
    om_page_end_line(page);
  }
  if (list->len > MOST_LISTED)
    om_page_line(page, 2, OM_PLAIN, "and %u more kinds", list->len - MOST_LISTED);
}

static void put_limits(const om_findings *findings, om_page *page) {
  g_autofree char *declared = om_declarations_names(findings->declared & ~OM_NONDETERMINISTIC);
  if (*declared)
    om_page_line(page, 0, OM_PLAIN, "Allowed for, as PyTorch and its settings have it: %s",
                 declared);
  put_unjudged(findings, page);
  if (findings->unsampled_cases)
    om_page_line(page, 0, OM_PLAIN, "Lines of the suite that ran at no sampled step: %" PRId64,
                 findings->unsampled_cases);
  if (findings->unlisted)
    om_page_line(page, 0, OM_PLAIN, "Calls whose cases the suite cannot hold: %" PRId64,
                 findings->unlisted);
  size_t i;
  json_t *caveat;
  json_array_foreach (json_object_get(findings->journal, "caveats"), i, caveat)
    om_page_line(page, 0, OM_PLAIN, "%s.", json_string_value(caveat));
  if (!om_json_flag(findings->journal, "finished"))
    om_page_line(page, 0, OM_PLAIN, "The program stopped short, so its last steps are missing.");
}

/* On one line, however long, for the sake of `tail` and `grep`. */
static void put_headline(om_page *page, const om_finding *finding, const char *lead,
                         const char *folder) {
  g_autofree char *path = finding->file ? g_build_filename(folder, finding->file, NULL) : NULL;
  om_page_put(page, finding->weight == OM_FAULT ? OM_RED : OM_PLAIN,
              "%sstep %" PRId64 ", %s%s%s: %s%s%s", lead, finding->step, finding->layer,
              *finding->layer ? ", " : "", finding->op, finding->what, path ? ", in " : "",
              path ? path : "");
  om_page_end_line(page);
}

/* Rounded down, so that 100% is all. */
static double percent(double share) {
  return floor(1000 * share) / 10;
}

/* The caller frees it. */
static char *coverage_of(const om_account *account) {
  const om_findings *findings = account->findings;
  GString *text = g_string_new(NULL);
  g_string_printf(text, "judged %g%% of the sampled calls and %g%% of their time",
                  percent(findings->judged.calls / fmax(findings->all.calls, 1)),
                  percent(om_findings_share(findings)));
  const char *lead = "; not judged: ";
  size_t i;
  json_t *unseen;
  json_array_foreach (json_object_get(findings->journal, "unseen"), i, unseen) {
    g_string_append_printf(text, "%s%s", lead, json_string_value(unseen));
    lead = ", ";
  }
  int others = account->ending->unwatched;
  if (others)
    g_string_append_printf(text, "%s%d other process%s", lead, others, others > 1 ? "es" : "");
  return g_string_free(text, FALSE);
}

static void put_verdict(const om_account *account, om_page *page) {
  const om_findings *findings = account->findings;
  const om_finding *first = om_findings_first_fault(findings);
  g_autofree char *coverage = coverage_of(account);
  if (first)
    om_page_put(page, OM_PLAIN, "%s", coverage);
  else if (!findings->verdicts)
    return;
  else if (om_findings_share(findings) < account->least_share)
    om_page_put(page, OM_RED, "less than the required %g%% of the time was judged: %s",
                100 * account->least_share, coverage);
  else if (findings->expected)
    om_page_put(page, OM_GREEN, "no fault but the expected: %s", coverage);
  else
    om_page_put(page, OM_GREEN, "every judged op is right to rounding: %s", coverage);
  om_page_end_line(page);
  if (first)
    put_headline(page, first, "first fault: ", account->folder);
}

void om_account_print(const om_account *account, om_page *page) {
  static const char *const leads[] = {
      [OM_FAULT] = "", [OM_EXPECTED] = "expected: ", [OM_HARMLESS] = "harmless: "};
  const om_findings *findings = account->findings;
  om_page_end_line(page);
  om_page_line(page, 0, OM_BOLD, "PyTorch %s ran %" PRId64 " step%s; %s has its %" PRId64 " case%s",
               om_json_words(findings->journal, "torch"), findings->steps,
               om_plural((double)findings->steps), account->suite, findings->cases,
               om_plural((double)findings->cases));
  put_tallies(findings, page);
  put_limits(findings, page);
  om_page_end_line(page);
  for (guint i = 0; i < findings->findings->len; i++) {
    const om_finding *finding = &g_array_index(findings->findings, om_finding, i);
    put_headline(page, finding, leads[finding->weight], account->folder);
    om_page_line(page, 4, OM_PLAIN, "%s.", finding->detail);
  }
  put_verdict(account, page);
}
