/* `import`: a suite from a model or a library's log. */
#include <inttypes.h>

#include "core/base/text.h"
#include "core/cli/command.h"
#include "core/cli/console.h"
#include "core/import/import.h"

static void say_remarks(const om_imported *imported, om_remark_kind kind, const char *verb) {
  for (guint i = 0; i < imported->remarks->len; i++) {
    const om_remark *remark = imported->remarks->pdata[i];
    if (remark->kind != kind)
      continue;
    g_autofree char *line = g_strdup_printf(":%" PRId64, remark->line);
    g_autofree char *text = om_printable(remark->text);
    om_console_say("%s%s: %s %" PRId64 " x %s", imported->file, remark->line ? line : "", verb,
                   remark->count, text);
  }
}

static void say_yield(const om_imported *imported) {
  const GPtrArray *entries = imported->suite.entries;
  int64_t runs = 0;
  for (guint i = 0; i < entries->len; i++)
    runs += ((const om_entry *)entries->pdata[i])->count;
  int64_t working = runs;
  for (guint i = 0; i < imported->remarks->len; i++) {
    const om_remark *remark = imported->remarks->pdata[i];
    working += remark->kind == OM_LEFT_OUT ? remark->count : 0;
  }
  say_remarks(imported, OM_IDLE, "left out");
  say_remarks(imported, OM_LEFT_OUT, "left out");
  say_remarks(imported, OM_CHANGED, "changed");
  om_console_say("%s: %u case%s, from %" PRId64 " op%s: %" PRId64 "%% of those that do work",
                 imported->file, entries->len, om_plural(entries->len), runs,
                 om_plural((double)runs), 100 * runs / MAX(working, 1));
}

static om_exit import(const om_options *options, GError **error) {
  g_autoptr(om_import) found = om_import_files(options->arguments, options->withs, error);
  if (!found)
    return OM_EXIT_UNUSABLE;
  g_auto(om_page) page = om_console_page();
  for (guint i = 0; i < found->suite.entries->len; i++) {
    g_autofree char *line = om_entry_spell(found->suite.entries->pdata[i]);
    om_page_put(&page, OM_PLAIN, "%s", line);
    om_page_end_line(&page);
  }
  if (!om_console_print(&page, error))
    return OM_EXIT_UNUSABLE;
  bool explained = false;
  for (guint i = 0; i < found->imports->len; i++) {
    say_yield(found->imports->pdata[i]);
    explained |= ((const om_imported *)found->imports->pdata[i])->remarks->len > 0;
  }
  if (found->suite.entries->len)
    return OM_EXIT_OK;
  om_set_error(error, "nothing could be imported%s",
               explained ? ""
                         : ", since no op ran; `opmatch import --help` says how to make a log");
  return OM_EXIT_UNUSABLE;
}

const om_command om_import_command = {
    .name = "import",
    .arguments = "FILE...",
    .summary = "print a suite, from an ONNX model, a library's log or its test commands",
    .details =
        "A FILE is a model, a log, some commands of benchdnn or MIOpenDriver, or - for standard "
        "input.\n"
        "To make a log, run your program with\n"
        "ONEDNN_VERBOSE=1, or with CUDNN_LOGLEVEL_DBG=3 CUDNN_LOGDEST_DBG=stdout.\n"
        "What is left out or changed is listed on standard error.",
    .example = "model.onnx --with batch=8 >model.suite",
    .takes = OM_TAKES_SIZES,
    .run = import,
};
