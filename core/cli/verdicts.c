#include "core/cli/verdicts.h"

#include <inttypes.h>

#include "core/base/digest.h"
#include "core/base/file.h"
#include "core/base/machine.h"
#include "core/base/text.h"
#include "core/case/shard.h"
#include "core/cli/console.h"
#include "core/cli/failures.h"
#include "core/cli/resume.h"
#include "core/results/writer.h"
#include "core/views/junit.h"
#include "core/views/summary.h"
#include "core/views/table.h"

typedef struct {
  om_options options; /* a shallow copy, with the seed of a run that is resumed */
  const char *command;
  bool recorded;
  om_resumed resumed;
  GPtrArray *entries;
  om_roster *roster;
  om_runner *runner;
  om_failures failures;
  om_writer *writer; /* these two may be NULL */
  om_junit *junit;
  om_summary *summary;
  om_page page;
  om_progress progress;
} run;

static void run_clear(run *r) {
  g_clear_pointer(&r->writer, om_writer_free);
  g_clear_pointer(&r->junit, om_junit_free);
  om_failures_clear(&r->failures);
  g_clear_pointer(&r->runner, om_runner_free);
  g_clear_pointer(&r->roster, om_roster_free);
  g_clear_pointer(&r->entries, g_ptr_array_unref);
  om_resumed_clear(&r->resumed);
  om_summary_free(r->summary);
  om_page_clear(&r->page);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(run, run_clear)

static double weight_of(const run *r, guint place, const om_case *c) {
  if (om_resumed_is_done(&r->resumed, place))
    return 1;
  return om_case_weight(c) + (r->options.budget > 0 ? 4e8 : 0);
}

static bool survey_cases(run *r, GError **error) {
  GPtrArray *entries = r->entries;
  double memory = om_available_memory();
  for (guint i = 0; i < entries->len; i++) {
    const om_entry *entry = entries->pdata[i];
    g_autoptr(om_case) c = om_case_parse(entry->text, error);
    if (!c || !om_case_fits(c, memory, error))
      return om_fail_at(error, "%s: ", entry->place);
    r->progress.weight += weight_of(r, i, c);
  }
  r->progress.cases = entries->len;
  return true;
}

static om_backend_record record_of(const om_host *host) {
  return (om_backend_record){.label = host->label,
                             .plugin = host->name,
                             .path = host->path,
                             .version = host->version,
                             .hardware = host->hardware,
                             .option_keys = host->spec->keys,
                             .option_values = host->spec->values,
                             .libraries = host->libraries,
                             .digest = host->digest,
                             .on_device = host->on_device,
                             .needs_worker = host->flags & OM_NEEDS_WORKER};
}

static bool open_results(run *r, GError **error) {
  const om_options *o = &r->options;
  if (!r->resumed.file && !om_spares_inputs(o->output, error))
    return false;
  GPtrArray *hosts = r->roster->hosts;
  g_autofree om_backend_record *backends = g_new(om_backend_record, hosts->len);
  for (guint i = 0; i < hosts->len; i++)
    backends[i] = record_of(hosts->pdata[i]);
  om_backend_record reference = record_of(om_runner_reference(r->runner));
  om_run_record record = {r->command, o->seed,    o->full,    o->cold,
                          backends,   &reference, hosts->len, o->shard};
  r->writer = r->resumed.run ? om_writer_resume(o->output, r->resumed.file, &record, error)
                             : om_writer_open(o->output, o->overwrite || o->resume, &record, error);
  return r->writer != NULL;
}

static bool write_junit(const run *r, double seconds, const char *trouble, GError **error) {
  g_autofree char *xml = om_junit_spell(r->junit, seconds, trouble);
  return om_write_file(r->options.junit, xml, error);
}

static bool open_junit(run *r, GError **error) {
  if (!om_spares_inputs(r->options.junit, error))
    return false;
  r->junit = om_junit_new(r->options.require_support);
  return write_junit(r, 0, "it did not finish", error);
}

/* A report is replaced first of all, so that no run leaves an earlier one's behind. A file of
 * another kind may yet turn out to be an input. */
static bool replace_old_junit(run *r, GError **error) {
  const om_options *o = &r->options;
  return om_may_replace(o->junit, "<?xml", "report", o->overwrite ? NULL : error)
             ? open_junit(r, error)
             : o->overwrite;
}

static bool gather_cases(run *r, om_entry_source *source, GError **error) {
  om_options *o = &r->options;
  r->entries = om_resumed_read(&r->resumed, o, error) ? source(o, error) : NULL;
  if (!r->entries)
    return false;
  om_keep_shard(r->entries, o->shard_index, o->shard_count);
  return survey_cases(r, error);
}

static bool start(run *r, om_entry_source *source, GError **error) {
  om_options *o = &r->options;
  r->failures = (om_failures){o, om_same(r->command, "fuzz") ? "check" : r->command, r->recorded};
  if ((o->junit && !replace_old_junit(r, error)) || !gather_cases(r, source, error) ||
      !om_resumed_check_cases(&r->resumed, o->output, r->entries, r->recorded, error) ||
      !om_failures_expect(&r->failures, error))
    return false;
  r->failures.roster = r->roster = om_console_roster(o, OM_TO_RUN, error);
  if (!r->roster || (o->junit && !r->junit && !open_junit(r, error)))
    return false;
  om_resumed_recall_globs(&r->resumed, r->roster);
  om_run_options settings = {o->seed, o->full, o->budget, o->timeout, o->cold, o->field};
  r->failures.runner = r->runner =
      om_runner_new(r->roster->hosts, r->roster->arena, &settings, error);
  return r->runner && (!o->output || open_results(r, error));
}

static bool is_missing(const char *backend, const char *algorithm, const void *earlier) {
  const GPtrArray *results = earlier;
  for (guint i = 0; results && i < results->len; i++) {
    const om_result *result = results->pdata[i];
    if (om_same(result->backend, backend) && om_same(result->algorithm, algorithm))
      return false;
  }
  return true;
}

static bool show(run *r, const om_subject *subject, GPtrArray *results, double seconds,
                 GError **error) {
  om_summary_add(r->summary, subject, results);
  if (r->junit)
    om_junit_add(r->junit, subject, results, seconds);
  unsigned fine = 1U << OM_PASS | (r->options.require_support ? 0 : 1U << OM_UNSUPPORTED_CASE);
  om_table_add(
      &(om_table){om_widest_label(r->roster), r->options.quiet ? fine : 0, r->options.field},
      &r->page, subject, results);
  return om_console_print(&r->page, error);
}

static bool run_entry(run *r, guint place, GError **error) {
  const om_entry *entry = r->entries->pdata[place];
  g_autoptr(om_recording) recording = r->recorded ? om_recording_open(entry->place, error) : NULL;
  g_autoptr(om_case) parsed = r->recorded ? NULL : om_case_parse(entry->text, error);
  const om_case *c = recording ? recording->c : parsed;
  if (!c)
    return false;
  g_autofree char *digest = recording && r->writer ? om_file_digest(entry->place) : NULL;
  om_subject subject = {.text = entry->text,
                        .name = entry->name,
                        .file = recording ? entry->place : NULL,
                        .count = entry->count,
                        .flops = c->work.flops,
                        .bytes = om_case_traffic(c),
                        .file_digest = digest};
  GPtrArray *earlier = om_resumed_results(&r->resumed, place);
  om_progress_show(&r->progress);
  double started = om_now();
  g_autoptr(GPtrArray) results =
      om_resumed_is_done(&r->resumed, place)
          ? g_ptr_array_new()
          : om_runner_run(r->runner, &(om_task){c, recording, is_missing, earlier}, error);
  om_progress_hide();
  if (!results)
    return om_fail_at(error, "%s: ", entry->place);
  r->progress.cases_done++;
  r->progress.weight_done += weight_of(r, place, c);

  g_autoptr(GPtrArray) all = g_ptr_array_new();
  if (earlier)
    g_ptr_array_extend(all, earlier, NULL, NULL);
  g_ptr_array_extend(all, results, NULL, NULL);
  om_failures_recognise(&r->failures, entry, all);
  om_failures_pursue(&r->failures, entry, c, results);
  return (!r->writer || om_write_results(r->writer, &subject, results, error)) &&
         show(r, &subject, all, om_now() - started, error);
}

static bool finish(run *r, double started, GError **error) {
  double backend_seconds = 0;
  for (guint i = 0; i < r->roster->hosts->len; i++)
    backend_seconds += ((om_host *)r->roster->hosts->pdata[i])->busy_seconds;
  if (!r->options.quiet || om_summary_failures(r->summary))
    om_page_end_line(&r->page);
  om_summary_print(r->summary, &r->page);
  if (r->failures.mended)
    om_console_say("%" PRId64 " of the cases in %s did not fail", r->failures.mended,
                   r->options.expect);
  return (!r->writer || om_write_end(r->writer, om_now() - started, backend_seconds, error)) &&
         om_console_print(&r->page, error);
}

static om_exit judge_all(run *r, om_entry_source *source, double started, GError **error) {
  bool ok = start(r, source, error);
  r->progress.started = om_now();
  for (guint i = 0; ok && i < r->entries->len; i++)
    ok = run_entry(r, i, error);
  if (!ok || !finish(r, started, error) || !om_roster_check_globs(r->roster, error))
    return OM_EXIT_UNUSABLE;

  const int64_t *verdicts = r->summary->verdicts;
  if (om_summary_failures(r->summary) ||
      (r->options.require_support && verdicts[OM_UNSUPPORTED_CASE]))
    return OM_EXIT_FINDING;
  if (verdicts[OM_PASS] || r->summary->expected || (r->options.shard && !r->entries->len))
    return OM_EXIT_OK;
  om_set_error(error, "nothing could be checked: no backend supports any of these cases");
  return OM_EXIT_UNUSABLE;
}

om_exit om_judge_entries(const om_options *options, const char *command, om_entry_source *source,
                         bool recorded, GError **error) {
  double started = om_now();
  g_auto(run) r = {*options, command, recorded, .summary = om_summary_new(options->field),
                   .page = om_console_page()};
  om_exit status = judge_all(&r, source, started, error);
  const char *trouble = status == OM_EXIT_UNUSABLE ? (*error)->message : NULL;
  return !r.junit || write_junit(&r, om_now() - started, trouble, trouble ? NULL : error)
             ? status
             : OM_EXIT_UNUSABLE;
}
