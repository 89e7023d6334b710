#include "core/analysis/summary.h"

#include <inttypes.h>

#include "core/analysis/ranking.h"
#include "core/base/text.h"

typedef struct {
  char *op;
  double nanoseconds;
} share;

/* Of one backend's best algorithm for each case, or of the winners. */
typedef struct {
  char *backend; /* NULL for the winners */
  bool on_device;
  double nanoseconds;
  int64_t cases, leads;
  GArray *shares;
} total;

static void total_free(void *pointer) {
  total *t = pointer;
  for (guint i = 0; i < t->shares->len; i++)
    g_free(g_array_index(t->shares, share, i).op);
  g_array_unref(t->shares);
  g_free(t->backend);
  g_free(t);
}

/* One backend's results that the same habits explain, with the largest amount of each. */
typedef struct {
  char *backend;
  om_declarations right_if;
  int64_t results;
} habit;

static void habit_clear(void *pointer) {
  g_free(((habit *)pointer)->backend);
}

om_summary *om_summary_new(om_constraints constraints) {
  om_summary *summary = g_new0(om_summary, 1);
  summary->constraints = constraints;
  summary->totals = g_ptr_array_new_with_free_func(total_free);
  summary->habits = g_array_new(FALSE, FALSE, sizeof(habit));
  g_array_set_clear_func(summary->habits, habit_clear);
  return summary;
}

void om_summary_free(om_summary *summary) {
  g_ptr_array_unref(summary->totals);
  g_array_unref(summary->habits);
  g_free(summary);
}

static total *total_of(om_summary *summary, const char *backend, bool on_device) {
  for (guint i = 0; i < summary->totals->len; i++) {
    total *t = summary->totals->pdata[i];
    if (om_same(t->backend, backend) && t->on_device == on_device)
      return t;
  }
  total t = {g_strdup(backend), on_device, .shares = g_array_new(FALSE, FALSE, sizeof(share))};
  g_ptr_array_add(summary->totals, g_memdup2(&t, sizeof t));
  return summary->totals->pdata[summary->totals->len - 1];
}

static void add_time(total *t, const om_subject *subject, const om_result *result, bool leads) {
  g_autofree char *op = g_strndup(subject->text, strcspn(subject->text, " "));
  guint i = 0;
  while (i < t->shares->len && !om_same(g_array_index(t->shares, share, i).op, op))
    i++;
  if (i == t->shares->len)
    g_array_append_vals(t->shares, &(share){g_steal_pointer(&op)}, 1);
  double nanoseconds = result->time.median * (double)subject->count;
  g_array_index(t->shares, share, i).nanoseconds += nanoseconds;
  t->nanoseconds += nanoseconds;
  t->cases++;
  t->leads += leads;
}

static void add_times(om_summary *summary, const om_subject *subject, GPtrArray *results) {
  const om_constraints *constraints = &summary->constraints;
  const om_result *winners[] = {om_winner(results, constraints, false),
                                om_winner(results, constraints, true)};
  g_autoptr(GPtrArray) backends = om_by_backend(results);
  for (guint i = 0; i < backends->len; i++) {
    const om_result *best = om_backends_best(backends->pdata[i], constraints, winners);
    if (best)
      add_time(total_of(summary, best->backend, best->time.device_clock), subject, best,
               best == winners[best->time.device_clock]);
  }
  for (int on_device = 0; on_device < 2; on_device++)
    if (winners[on_device])
      add_time(total_of(summary, NULL, on_device), subject, winners[on_device], true);
}

static void add_habit(om_summary *summary, const om_result *result) {
  guint i = 0;
  while (i < summary->habits->len &&
         !(om_same(g_array_index(summary->habits, habit, i).backend, result->backend) &&
           g_array_index(summary->habits, habit, i).right_if.flags == result->right_if.flags))
    i++;
  if (i == summary->habits->len)
    g_array_append_vals(summary->habits, &(habit){g_strdup(result->backend)}, 1);
  habit *group = &g_array_index(summary->habits, habit, i);
  om_declarations_add(&group->right_if, &result->right_if);
  group->results++;
  summary->habitual++;
}

void om_summary_add(om_summary *summary, const om_subject *subject, GPtrArray *results) {
  g_autofree om_rank *ranking = om_ranking(results, &summary->constraints);
  bool noisy = false, last_resort = false;
  for (guint i = 0; i < results->len; i++) {
    const om_result *result = results->pdata[i];
    if (result->expected)
      summary->expected++;
    else if (result->right_if.flags)
      add_habit(summary, result);
    else
      summary->verdicts[result->outcome.verdict]++;
    noisy |= ranking[i].noisy;
    last_resort |= ranking[i].leads && result->last_resort;
    if (ranking[i].place == OM_BARRED && ranking[i].ratio < 1 && !result->right_if.flags)
      summary->missed |= om_objections(&summary->constraints, &result->declared, result->workspace);
  }
  summary->cases++;
  summary->noisy += noisy;
  summary->last_resorts += last_resort;
  add_times(summary, subject, results);
}

static int by_time_descending(const void *a, const void *b) {
  double left = ((const share *)a)->nanoseconds, right = ((const share *)b)->nanoseconds;
  return (left < right) - (left > right);
}

