#include "core/analysis/pick_text.h"

#include <inttypes.h>
#include <math.h>

#include "core/analysis/table.h"
#include "core/base/text.h"
#include "core/results/backend_options.h"

enum { INDENT = 2, DETAIL_INDENT = 6 };

static bool is_in_force(const om_picks *picks, int k) {
  return picks->constraints.barred & om_constraint_at(k).objection;
}

static const char *costs(const om_picks *picks, int k) {
  return is_in_force(picks, k) ? "costs" : "would cost";
}

static const char *why_no_winner(const om_picks *picks, const om_choice *choice) {
  const char *why = "no backend supports it";
  bool passed = false;
  for (guint i = 0; i < choice->c->results->len; i++) {
    const om_result *result = choice->c->results->pdata[i];
    if (om_is_on_device(picks->setup, result->backend) != picks->on_device)
      continue;
    if (result->outcome.verdict == OM_PASS && result->time.rounds)
      return "the constraints exclude every algorithm that passed";
    passed |= result->outcome.verdict == OM_PASS;
    why = om_is_failure(result->outcome.verdict) ? "nothing passed" : why;
  }
  return passed ? "nothing that passed was timed" : why;
}

static int put_result(const om_table *table, om_page *page, const om_result *result, double time) {
  int column = om_table_row(table, page, result->backend, result->algorithm);
  g_autofree char *duration = om_format_duration(time);
  om_page_put_right(page, column + 8, OM_PLAIN, duration);
  om_page_tab(page, column + 10);
  om_page_put(page, OM_BOLD, "%s", result->last_resort ? "a last resort  " : "");
  return column + 10;
}

static void put_choice(const om_picks *picks, const om_table *table, const om_choice *choice,
                       om_page *page) {
  const om_result *winner = choice->winner;
  int column = put_result(table, page, winner, winner->time.median);
  g_autofree char *declared = om_declarations_list(&winner->declared);
  om_page_put(page, OM_PLAIN, "%s", *declared ? "declares " : "");
  om_page_wrap(page, column, OM_PLAIN, declared);
  om_page_end_line(page);
  if (choice->in_process && choice->in_process != winner) {
    put_result(table, page, choice->in_process, om_time_beside(choice->in_process, winner));
    om_page_put(page, OM_FAINT, "the best that loads in-process");
    om_page_end_line(page);
  }
  for (int k = 0; k < OM_CONSTRAINTS; k++)
    if (choice->prices[k] >= 1.05 && isfinite(choice->prices[k]))
      om_page_line(page, DETAIL_INDENT, OM_FAINT, "%s %s %.1fx on this layer",
                   om_constraint_at(k).name, costs(picks, k), choice->prices[k]);
}

void om_print_choices(const om_picks *picks, bool quiet, om_page *page) {
  om_table table = {0};
  const char *label;
  json_t *backend;
  json_object_foreach (picks->setup->backends, label, backend)
    table.backend_width = MAX(table.backend_width, om_text_width(label));
  bool any = false;
  for (guint i = 0; i < picks->choices->len; i++) {
    const om_choice *choice = &g_array_index(picks->choices, om_choice, i);
    if (quiet && choice->winner)
      continue;
    any = true;
    om_table_heading(page, &choice->c->subject);
    if (choice->winner)
      put_choice(picks, &table, choice, page);
    else
      om_page_line(page, INDENT, OM_RED, "no winner on the %s: %s",
                   picks->on_device ? "device" : "host", why_no_winner(picks, choice));
  }
  if (any)
    om_page_end_line(page);
}

static void put_gains(const om_picks *picks, GPtrArray *gains, const char *what, om_page *page) {
  for (guint i = 0; i < gains->len; i++) {
    const om_gain *gain = gains->pdata[i];
    g_autoptr(GString) text = g_string_new(NULL);
    if (gain->cases)
      g_string_append_printf(text, "%.2fx as fast as ", gain->theirs / gain->winners);
    g_string_append_printf(text, "%s%s", gain->backend, what);
    if (gain->cases && gain->cases < picks->won)
      g_string_append_printf(text, ", on %" PRId64 " of them", gain->cases);
    if (gain->failures)
      g_string_append_printf(text, "%s fails on %" PRId64, gain->cases ? "; it" : "",
                             gain->failures);
    if (gain->cases || gain->failures)
      om_page_line(page, INDENT, OM_PLAIN, "%s", text->str);
  }
}

