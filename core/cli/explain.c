/* The commands that read cases and run nothing: `cases` and `explain`. */
#include "core/analysis/table.h"
#include "core/base/text.h"
#include "core/case/problem.h"
#include "core/case/shard.h"
#include "core/cli/command.h"
#include "core/cli/console.h"

static om_exit cases(const om_options *options, GError **error) {
  g_autoptr(GPtrArray) entries = om_suite_load(options->arguments, options->withs, error);
  if (entries)
    om_keep_shard(entries, options->shard_index, options->shard_count);
  g_auto(om_page) page = om_console_page();
  g_autoptr(GHashTable) printed = g_hash_table_new(g_str_hash, g_str_equal);
  for (guint i = 0; entries && i < entries->len; i++) {
    const om_op *op = ((om_entry *)entries->pdata[i])->op;
    if (op->definition && !om_is_in_library(op) &&
        g_hash_table_add(printed, (void *)om_op_text(op))) {
      om_page_put(&page, OM_PLAIN, "%s", om_op_text(op));
      om_page_end_line(&page);
    }
    g_autofree char *line = om_entry_spell(entries->pdata[i]);
    om_page_put(&page, OM_PLAIN, "%s", line);
    om_page_end_line(&page);
  }
  return entries && om_console_print(&page, error) ? OM_EXIT_OK : OM_EXIT_UNUSABLE;
}

static void put_algorithm(const om_table *table, om_page *page, const om_proxy *proxy,
                          const om_offered *algorithm) {
  int column = om_table_row(table, page, proxy->label, algorithm->name);
  g_autofree char *bytes = om_format_bytes((double)algorithm->workspace);
  g_autofree char *declared = om_declarations_list(&algorithm->declared);
  om_page_put(page, OM_PLAIN, "workspace");
  om_page_put_right(page, column + 19, OM_PLAIN, bytes);
  om_page_tab(page, column + 21);
  g_autofree char *packed = om_format_bytes((double)algorithm->packed);
  if (algorithm->packed)
    om_page_put(page, OM_PLAIN, "packed %s  ", packed);
  om_page_put(page, OM_PLAIN, "%s", *declared ? "declares " : "");
  om_page_wrap(page, column + 21, OM_PLAIN, declared);
  om_page_end_line(page);
}

static void put_refusal(const om_table *table, om_page *page, const om_proxy *proxy,
                        const char *algorithm, const om_outcome *outcome) {
  int column = om_table_row(table, page, proxy->label, algorithm);
  om_page_put(page, om_is_failure(outcome->verdict) ? OM_RED : OM_FAINT,
              "%s: ", om_verdict_name(outcome->verdict));
  om_page_wrap(page, column, OM_PLAIN, outcome->reason);
  om_page_end_line(page);
}

/* Returns false if the backend broke while it was asked. */
static bool explain_backend(const om_table *table, om_page *page, om_proxy *proxy,
                            const om_problem *problem) {
  g_auto(om_outcome) outcome = {0};
  g_autoptr(GStrvBuilder) refusals = g_strv_builder_new();
  g_autoptr(GArray) offered = om_proxy_list(proxy, problem, refusals, &outcome);
  g_auto(GStrv) declined = g_strv_builder_end(refusals);
  if (offered && om_proxy_choose(proxy, offered, &outcome))
    for (guint i = 0; i < offered->len; i++)
      put_algorithm(table, page, proxy, &g_array_index(offered, om_offered, i));
  else if (offered || !*declined || om_is_failure(outcome.verdict))
    put_refusal(table, page, proxy, NULL, &outcome);
  for (char **each = declined; *each; each += 2)
    put_refusal(table, page, proxy, each[0], &(om_outcome){OM_UNSUPPORTED_CASE, each[1]});
  return !om_is_failure(outcome.verdict);
}

static om_exit explain(const om_options *options, GError **error) {
  g_autoptr(GPtrArray) entries = om_suite_load(options->arguments, options->withs, error);
  g_autoptr(om_definitions) definitions = om_definitions_new();
  for (guint i = 0; entries && i < entries->len; i++)
    om_definitions_adopt(definitions, ((om_entry *)entries->pdata[i])->op, NULL);
  g_autoptr(om_roster) roster =
      entries ? om_console_roster(options, OM_TO_LIST, definitions, error) : NULL;
  if (!roster)
    return OM_EXIT_UNUSABLE;
  g_auto(om_page) page = om_console_page();
  om_table table = {om_widest_label(roster)};
  om_exit status = OM_EXIT_OK;
  for (guint i = 0; i < entries->len; i++) {
    const om_entry *entry = entries->pdata[i];
    g_autoptr(om_case) c = om_entry_case(entry);
    g_autofree om_problem *problem = om_problem_new(c, c->tensors);
    om_table_heading(&page, &(om_subject){entry->text, entry->name, .count = entry->count});
    for (guint h = 0; h < roster->proxies->len; h++)
      if (!explain_backend(&table, &page, roster->proxies->pdata[h], problem))
        status = OM_EXIT_FINDING;
    if (!om_console_print(&page, error))
      return OM_EXIT_UNUSABLE;
  }
  return status;
}

const om_command om_cases_command = {
    .name = "cases",
    .arguments = "INPUT...",
    .summary = "print the canonical cases, one a line",
    .details = OM_INPUT_HELP,
    .example = "wavenet --with batch=4 --with \"dtype={f32,bf16}\"",
    .takes = OM_TAKES_WITH | OM_TAKES_SHARD,
    .run = cases,
};

const om_command om_explain_command = {
    .name = "explain",
    .arguments = "INPUT...",
    .summary = "list each backend's algorithms, or why it has none",
    .details = OM_INPUT_HELP,
    .example = "\"conv.wgrad x=32x64x2000 w=64x64x3 pad=128 dilation=128\"",
    .takes = OM_TAKES_WITH | OM_TAKES_BACKENDS,
    .run = explain,
};
