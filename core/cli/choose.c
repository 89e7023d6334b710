/* The commands that read results and run nothing: `pick`, `diff` and `report`. */
#include <unistd.h>

#include "core/analysis/diff_text.h"
#include "core/analysis/dispatch_table.h"
#include "core/analysis/pick_text.h"
#include "core/base/file.h"
#include "core/base/text.h"
#include "core/cli/command.h"
#include "core/cli/console.h"
#include "core/report/report.h"
#include "core/results/compatibility.h"

static om_merged *read_and_warn(char **paths, GError **error) {
  om_merged *merged = om_merged_read(paths, error);
  for (guint i = 0; merged && i < merged->gaps->len; i++)
    om_console_say("%s", (char *)merged->gaps->pdata[i]);
  return merged;
}

static bool may_write(const om_options *options, const char *start, const char *kind,
                      GError **error) {
  for (char **path = options->arguments; *path; path++)
    om_protect_input(*path);
  return !options->output ||
         (om_spares_inputs(options->output, error) &&
          (options->overwrite || om_may_replace(options->output, start, kind, error)));
}

static om_exit pick(const om_options *options, GError **error) {
  if (!may_write(options, OM_TABLE_START, "dispatch table", error))
    return OM_EXIT_UNUSABLE;
  g_autoptr(om_merged) merged = read_and_warn(options->arguments, error);
  const om_setup *setup = merged ? om_merged_only_setup(merged, error) : NULL;
  if (setup && !setup->cache)
    om_set_error(error, "nothing in these results was timed; `bench -o` writes what pick needs");
  if (!setup || !setup->cache)
    return OM_EXIT_UNUSABLE;

  g_autoptr(om_picks) proxy = om_pick(setup, &options->constraints, false),
                      device = om_pick(setup, &options->constraints, true);
  g_auto(om_page) page = om_console_page();
  om_print_choices(proxy, options->quiet, &page);
  om_print_choices(device, options->quiet, &page);
  if (proxy->choices->len)
    om_print_gains(proxy, &page);
  if (device->choices->len)
    om_print_gains(device, &page);
  g_autofree char *table =
      options->output && proxy->won + device->won ? om_dispatch_table_spell(proxy, device) : NULL;
  bool ok =
      (!table || om_write_file(options->output, table, error)) && om_console_print(&page, error) &&
      (proxy->won + device->won || om_fail(error, "no case has a winner, so there is no table"));
  return ok ? OM_EXIT_OK : OM_EXIT_UNUSABLE;
}

static bool find_side(const om_merged *merged, const char *label, om_side *side, GError **error) {
  *side = (om_side){merged ? om_merged_only_setup(merged, error) : NULL, label};
  if (!side->setup || !label || json_object_get(side->setup->backends, label))
    return side->setup != NULL;
  g_autoptr(GPtrArray) labels = g_ptr_array_new_null_terminated(1, NULL, TRUE);
  const char *each;
  json_t *backend;
  json_object_foreach (side->setup->backends, each, backend)
    g_ptr_array_add(labels, (void *)each);
  g_autofree char *hint = om_suggest(label, (const char *const *)labels->pdata);
  return om_fail(error, "%s has no backend labelled '%s'; %s", side->setup->path, label, hint);
}