static void put_price(const om_picks *picks, int k, om_page *page) {
  const om_price *price = &picks->prices[k];
  bool asked = is_in_force(picks, k) && !(om_constraint_at(k).objection & om_any_imprecision());
  if (!asked && !price->dearest && !price->emptied)
    return;
  g_autoptr(GString) text = g_string_new(om_constraint_at(k).name);
  if (price->dearest) {
    const om_subject *layer = &price->dearest->c->subject;
    g_string_append_printf(text, " %s %.2fx overall, and at most %.1fx, on %s", costs(picks, k),
                           price->with / price->without, price->dearest->prices[k], layer->text);
    if (layer->name)
      g_string_append_printf(text, " (%s)", layer->name);
  } else if (!price->emptied) {
    g_string_append(text, " costs nothing");
  }
  if (price->emptied)
    g_string_append_printf(text, "%s %s %" PRId64 " case%s with no winner",
                           price->dearest ? "; it" : "",
                           is_in_force(picks, k) ? "leaves" : "would leave", price->emptied,
                           om_plural((double)price->emptied));
  om_page_line(page, INDENT, OM_PLAIN, "%s", text->str);
}

/* Says which of a backend's wins a program cannot simply use. */
static void put_obstacle(const om_picks *picks, const char *label, om_page *page) {
  g_autofree char *obstacle =
      om_why_not_loadable(json_object_get(picks->setup->backends, label), NULL, false);
  int64_t wins = 0, stood_in = 0;
  for (guint i = 0; obstacle && i < picks->choices->len; i++) {
    const om_choice *choice = &g_array_index(picks->choices, om_choice, i);
    bool won = choice->winner && om_same(choice->winner->backend, label);
    wins += won;
    stood_in += won && choice->in_process;
  }
  if (wins)
    om_page_line(page, INDENT, stood_in < wins ? OM_RED : OM_PLAIN,
                 "libopmatch cannot load %s, which wins %" PRId64 " case%s: %s. Another backend "
                 "stands in for %" PRId64 " of them",
                 label, wins, om_plural((double)wins), obstacle, stood_in);
}

void om_print_gains(const om_picks *picks, om_page *page) {
  g_autofree char *time = om_format_duration(picks->nanoseconds);
  g_autofree char *total = g_strdup_printf(": %s in all, with each case's count", time);
  om_page_line(page, 0, OM_BOLD, "On the %s, %" PRId64 " of %u case%s a winner%s",
               picks->on_device ? "device" : "host", picks->won, picks->choices->len,
               picks->choices->len == 1 ? " has" : "s have", picks->won ? total : "");
  put_gains(picks, picks->over_best, " alone", page);
  put_gains(picks, picks->over_first, "'s first choice", page);
  for (int k = 0; k < OM_CONSTRAINTS; k++)
    put_price(picks, k, page);
  const char *label;
  json_t *backend;
  json_object_foreach (picks->setup->backends, label, backend)
    put_obstacle(picks, label, page);
  if (picks->last_resorts)
    om_page_line(page, INDENT, OM_RED,
                 "a last resort, which is not meant to be fast, wins %" PRId64
                 " case%s and takes %.0f%% of the time",
                 picks->last_resorts, om_plural((double)picks->last_resorts),
                 100 * picks->in_last_resorts / picks->nanoseconds);
  if (picks->noisy)
    om_page_line(page, INDENT, OM_RED,
                 "the machine was too noisy to be sure of %" PRId64 " of the winners",
                 picks->noisy);
  if (picks->across_runs)
    om_page_line(page, INDENT, OM_RED,
                 "%" PRId64 " of the winners and their gains are unsure, since a rival was timed "
                 "in another run; bench the backends together",
                 picks->across_runs);
}
