/* `record`: runs a PyTorch program, and judges what it computed. */
#include <errno.h>
#include <unistd.h>

#include "core/base/file.h"
#include "core/base/machine.h"
#include "core/base/text.h"
#include "core/cli/console.h"
#include "core/record/findings_text.h"

static const char SUITE[] = "cases.suite",
                  RECORDING[] = "^step\\d+-\\d{5,}-[a-z_.]+\\.safetensors$";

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

static bool replay_all(om_findings *findings, const char *folder, GError **error) {
  g_autoptr(om_roster) nobody = om_roster_new((char *[]){NULL}, NULL, OM_TO_RUN, NULL, error);
  g_autoptr(om_runner) runner =
      nobody ? om_runner_new(nobody->proxies, nobody->arena, &(om_run_options){0}, error) : NULL;
  size_t count = om_findings_recordings(findings);
  om_progress progress = {(int64_t)count, .weight = (double)count, .started = om_now()};
  bool ok = runner != NULL;
  for (size_t i = 0; ok && i < count; i++, progress.cases_done++, progress.weight_done++) {
    om_progress_show(&progress);
    ok = om_findings_judge(findings, runner, folder, i, error);
  }
  om_progress_hide();
  return ok;
}

static om_exit conclude(const om_ending *ending, const char *folder, GError **error) {
  g_auto(om_findings) findings = om_findings_new(ending->journal);
  g_autofree char *path = g_build_filename(folder, SUITE, NULL);
  g_autofree char *suite = om_findings_take_cases(&findings);
  if (!om_write_file(path, suite, error) || !replay_all(&findings, folder, error))
    return OM_EXIT_UNUSABLE;
  g_auto(om_page) page = om_console_page();
  om_findings_print(&findings, ending, path, &page);
  if (!om_console_print(&page, error))
    return OM_EXIT_UNUSABLE;
  if (ending->failure)
    om_set_error(error, "the program %s", ending->failure);
  else if (om_findings_first_finding(&findings))
    return OM_EXIT_FINDING;
  else if (findings.judged)
    return OM_EXIT_OK;
  else
    om_set_error(error, "nothing could be checked: no op was recorded; see --steps and --disk");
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
  if (!read_steps(options->steps, &steps, error) || !prepare_folder(options, error) ||
      !om_program_run(&(om_program){options->arguments, options->output, steps, options->disk},
                      &ending, error))
    return OM_EXIT_UNUSABLE;
  if (ending.journal)
    return conclude(&ending, options->output, error);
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