static om_exit diff(const om_options *options, GError **error) {
  char **paths = options->arguments;
  bool labelled = options->old_label && options->new_label;
  if (!labelled && (options->old_label || options->new_label || g_strv_length(paths) != 2)) {
    om_set_error(error,
                 "diff needs two files, OLD and NEW, or else both --old LABEL and --new LABEL");
    return OM_EXIT_UNUSABLE;
  }
  /* One label can stand for both sides only if they are two files. */
  bool two_files = !labelled || om_same(options->old_label, options->new_label);
  if (two_files && g_strv_length(paths) != 2) {
    om_set_error(error, "--old and --new name one backend, so diff needs two files, OLD and NEW");
    return OM_EXIT_UNUSABLE;
  }
  om_side old, new;
  g_autoptr(om_merged) first =
      om_merged_read(two_files ? (char *[]){paths[0], NULL} : paths, error);
  g_autoptr(om_merged) second = first && two_files ? om_merged_read(paths + 1, error) : NULL;
  if (!first || !find_side(first, options->old_label, &old, error) ||
      !find_side(two_files ? second : first, options->new_label, &new, error))
    return OM_EXIT_UNUSABLE;

  g_autofree char *unlike =
      om_definitions_difference(old.setup->definitions, new.setup->definitions);
  if (unlike) {
    om_set_error(error,
                 "the results cannot be compared: %s. Run the old side again with the new one",
                 unlike);
    return OM_EXIT_UNUSABLE;
  }
  g_autoptr(GPtrArray) gaps = g_ptr_array_new();
  g_ptr_array_extend(gaps, first->gaps, NULL, NULL);
  if (second)
    g_ptr_array_extend(gaps, second->gaps, NULL, NULL);
  g_autoptr(om_diff) found = om_diff_new(
      old, new, &(om_diff_rules){options->constraints, options->max_slowdown, options->drift});
  g_auto(om_page) page = om_console_page();
  om_print_diff(found, gaps, &page);
  bool finding = found->regressions || first->incomplete || (second && second->incomplete);
  if (!om_console_print(&page, error))
    return OM_EXIT_UNUSABLE;
  if (finding || found->compared)
    return finding ? OM_EXIT_FINDING : OM_EXIT_OK;
  om_set_error(error, "nothing could be compared: the old results hold no case");
  return OM_EXIT_UNUSABLE;
}

static om_exit report(const om_options *options, GError **error) {
  const om_report_format *format = om_report_format_for(options->format, options->output, error);
  if (!format || !may_write(options, format->start, "report", error))
    return OM_EXIT_UNUSABLE;
  if (!options->output && !options->format && isatty(STDOUT_FILENO)) {
    om_set_error(error, "report needs -o FILE.html, or a --format for standard output");
    return OM_EXIT_UNUSABLE;
  }
  g_autoptr(om_merged) merged = read_and_warn(options->arguments, error);
  if (!merged)
    return OM_EXIT_UNUSABLE;
  g_auto(om_page) page = {g_string_new(NULL)};
  format->write(merged, &options->constraints, page.text);
  bool ok = options->output ? om_write_file(options->output, page.text->str, error)
                            : om_console_print(&page, error);
  return ok ? OM_EXIT_OK : OM_EXIT_UNUSABLE;
}

const om_command om_pick_command = {
    .name = "pick",
    .arguments = "RESULTS...",
    .summary = "choose the fastest right algorithm for each case, as a dispatch table",
    .details = "RESULTS are files from `bench -o`, all from like machines.",
    .example = "resnet50.jsonl --deterministic -o table.json",
    .takes = OM_TAKES_TABLE | OM_TAKES_CONSTRAINTS,
    .run = pick,
};

const om_command om_diff_command = {
    .name = "diff",
    .arguments = "OLD NEW | RESULTS... --old LABEL --new LABEL",
    .summary = "list what became wrong, unsupported, non-deterministic, slower or faster",
    .details = "Two labels in one run show far smaller changes than two runs do. It exits 1 on a "
               "regression.",
    .example = "both.jsonl --old before --new after",
    .takes = OM_TAKES_SIDES | OM_TAKES_CONSTRAINTS,
    .run = diff,
};

const om_command om_report_command = {
    .name = "report",
    .arguments = "RESULTS...",
    .summary = "write results as one HTML page, or as CSV or Markdown",
    .details = "RESULTS are files from -o. Those from unlike machines are shown apart.",
    .example = "resnet50.jsonl -o resnet50.html",
    .takes = OM_TAKES_REPORT | OM_TAKES_CONSTRAINTS,
    .run = report,
};
