/* `record`: runs a PyTorch program, and judges what it computed. */
#include <errno.h>
#include <unistd.h>

#include "core/base/file.h"
#include "core/base/machine.h"
#include "core/base/text.h"
#include "core/cli/console.h"
#include "core/record/findings_text.h"

static const char SUITE[] = "cases.suite",
                  RECORDING[] = "^step\\d+-\\d{5,}-[a-z0-9_.]+\\.safetensors$";

/* Leaves `steps` NULL with no text. */
static bool read_steps(const char *text, GArray **steps, GError **error) {
  if (!text)
    return true;
  *steps = g_array_new(FALSE, FALSE, sizeof(gint64));
  g_auto(GStrv) parts = g_strsplit(*text ? text : ",", ",", -1);
  for (char **part = parts; *part; part++) {
    gint64 step;
    if (!g_ascii_string_to_signed(g_strstrip(*part), 10, 1, G_MAXINT64, &step, NULL))
      return om_fail(error, "--steps %s: expected steps from 1 on, as in 1,500,2000", text);
    g_array_append_val(*steps, step);
  }
  return true;
}

static bool read_share(const char *text, double *share, GError **error) {
  if (!text)
    return true;
  char *unit;
  *share = g_ascii_strtod(text, &unit) / 100;
  /* A bare 0.95 would require next to nothing. */
  bool is_percent = om_same(unit, "%") || (!*unit && *share > 0.01);
  return (unit > text && is_percent && *share >= 0 && *share <= 1) ||
         om_fail(error, "--require-judged %s: expected a percentage, as in 95%%", text);
}

static bool read_references(char **texts, json_t *references, GError **error) {
  for (char **text = texts; text && *text; text++) {
    g_auto(GStrv) parts = g_regex_split_simple("^([^=]+)=(.+):(\\w+)$", *text, G_REGEX_RAW, 0);
    if (g_strv_length(parts) < 4 || !g_utf8_validate(*text, -1, NULL))
      return om_fail(error,
                     "--reference %s: expected OP=FILE:FUNCTION, as in my::swiglu=plain.py:swiglu",
                     *text);
    if (!g_file_test(parts[2], G_FILE_TEST_IS_REGULAR))
      return om_fail(error, "--reference %s: there is no file %s", *text, parts[2]);
    g_autofree char *path = g_canonicalize_filename(parts[2], NULL);
    json_object_set_new(references, parts[1], json_pack("[os]", om_json_string(path), parts[3]));
  }
  return true;
}

/* The recorder removes an earlier run's files, once it has something to put in their place. */
static bool prepare_folder(const om_options *options, GError **error) {
  const char *folder = options->output;
  if (g_mkdir_with_parents(folder, 0777) != 0 || access(folder, W_OK) != 0)
    return om_fail(error, "-o %s: %s", folder, g_strerror(errno));
  g_auto(GStrv) names = om_files_ending(folder, "");
  for (char **name = names; *name && !options->overwrite; name++)
    if (om_same(*name, SUITE) || g_regex_match_simple(RECORDING, *name, G_REGEX_RAW, 0))
      return om_fail(error, "%s/%s exists already; name another folder, or add --overwrite", folder,
                     *name);
  return true;
}

static om_exit conclude(om_account account, const om_expected *expected, GError **error) {
  const om_ending *ending = account.ending;
  g_auto(om_findings) findings = om_findings_new(ending->journal, expected);
  g_autofree char *path = g_build_filename(account.folder, SUITE, NULL);
  g_autofree char *suite = om_findings_take_cases(&findings);
  if (!om_write_file(path, suite, error))
    return OM_EXIT_UNUSABLE;
  g_auto(om_page) page = om_console_page();
  account.findings = &findings;
  account.suite = path;
  om_account_print(&account, &page);
  if (!om_console_print(&page, error))
    return OM_EXIT_UNUSABLE;
  const char *misuse = om_json_text(ending->journal, "misuse");
  if (ending->failure)
    om_set_error(error, "the program %s", ending->failure);
  else if (om_findings_first_fault(&findings))
    return OM_EXIT_FINDING;
  else if (misuse)
    om_set_error(error, "%s", misuse);
  else if (findings.verdicts)
    return om_findings_share(&findings) < account.least_share ? OM_EXIT_FINDING : OM_EXIT_OK;
  else
    om_set_error(error, "nothing could be checked: no op was judged; see --steps");
  return OM_EXIT_UNUSABLE;
}

static om_exit record(const om_options *options, GError **error) {
  if (!options->output) {
    om_set_error(error, "record needs -o with a folder, as in: opmatch record %s",
                 om_record_command.example);
    return OM_EXIT_UNUSABLE;
  }
  g_autoptr(GArray) steps = NULL;
  g_auto(om_ending) ending = {0};
  g_auto(om_expected) expected = {0};
  g_autoptr(json_t) references = json_object();
  om_account account = {.ending = &ending, .folder = options->output};
  if (!read_steps(options->steps, &steps, error) ||
      !read_share(options->share_text, &account.least_share, error) ||
      !read_references(options->references, references, error) ||
      !om_expected_read(&expected, options->expect, error) || !prepare_folder(options, error) ||
      !om_program_run(
          &(om_program){options->arguments, options->output, steps, options->disk, references},
          &ending, error))
    return OM_EXIT_UNUSABLE;
  if (ending.journal)
    return conclude(account, &expected, error);
  if (ending.failure)
    om_set_error(error, "the program %s, and nothing was recorded", ending.failure);
  else
    om_set_error(error, "nothing was recorded: the program ran no PyTorch model, or its Python "
                        "lost PYTHONPATH, to a script that sets it anew or to -E, -I or -S");
  return OM_EXIT_UNUSABLE;
}

const om_command om_record_command = {
    .name = "record",
    .arguments = "-- COMMAND...",
    .summary = "run a PyTorch program, list its cases and judge its real results",
    .details = "It needs PyTorch 2.1 or later, and installs nothing. See docs/recording.md.",
    .example = "-o run -- python train.py",
    .takes = OM_TAKES_PROGRAM,
    .run = record,
};
