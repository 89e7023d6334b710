#include "core/cli/verdicts.h"

#include <inttypes.h>

#include "core/base/machine.h"
#include "core/base/text.h"
#include "core/cli/console.h"
#include "core/results/writer.h"
#include "core/runner/runner.h"
#include "core/views/summary.h"
#include "core/views/table.h"

typedef struct {
  const om_options *options;
  const char *command;
  bool recorded;
  om_roster *roster;
  om_runner *runner;
  om_writer *writer; /* may be NULL */
  om_summary *summary;
  om_page page;
  om_progress progress;
} run;

static void run_clear(run *r) {
  g_clear_pointer(&r->writer, om_writer_free);
  g_clear_pointer(&r->runner, om_runner_free);
  g_clear_pointer(&r->roster, om_roster_free);
  om_summary_free(r->summary);
  om_page_clear(&r->page);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(run, run_clear)

/* In flops, with each byte and the case itself worth some. */
static double weight_of(const run *r, const om_case *c) {
  return c->work.flops + 100 * om_case_traffic(c) + (r->options->budget > 0 ? 5e8 : 1e8);
}

static bool survey_cases(run *r, GPtrArray *entries, GError **error) {
  double memory = om_available_memory();
  for (guint i = 0; i < entries->len; i++) {
    const om_entry *entry = entries->pdata[i];
    g_autoptr(om_case) c = om_case_parse(entry->text, error);
    if (!c || !om_case_fits(c, memory, error))
      return om_fail_at(error, "%s: ", entry->place);
    r->progress.weight += weight_of(r, c);
  }
  r->progress.cases = entries->len;
  return true;
}

static om_backend_record record_of(const om_host *host) {
  return (om_backend_record){host->label,    host->name,       host->path,         host->version,
                             host->hardware, host->spec->keys, host->spec->values, host->libraries};
}

static bool start(run *r, GError **error) {
  const om_options *o = r->options;
  r->roster = om_console_roster(o->backends, OM_TO_RUN, error);
  if (!r->roster)
    return false;
  GPtrArray *hosts = r->roster->hosts;
  om_run_options settings = {o->seed, o->full, o->budget, o->timeout, o->cold};
  r->runner = om_runner_new(hosts, r->roster->arena, &settings, error);
  if (!r->runner || !o->output)
    return r->runner != NULL;

  g_autofree om_backend_record *backends = g_new(om_backend_record, hosts->len);
  for (guint i = 0; i < hosts->len; i++)
    backends[i] = record_of(hosts->pdata[i]);
  om_backend_record reference = record_of(om_runner_reference(r->runner));
  om_run_record record = {r->command, o->seed, o->full, backends, &reference, hosts->len};
  r->writer = om_writer_open(o->output, o->overwrite, error);
  return r->writer && om_write_run(r->writer, &record, error);
}

static void add_word(GString *command, const char *word) {
  g_autofree char *quoted = om_shell_word(word);
  g_string_append_printf(command, "%s%s", command->len ? " " : "", quoted);
}

static char *repeat_command(const run *r, const om_entry *entry, const om_result *result) {
  const om_options *o = r->options;
  GString *command = g_string_new(NULL);
  add_word(command, o->program);
  add_word(command, r->command);
  for (guint i = 0; i < r->roster->hosts->len; i++) {
    const om_host *host = r->roster->hosts->pdata[i];
    g_autofree char *spec = om_spec_spell(host->spec, result->algorithm);
    if (om_same(host->label, result->backend))
      add_word(g_string_append(command, " -b"), spec);
  }
  if (!r->recorded)
    g_string_append_printf(command, " --seed=%" PRId64 "%s", o->seed, o->full ? " --full" : "");
  if (o->cold)
    add_word(command, "--cold");
  if (o->timeout > 0)
    g_string_append_printf(command, " --timeout=%g", o->timeout);
  add_word(command, r->recorded ? entry->place : entry->text);
  return g_string_free(command, FALSE);
}

static bool run_entry(run *r, const om_entry *entry, GError **error) {
  g_autoptr(om_recording) recording = r->recorded ? om_recording_open(entry->place, error) : NULL;
  g_autoptr(om_case) parsed = r->recorded ? NULL : om_case_parse(entry->text, error);
  const om_case *c = recording ? recording->c : parsed;
  if (!c)
    return false;
  om_progress_show(&r->progress);
  g_autoptr(GPtrArray) results = om_runner_run(r->runner, c, recording, error);
  om_progress_hide();
  if (!results)
    return om_fail_at(error, "%s: ", entry->place);
  r->progress.cases_done++;
  r->progress.weight_done += weight_of(r, c);

  for (guint i = 0; i < results->len; i++) {
    om_result *result = results->pdata[i];
    if (om_is_failure(result->outcome.verdict))
      result->repeat = repeat_command(r, entry, result);
  }
  om_subject subject = {entry->text,  entry->name,   recording ? entry->place : NULL,
                        entry->count, c->work.flops, om_case_traffic(c)};
  om_summary_add(r->summary, &subject, results);
  unsigned fine = 1U << OM_PASS | (r->options->require_support ? 0 : 1U << OM_UNSUPPORTED_CASE);
  om_table_add(&(om_table){om_widest_label(r->roster), r->options->quiet ? fine : 0}, &r->page,
               &subject, results);
  return (!r->writer || om_write_results(r->writer, &subject, results, error)) &&
         om_console_print(&r->page, error);
}

static bool finish(run *r, double started, GError **error) {
  double backend_seconds = 0;
  for (guint i = 0; i < r->roster->hosts->len; i++)
    backend_seconds += ((om_host *)r->roster->hosts->pdata[i])->busy_seconds;
  if (!r->options->quiet || om_summary_failures(r->summary))
    om_page_end_line(&r->page);
  om_summary_print(r->summary, &r->page);
  return (!r->writer || om_write_end(r->writer, om_now() - started, backend_seconds, error)) &&
         om_console_print(&r->page, error);
}

om_exit om_judge_entries(const om_options *options, const char *command, GPtrArray *entries,
                         bool recorded, GError **error) {
  double started = om_now();
  g_auto(run)
      r = {options, command, recorded, .summary = om_summary_new(), .page = om_console_page()};
  bool ok = survey_cases(&r, entries, error) && start(&r, error);
  r.progress.started = om_now();
  for (guint i = 0; ok && i < entries->len; i++)
    ok = run_entry(&r, entries->pdata[i], error);
  if (!ok || !finish(&r, started, error) || !om_roster_check_globs(r.roster, error))
    return OM_EXIT_UNUSABLE;

  const int64_t *verdicts = r.summary->verdicts;
  if (om_summary_failures(r.summary) || (options->require_support && verdicts[OM_UNSUPPORTED_CASE]))
    return OM_EXIT_FINDING;
  if (verdicts[OM_PASS])
    return OM_EXIT_OK;
  om_set_error(error, "nothing could be checked: no backend supports any of these cases");
  return OM_EXIT_UNUSABLE;
}
