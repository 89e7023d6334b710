#include "core/record/findings_text.h"

#include <inttypes.h>

#include "core/base/text.h"
#include "core/ops/catalogue.h"

enum { MOST_LISTED = 100 };

static void put_tallies(const om_findings *findings, om_page *page) {
  om_page_put(page, OM_FAINT, "  %-16s%8s%8s%8s  %s", "op", "a step", "right", "wrong", "ran on");
  om_page_end_line(page);
  for (const om_op *const *op = om_ops; *op; op++) {
    const om_tally *tally = g_hash_table_lookup(findings->tallies, *op);
    if (!tally)
      continue;
    bool whole = tally->times >= 10 || fabs(tally->times - round(tally->times)) < 0.005;
    om_page_put(page, tally->wrong ? OM_RED : OM_PLAIN, "  %-16s%8.*f%8" PRId64 "%8" PRId64,
                (*op)->name, whole ? 0 : 2, tally->times, tally->right, tally->wrong);
    if (tally->ran_on->len) {
      g_autofree char *libraries = g_strjoinv(", ", (char **)tally->ran_on->pdata);
      om_page_tab(page, page->column + 2);
      om_page_wrap(page, page->column, OM_PLAIN, libraries);
    }
    om_page_end_line(page);
  }
}

static void put_counts(om_page *page, const char *heading, json_t *counts) {
  g_autoptr(GString) list = g_string_new(NULL);
  const char *what;
  json_t *count;
  int kinds = 0;
  json_object_foreach (counts, what, count) {
    if (kinds++ < MOST_LISTED)
      g_string_append_printf(list, "%s%s (%.0f)", list->len ? "; " : "", what,
                             json_number_value(count));
  }
  if (kinds > MOST_LISTED)
    g_string_append_printf(list, "; and %d more kinds", kinds - MOST_LISTED);
  if (kinds)
    om_page_line(page, 0, OM_PLAIN, "%s: %s", heading, list->str);
}

static void put_limits(const om_findings *findings, const om_ending *ending, om_page *page) {
  g_autofree char *declared = om_declarations_names(findings->declared & ~OM_NONDETERMINISTIC);
  if (*declared)
    om_page_line(page, 0, OM_PLAIN, "Allowed for, as PyTorch and its settings have it: %s",
                 declared);
  put_counts(page, "Calls outside the catalogue, not judged", findings->outside);
  put_counts(page, "Sampled but not judged", findings->unjudged);
  if (findings->unsaved_cases)
    om_page_line(page, 0, OM_PLAIN, "Lines of the suite that no recording stands for: %" PRId64,
                 findings->unsaved_cases);
  size_t i;
  json_t *caveat;
  json_array_foreach (json_object_get(findings->journal, "caveats"), i, caveat)
    om_page_line(page, 0, OM_PLAIN, "%s.", json_string_value(caveat));
  if (ending->unwatched)
    om_page_line(page, 0, OM_PLAIN, "Other processes that ran a model, not watched: %d",
                 ending->unwatched);
  if (!om_json_flag(findings->journal, "finished"))
    om_page_line(page, 0, OM_PLAIN, "The program stopped short, so its last steps are missing.");
}

/* On one line, however long, for the sake of `tail` and `grep`. */
static void put_headline(om_page *page, const om_finding *finding, const char *lead) {
  om_page_put(page, finding->harmless ? OM_PLAIN : OM_RED, "%sstep %" PRId64 ", %s%s%s: %s%s%s",
              lead, finding->step, finding->layer, *finding->layer ? ", " : "", finding->op,
              finding->what, finding->file ? ", in " : "", finding->file ? finding->file : "");
  om_page_end_line(page);
}

void om_findings_print(const om_findings *findings, const om_ending *ending, const char *suite,
                       om_page *page) {
  om_page_end_line(page);
  om_page_line(page, 0, OM_BOLD, "PyTorch %s ran %" PRId64 " step%s; %s has its %" PRId64 " case%s",
               om_json_words(findings->journal, "torch"), findings->steps,
               om_plural((double)findings->steps), suite, findings->cases,
               om_plural((double)findings->cases));
  put_tallies(findings, page);
  put_limits(findings, ending, page);
  om_page_end_line(page);
  for (guint i = 0; i < findings->findings->len; i++) {
    const om_finding *finding = &g_array_index(findings->findings, om_finding, i);
    put_headline(page, finding, finding->harmless ? "harmless: " : "");
    om_page_line(page, 4, OM_PLAIN, "%s.", finding->detail);
  }
  const om_finding *first = om_findings_first_finding(findings);
  if (first) {
    put_headline(page, first, "first fault: ");
  } else if (findings->judged) {
    om_page_put(page, OM_GREEN, "every recorded op is right to rounding");
    om_page_end_line(page);
  }
}
