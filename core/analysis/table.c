#include "core/analysis/table.h"

#include "core/analysis/ranking.h"
#include "core/base/text.h"

enum { INDENT = 2, DETAIL_INDENT = 6, WIDEST_BACKEND = 16, ALGORITHM_WIDTH = 30 };

void om_table_heading(om_page *page, const om_subject *subject) {
  g_autoptr(GString) about = g_string_new(subject->file);
  if (subject->name)
    g_string_append_printf(about, "%s%s", about->len ? ", " : "", subject->name);
  if (subject->count != 1)
    g_string_append_printf(about, "%s%" G_GINT64_FORMAT " times", about->len ? ", " : "",
                           subject->count);
  om_page_wrap(page, DETAIL_INDENT, OM_BOLD, subject->text);
  if (about->len) {
    om_page_tab(page, page->column + 2 + om_text_width(about->str) > OM_PAGE_WIDTH
                          ? DETAIL_INDENT
                          : page->column + 2);
    om_page_wrap(page, DETAIL_INDENT, OM_FAINT, about->str);
  }
  om_page_end_line(page);
}

int om_table_row(const om_table *table, om_page *page, const char *backend, const char *algorithm) {
  int second = INDENT + MIN(table->backend_width, WIDEST_BACKEND) + 2,
      third = second + ALGORITHM_WIDTH;
  om_page_tab(page, INDENT);
  om_page_wrap(page, INDENT, OM_PLAIN, backend);
  om_page_tab(page, second - 1);
  om_page_tab(page, second);
  om_page_wrap(page, second, OM_PLAIN, algorithm ? algorithm : "-");
  om_page_tab(page, third - 1);
  om_page_tab(page, third);
  return third;
}

static void put_time(om_page *page, int column, const om_subject *subject, const om_time *time,
                     om_rank rank) {
  g_autofree char *median = om_format_duration(time->median);
  double spread = MAX(time->high - time->median, time->median - time->low) / time->median;
  g_autofree char *interval =
      spread < 1 ? g_strdup_printf("±%.0f%%", 100 * spread) : g_strdup("noisy");
  /* An op that does little with each byte is held back by memory, so rate it by that. */
  bool computes = subject->flops > 2 * subject->bytes;
  double rate = (computes ? subject->flops : subject->bytes) / time->median;
  g_autofree char *number = g_strdup_printf("%.*f", rate < 10 ? 2 : rate < 100 ? 1 : 0, rate);
  om_page_put_right(page, column + 13, OM_PLAIN, median);
  om_page_put_right(page, column + 19, OM_FAINT, interval);
  om_page_put_right(page, column + 26, OM_PLAIN, number);
  om_page_put(page, OM_PLAIN, " %-7s  ", computes ? "GFLOP/s" : "GB/s");
  if (rank.place >= OM_SEEMS_TO_LOSE || (rank.place == OM_BARRED && rank.ratio > 0))
    om_page_put(page, OM_PLAIN, "%.*fx", rank.ratio < 100 ? 2 : 0, rank.ratio);
  else if (rank.leads)
    om_page_put(page, OM_GREEN, rank.place == OM_WINS ? "winner" : "winner (tie)");
  else if (rank.place == OM_TIES)
    om_page_put(page, OM_GREEN, "tie");
  if (rank.noisy) {
    om_page_tab(page, page->column + 8 <= OM_PAGE_WIDTH ? page->column + 1 : DETAIL_INDENT);
    om_page_put(page, OM_PLAIN, "(noisy)");
  }
}

/* Continues the row if it fits, and otherwise goes below it. */
static void put_remark(om_page *page, om_style style, const char *text) {
  bool fits = page->column + 2 + om_text_width(text) <= OM_PAGE_WIDTH;
  om_page_tab(page, fits ? page->column + 2 : DETAIL_INDENT);
  om_page_wrap(page, DETAIL_INDENT, style, text);
}

static void put_declarations(om_page *page, om_style style, const char *verb,
                             const om_declarations *declared) {
  g_autofree char *list = om_declarations_list(declared), *remark = g_strconcat(verb, list, NULL);
  if (declared->flags)
    put_remark(page, style, remark);
}

/* Why it may not win, or what else the winner costs. */
static void put_costs(const om_table *table, om_page *page, const om_result *result, om_rank rank) {
  g_autofree char *objections =
      om_objections_spell(om_objections(&table->constraints, &result->declared, result->workspace) &
                          table->constraints.barred);
  g_autofree char *first = om_format_duration(result->prepare_ns + result->first_run_ns);
  g_autofree char *workspace = om_format_bytes((double)result->workspace);
  g_autofree char *packed = om_format_bytes((double)result->packed);
  g_autofree char *remark =
      rank.leads ? g_strdup_printf("first call %s, workspace %s%s%s", first, workspace,
                                   result->packed ? ", packed " : "", result->packed ? packed : "")
                 : g_strconcat("may not win: ", objections, NULL);
  put_remark(page, OM_FAINT, remark);
}

static void put_result(const om_table *table, om_page *page, const om_subject *subject,
                       const om_result *result, om_rank rank) {
  om_verdict verdict = result->outcome.verdict;
  int column = om_table_row(table, page, result->backend, result->algorithm);
  om_page_put(page,
              om_is_failure(verdict) && !result->expected ? OM_RED
              : verdict == OM_PASS                        ? OM_GREEN
                                                          : OM_FAINT,
              "%s", om_verdict_name(verdict));
  if (result->expected)
    om_page_put(page, OM_FAINT, " (expected)");
  if (rank.place != OM_UNTIMED)
    put_time(page, column, subject, &result->time, rank);
  put_declarations(page, OM_BOLD, "right if it declares ", &result->right_if);
  put_declarations(page, OM_PLAIN, "declares ", &result->declared);
  if (rank.leads && result->last_resort)
    put_remark(page, OM_BOLD, "a last resort");
  if (rank.leads || (rank.place == OM_BARRED && verdict == OM_PASS))
    put_costs(table, page, result, rank);
  if (result->note)
    put_remark(page, OM_FAINT, result->note);
  if (result->outcome.reason)
    put_remark(page, om_is_failure(verdict) && !result->right_if.flags ? OM_PLAIN : OM_FAINT,
               result->outcome.reason);
  om_page_end_line(page);
  const char *details[][2] = {
      {"repeat: ", result->repeat}, {"shrunk: ", result->shrunk}, {"saved:  ", result->saved}};
  for (size_t i = 0; i < G_N_ELEMENTS(details); i++)
    if (details[i][1]) {
      om_page_tab(page, DETAIL_INDENT);
      om_page_put(page, OM_FAINT, "%s", details[i][0]);
      om_page_command(page, DETAIL_INDENT + 1, details[i][1]); /* so that each can be pasted */
      om_page_end_line(page);
    }
}

void om_table_add(const om_table *table, om_page *page, const om_subject *subject,
                  GPtrArray *results) {
  g_autofree om_rank *ranking = om_ranking(results, &table->constraints);
  bool headed = false;
  for (guint i = 0; i < results->len; i++) {
    const om_result *result = results->pdata[i];
    if (table->hidden >> (result->expected ? OM_PASS : result->outcome.verdict) & 1)
      continue;
    if (!headed)
      om_table_heading(page, subject);
    headed = true;
    put_result(table, page, subject, result, ranking[i]);
  }
}