static void print_total(const om_summary *summary, const total *t, int width, om_page *page) {
  g_autofree char *time = om_format_duration(t->nanoseconds);
  om_page_tab(page, 2);
  om_page_wrap(page, 2, OM_PLAIN, t->backend ? t->backend : "the winners");
  om_page_tab(page, 2 + width);
  om_page_put_right(page, 2 + width + 10, OM_BOLD, time);
  if (t->cases < summary->cases)
    om_page_put(page, OM_PLAIN, "  for only %" PRId64 " of the %" PRId64 " cases", t->cases,
                summary->cases);
  if (t->backend)
    om_page_put(page, OM_PLAIN, "%s fastest in %" PRId64, t->cases < summary->cases ? "," : " ",
                t->leads);
  om_page_end_line(page);

  g_array_sort(t->shares, by_time_descending);
  for (guint i = 0; t->shares->len > 1 && i < t->shares->len; i++) {
    const share *s = &g_array_index(t->shares, share, i);
    g_autofree char *text =
        g_strdup_printf("%s %.0f%%", s->op, 100 * s->nanoseconds / t->nanoseconds);
    om_page_tab(
        page, i && page->column + 2 + om_text_width(text) <= OM_PAGE_WIDTH ? page->column + 2 : 6);
    om_page_put(page, OM_FAINT, "%s", text);
  }
  if (page->column)
    om_page_end_line(page);
}

static void print_totals(const om_summary *summary, bool on_device, om_page *page) {
  g_autoptr(GPtrArray) backends = g_ptr_array_new();
  const total *winners = NULL;
  int width = om_text_width("the winners");
  for (guint i = 0; i < summary->totals->len; i++) {
    total *t = summary->totals->pdata[i];
    if (t->on_device == on_device && !t->backend)
      winners = t;
    if (t->on_device == on_device && t->backend) {
      g_ptr_array_add(backends, t);
      width = MAX(width, MIN(om_text_width(t->backend), 24));
    }
  }
  if (!winners)
    return;
  om_page_put(page, OM_BOLD, "Total time%s", on_device ? " on the device" : "");
  om_page_put(page, OM_PLAIN, ", with each backend's best algorithm and each case's count");
  om_page_end_line(page);
  for (guint i = 0; i < backends->len; i++)
    print_total(summary, backends->pdata[i], width, page);
  if (backends->len > 1)
    print_total(summary, winners, width, page);
  om_page_end_line(page);
}

int64_t om_summary_failures(const om_summary *summary) {
  int64_t failures = summary->habitual;
  for (int verdict = 0; verdict < OM_VERDICT_COUNT; verdict++)
    failures += om_is_failure(verdict) ? summary->verdicts[verdict] : 0;
  return failures;
}

static void print_habits(const om_summary *summary, const char *declaring, om_page *page) {
  for (guint i = 0; i < summary->habits->len; i++) {
    const habit *group = &g_array_index(summary->habits, habit, i);
    g_autofree char *list = om_declarations_list(&group->right_if);
    om_page_line(page, 0, OM_PLAIN, "%" PRId64 " result%s of %s would be right if it declared %s.",
                 group->results, om_plural((double)group->results), group->backend, list);
  }
  if (summary->habitual)
    om_page_line(page, 0, OM_PLAIN, "To accept a habit, add %s.", declaring);
}

void om_summary_print(const om_summary *summary, const char *declaring, om_page *page) {
  print_totals(summary, false, page);
  print_totals(summary, true, page);
  if (summary->last_resorts)
    om_page_line(page, 0, OM_PLAIN,
                 "A last resort, which is not meant to be fast, wins %" PRId64 " of the cases.",
                 summary->last_resorts);
  if (summary->noisy)
    om_page_line(page, 0, OM_PLAIN,
                 "The machine was too noisy to tell in %" PRId64
                 " of the cases. Stop other work, or raise --budget.",
                 summary->noisy);
  g_autofree char *kinds =
      om_objections_spell(summary->missed & summary->constraints.barred & om_any_imprecision());
  if (*kinds)
    om_page_line(page, 0, OM_PLAIN, "Reduced precision would win some cases; --allow takes %s.",
                 kinds);
  print_habits(summary, declaring, page);
  om_page_put(page, OM_BOLD, "%" PRId64 " case%s: ", summary->cases,
              om_plural((double)summary->cases));
  for (int verdict = 0; verdict < OM_VERDICT_COUNT; verdict++) {
    int64_t count = summary->verdicts[verdict];
    if (count || verdict <= OM_UNSUPPORTED_CASE)
      om_page_put(page, count && om_is_failure(verdict) ? OM_RED : OM_PLAIN, "%s%" PRId64 " %s",
                  verdict ? ", " : "", count, om_verdict_name(verdict));
  }
  if (summary->habitual)
    om_page_put(page, OM_RED, ", %" PRId64 " wrong only by habit", summary->habitual);
  if (summary->expected)
    om_page_put(page, OM_PLAIN, ", %" PRId64 " failed as expected", summary->expected);
  om_page_end_line(page);
}
