#include "core/driver/driver.h"

#include <inttypes.h>

#include "core/analysis/junit.h"
#include "core/base/digest.h"
#include "core/base/file.h"
#include "core/base/machine.h"
#include "core/base/text.h"
#include "core/case/shard.h"
#include "core/driver/failures.h"
#include "core/driver/resume.h"
#include "core/results/writer.h"
#include "core/runner/doubts.h"

typedef struct {
  om_driver_options options; /* with the seed of a run that is resumed */
  const om_listener *listener;
  double started;
  om_resumed resumed;
  GPtrArray *entries;
  om_roster *roster;
  om_runner *runner;
  om_failures failures;
  om_writer *writer; /* these two may be NULL */
  om_junit *junit;
  om_summary *summary;
  om_progress progress;
  GHashTable *matched;         /* by a backend's label: whether its algo= has matched in any case */
  om_definitions *definitions; /* of the entries' ops */
  GHashTable *doubts;          /* that have been voiced, each with its op's name */
} run;

void om_remark_to(const om_listener *listener, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *sentence = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  listener->remark(listener->data, sentence);
}

static void run_clear(run *r) {
  g_clear_pointer(&r->writer, om_writer_free);
  g_clear_pointer(&r->junit, om_junit_free);
  om_failures_clear(&r->failures);
  g_clear_pointer(&r->runner, om_runner_free);
  g_clear_pointer(&r->roster, om_roster_free);
  g_clear_pointer(&r->entries, g_ptr_array_unref);
  om_resumed_clear(&r->resumed);
  om_summary_free(r->summary);
  g_hash_table_unref(r->matched);
  g_hash_table_unref(r->doubts);
  om_definitions_free(r->definitions);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(run, run_clear)

static double weight_of(const run *r, guint place, const om_case *c) {
  if (om_resumed_is_done(&r->resumed, place))
    return 1;
  return om_case_weight(c) + (r->options.run.budget > 0 ? 4e8 : 0);
}

static bool fail_in(const run *r, const om_entry *entry, GError **error) {
  return !r->options.examples && om_fail_at(error, "%s: ", entry->place);
}

static bool survey_cases(run *r, GError **error) {
  GPtrArray *entries = r->entries;
  double memory = om_available_memory();
  for (guint i = 0; i < entries->len; i++) {
    const om_entry *entry = entries->pdata[i];
    g_autoptr(om_case) c = om_entry_case(entry);
    if (!om_case_fits(c, memory, error))
      return fail_in(r, entry, error);
    r->progress.weight += weight_of(r, i, c);
  }
  r->progress.cases = entries->len;
  return true;
}

static om_backend_info info_of(const om_proxy *proxy) {
  return (om_backend_info){.label = proxy->label,
                           .plugin = proxy->name,
                           .path = proxy->path,
                           .version = proxy->version,
                           .hardware = proxy->hardware,
                           .option_keys = proxy->spec->keys,
                           .option_values = proxy->spec->values,
                           .libraries = proxy->libraries,
                           .digest = proxy->digest,
                           .on_device = proxy->on_device,
                           .needs_worker = proxy->flags & OM_NEEDS_WORKER};
}

static bool open_results(run *r, GError **error) {
  const om_driver_options *o = &r->options;
  if (!r->resumed.file && !om_spares_inputs(o->output, error))
    return false;
  GPtrArray *proxies = r->roster->proxies;
  g_autofree om_backend_info *backends = g_new(om_backend_info, proxies->len);
  for (guint i = 0; i < proxies->len; i++)
    backends[i] = info_of(proxies->pdata[i]);
  g_autofree char *shard = g_strdup_printf("%" PRId64 "/%" PRId64, o->shard_index, o->shard_count);
  om_run_header header = {.command = o->command,
                          .seed = o->run.seed,
                          .full = o->run.full,
                          .cold = o->run.cold,
                          .backends = backends,
                          .backend_count = proxies->len,
                          .shard = o->shard_count ? shard : NULL};
  r->writer = r->resumed.run ? om_writer_resume(o->output, r->resumed.file, &header, error)
                             : om_writer_open(o->output, o->overwrite || o->resume, &header, error);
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
  const om_driver_options *o = &r->options;
  return om_may_replace(o->junit, "<?xml", "report", o->overwrite ? NULL : error)
             ? open_junit(r, error)
             : o->overwrite;
}

static bool gather_cases(run *r, GError **error) {
  om_driver_options *o = &r->options;
  if (!om_resumed_read(&r->resumed, o, error))
    return false;
  r->entries = o->cases(o->source, o->run.seed, error);
  for (guint i = 0; r->entries && i < r->entries->len; i++) {
    const om_entry *entry = r->entries->pdata[i];
    if (!om_definitions_adopt(r->definitions, entry->op, error))
      return fail_in(r, entry, error);
  }
  if (r->entries && o->shard_count)
    om_keep_shard(r->entries, o->shard_index, o->shard_count);
  return r->entries && survey_cases(r, error);
}

static bool open_backends(run *r, GError **error) {
  if (!r->roster)
    r->failures.roster = r->roster =
        om_roster_new(r->options.backends, r->options.wrapper, OM_TO_RUN, r->definitions, error);
  return r->roster != NULL;
}

static bool start(run *r, GError **error) {
  const om_driver_options *o = &r->options;
  r->failures = (om_failures){.options = o, .listener = r->listener};
  if ((o->junit && !replace_old_junit(r, error)) || (o->examples && !open_backends(r, error)) ||
      !gather_cases(r, error) ||
      !om_resumed_check_cases(&r->resumed, o->output, r->entries, o->recorded, error) ||
      !om_failures_expect(&r->failures, r->definitions, error) || !open_backends(r, error))
    return false;
  r->listener->opened(r->listener->data, r->roster);
  if (o->junit && !r->junit && !open_junit(r, error))
    return false;
  r->failures.runner = r->runner =
      om_runner_new(r->roster->proxies, r->roster->arena, &o->run, error);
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

static void note_matches(run *r, GPtrArray *results) {
  for (guint i = 0; i < results->len; i++) {
    const om_result *result = results->pdata[i];
    if (result->algorithm ||
        (result->unmatched && !g_hash_table_contains(r->matched, result->backend)))
      g_hash_table_insert(r->matched, g_strdup(result->backend),
                          GINT_TO_POINTER(!result->unmatched));
  }
}

/* An algo= that matched nothing in any case is likely mistyped. */
static bool check_matches(const run *r, GError **error) {
  for (guint i = 0; i < r->roster->proxies->len; i++) {
    const om_proxy *proxy = r->roster->proxies->pdata[i];
    void *matched;
    if (g_hash_table_lookup_extended(r->matched, proxy->label, NULL, &matched) && !matched)
      return om_fail(error,
                     "nothing could be checked on %s: algo=%s matches none of its algorithms",
                     proxy->label, om_spec_option(proxy->spec, "algo"));
  }
  return true;
}

static bool tally(run *r, const om_subject *subject, GPtrArray *results, double seconds,
                  GError **error) {
  om_summary_add(r->summary, subject, results);
  note_matches(r, results);
  if (r->junit)
    om_junit_add(r->junit, subject, results, seconds);
  return r->listener->judged(r->listener->data, subject, results, error);
}

/* Each once for an op, though its figures may differ from case to case. */
static void voice_doubts(run *r, const om_task *task) {
  const om_case *c = task->c;
  g_auto(GStrv) doubts = om_doubts(c, task->examples ? task->examples->fixed : NULL);
  for (char **doubt = doubts; *doubt; doubt++)
    if (g_hash_table_add(
            r->doubts,
            g_strconcat(c->op->name, " ", *doubt + strspn(*doubt, G_CSET_DIGITS ".e-"), NULL)))
      om_remark_to(r->listener, "in \"%s\", %s", c->text, *doubt);
}

static bool is_stored(const char *backend, G_GNUC_UNUSED const char *algorithm,
                      G_GNUC_UNUSED const void *unused) {
  return om_same(backend, "stored");
}

/* Kernels are held to the definition, so a user must know if the reference itself departs from it.
 */
static bool judge_reference(run *r, const om_recording *examples, GError **error) {
  g_autoptr(GPtrArray) results =
      om_runner_run(r->runner, &(om_task){examples->c, examples, is_stored}, error);
  const om_result *own = results && results->len ? results->pdata[0] : NULL;
  if (own && own->outcome.verdict == OM_WRONG && !own->right_if.flags)
    om_remark_to(r->listener,
                 "in \"%s\", the reference's own result is not what its definition gives: %s",
                 examples->c->text, own->outcome.reason);
  return results != NULL;
}

static bool run_entry(run *r, guint place, GError **error) {
  const om_entry *entry = r->entries->pdata[place];
  const om_driver_options *o = &r->options;
  g_autoptr(om_recording) recording = o->recorded ? om_recording_open(entry->place, error) : NULL;
  g_autoptr(om_recording) examples = o->examples ? om_examples_open(entry->place, error) : NULL;
  g_autoptr(om_case) parsed = o->recorded || o->examples ? NULL : om_entry_case(entry);
  const om_case *c = recording ? recording->c : examples ? examples->c : parsed;
  if (!c || (examples && !judge_reference(r, examples, error)))
    return false;
  g_autofree char *digest = recording && r->writer ? om_file_digest(entry->place) : NULL;
  om_subject subject = {.text = entry->text,
                        .name = entry->name,
                        .file = recording ? entry->place : NULL,
                        .count = entry->count,
                        .flops = c->work.flops,
                        .bytes = om_case_traffic(c),
                        .file_digest = digest,
                        .definition = om_op_text(c->op)};
  GPtrArray *earlier = om_resumed_results(&r->resumed, place);
  om_task task = {c, recording, is_missing, earlier, .examples = examples};
  if (c->expansion && !recording && !om_resumed_is_done(&r->resumed, place))
    voice_doubts(r, &task);
  r->listener->starting(r->listener->data, &r->progress);
  double started = om_now();
  g_autoptr(GPtrArray) results = om_resumed_is_done(&r->resumed, place)
                                     ? g_ptr_array_new()
                                     : om_runner_run(r->runner, &task, error);
  if (!results)
    return fail_in(r, entry, error);
  r->progress.cases_done++;
  r->progress.weight_done += weight_of(r, place, c);

  g_autoptr(GPtrArray) all = g_ptr_array_new();
  if (earlier)
    g_ptr_array_extend(all, earlier, NULL, NULL);
  g_ptr_array_extend(all, results, NULL, NULL);
  om_failures_recognise(&r->failures, entry, all);
  om_failures_pursue(&r->failures, entry, &task, results);
  return (!r->writer || om_write_results(r->writer, &subject, results, error)) &&
         tally(r, &subject, all, om_now() - started, error);
}

/* A run that is cut short gets no last line, so that it can be resumed. */
static bool finish(run *r, bool whole, GError **error) {
  double backend_seconds = 0;
  for (guint i = 0; i < r->roster->proxies->len; i++)
    backend_seconds += ((om_proxy *)r->roster->proxies->pdata[i])->busy_seconds;
  if (r->failures.mended)
    om_remark_to(r->listener, "%" PRId64 " of the cases in %s did not fail", r->failures.mended,
                 r->options.expect);
  return (!r->writer || !whole ||
          om_write_end(r->writer, om_now() - r->started, backend_seconds, error)) &&
         r->listener->ended(r->listener->data, r->summary, error);
}

static bool is_too_late_for(const run *r, guint place) {
  return r->options.deadline > 0 && om_now() - r->started > r->options.deadline &&
         !om_resumed_results(&r->resumed, place);
}

static om_conclusion judge_all(run *r, GError **error) {
  if (!start(r, error))
    return OM_INCONCLUSIVE;
  r->progress.started = om_now();
  guint done = 0;
  for (; done < r->entries->len && !is_too_late_for(r, done); done++)
    if (!run_entry(r, done, error))
      return OM_INCONCLUSIVE;
  bool whole = done == r->entries->len;
  if (!finish(r, whole, error) || (whole && !check_matches(r, error)))
    return OM_INCONCLUSIVE;

  const int64_t *verdicts = r->summary->verdicts;
  bool failed = om_summary_failures(r->summary) ||
                (r->options.require_support && verdicts[OM_UNSUPPORTED_CASE]);
  g_autofree char *cut =
      g_strdup_printf("the deadline passed with %u of %u cases left%s", r->entries->len - done,
                      r->entries->len, r->writer ? "; --resume continues the run" : "");
  if (failed && !whole)
    om_remark_to(r->listener, "%s", cut);
  if (failed)
    return OM_FOUND_FAILURES;
  if (whole && (verdicts[OM_PASS] || r->summary->expected || (r->options.shard_count && !done)))
    return OM_ALL_WELL;
  om_set_error(error, "%s",
               whole ? "nothing could be checked: no backend supports any of these cases" : cut);
  return OM_INCONCLUSIVE;
}

om_conclusion om_drive(const om_driver_options *options, const om_listener *listener,
                       GError **error) {
  g_auto(run) r = {.options = *options,
                   .listener = listener,
                   .started = om_now(),
                   .summary = om_summary_new(options->run.constraints),
                   .matched = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                   .definitions = om_definitions_new(),
                   .doubts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
  om_conclusion conclusion = judge_all(&r, error);
  const char *trouble = conclusion == OM_INCONCLUSIVE ? (*error)->message : NULL;
  return !r.junit || write_junit(&r, om_now() - r.started, trouble, trouble ? NULL : error)
             ? conclusion
             : OM_INCONCLUSIVE;
}
