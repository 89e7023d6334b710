#include "core/driver/failures.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "core/base/machine.h"
#include "core/base/random.h"
#include "core/base/text.h"
#include "core/results/reader.h"
#include "core/runner/shrink.h"

/* A whole run spends this many times --shrink on shrinking, so that a broken backend cannot stall
 * it. */
enum { SHRINKS_TO_A_RUN = 30 };

#define SAVED_ENDING ".safetensors"

/* Failures of all kinds are one, since a stray write may end in any of them. */
static char *key_of(const om_subject *subject, const om_result *result) {
  return g_strdup_printf(
      "%s\n%s\n%s\n%s\n%s\n%d", subject->text, subject->file ? subject->file : "",
      subject->definition ? subject->definition : "", result->backend,
      result->algorithm ? result->algorithm : "", result->outcome.verdict == OM_UNSUPPORTED_CASE);
}

static void expect_as_before(const om_subject *subject, const om_result *result, void *before) {
  g_hash_table_add(before, key_of(subject, result));
}

bool om_failures_expect(om_failures *failures, om_definitions *definitions, GError **error) {
  const char *path = failures->options->expect;
  failures->known = om_known_new();
  failures->before = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  return !path || (om_names_results(path)
                       ? om_stored_failures(path, expect_as_before, failures->before, error)
                       : om_known_read(failures->known, definitions, path, error));
}

void om_failures_clear(om_failures *failures) {
  g_clear_pointer(&failures->known, om_known_free);
  g_clear_pointer(&failures->before, g_hash_table_unref);
}

void om_failures_recognise(om_failures *failures, const om_entry *entry, GPtrArray *results) {
  bool listed = false, failed = false;
  for (guint i = 0; i < results->len; i++) {
    om_result *result = results->pdata[i];
    om_verdict verdict = result->outcome.verdict;
    g_autofree char *key =
        key_of(&(om_subject){entry->text, .file = failures->options->recorded ? entry->place : NULL,
                             .definition = om_op_text(entry->op)},
               result);
    bool known = g_hash_table_contains(failures->before, key) ||
                 om_is_known(failures->known, entry->text, result->backend, result->algorithm);
    result->expected = known && (om_is_failure(verdict) ||
                                 (verdict != OM_PASS && failures->options->require_support));
    listed |= known && verdict == OM_PASS;
    failed |= result->expected;
  }
  failures->mended += listed && !failed;
}

static void add_word(GString *command, const char *word) {
  g_autofree char *quoted = om_shell_word(word);
  g_string_append_printf(command, "%s%s", command->len ? " " : "", quoted);
}

static char *repeat_command(const om_failures *f, const om_entry *entry, const om_result *result) {
  const om_driver_options *o = f->options;
  GString *command = g_string_new(NULL);
  add_word(command, o->program);
  for (char **word = o->invocation; word && *word; word++)
    add_word(command, *word);
  if (o->invocation)
    return g_string_free(command, FALSE);
  add_word(command, om_same(o->command, "fuzz") ? "check" : o->command);
  for (guint i = 0; i < f->roster->proxies->len; i++) {
    const om_proxy *proxy = f->roster->proxies->pdata[i];
    if (!om_same(proxy->label, result->backend))
      continue;
    g_autofree char *spec = om_spec_spell(proxy->spec, result->algorithm);
    add_word(g_string_append(command, " -b"), spec);
  }
  if (!o->recorded)
    g_string_append_printf(command, " --seed=%" PRIu64 "%s", o->run.seed,
                           o->run.full ? " --full" : "");
  if (o->run.cold)
    add_word(command, "--cold");
  if (o->run.time_limit > 0)
    g_string_append_printf(command, " --timeout=%g", o->run.time_limit);
  if (!o->recorded && entry->op->definition && !om_is_in_library(entry->op))
    add_word(command, om_op_text(entry->op));
  add_word(command, o->recorded ? entry->place : entry->text);
  return g_string_free(command, FALSE);
}

static double bytes_of(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 ? (double)status.st_size : 0;
}

static double bytes_saved_in(const char *folder) {
  g_auto(GStrv) names = om_files_ending(folder, SAVED_ENDING);
  double bytes = 0;
  for (char **name = names; *name; name++) {
    g_autofree char *path = g_strconcat(folder, "/", *name, SAVED_ENDING, NULL);
    bytes += bytes_of(path);
  }
  return bytes;
}

/* Earlier runs' files count too, or each new seed would add as much again. */
static bool has_room(om_failures *f, const om_case *c, const char *path) {
  const om_driver_options *o = f->options;
  if (bytes_saved_in(o->save) - bytes_of(path) + om_recording_size(c) <= (double)o->disk)
    return true;
  g_autofree char *budget = om_format_bytes((double)o->disk);
  if (!f->unsaved++)
    om_remark_to(f->listener,
                 "a failing case is not saved if %s would then hold over %s (see --disk); its "
                 "`repeat` command still shows it",
                 o->save, budget);
  return false;
}

/* The same failure gets the same name, so a second run adds no files. */
static void save(om_failures *f, om_task task, om_result *result) {
  const om_case *c = task.c;
  const char *folder = f->options->save;
  uint64_t key = om_seed_for(
      om_seed_for(om_seed_for(f->options->run.seed, c->text), result->backend), result->algorithm);
  key = c->op->definition ? om_seed_for(key, om_op_text(c->op)) : key;
  g_autofree char *name = g_strdup_printf("%s-%012" PRIx64 SAVED_ENDING, c->op->name, key >> 16);
  g_autofree char *path = g_build_filename(folder, name, NULL);
  task.save_to = path;
  if (!has_room(f, c, path))
    return;
  g_autoptr(GError) error = NULL;
  if (g_mkdir_with_parents(folder, 0777) != 0)
    om_set_error(&error, "%s: %s", folder, g_strerror(errno));
  else if (om_save_failure(f->runner, task, result, &error))
    result->saved = g_steal_pointer(&path);
  if (error)
    om_remark_to(f->listener, "a failing case could not be saved: %s", error->message);
}

/* A kernel that comes with examples may take no other shapes, so its case stays. */
static void shrink(om_failures *f, const om_task *task, om_result *result) {
  const om_case *c = task->c;
  double budget = f->options->shrink, started = om_now();
  if (f->spent >= SHRINKS_TO_A_RUN * budget)
    return;
  g_autofree char *text =
      task->examples ? g_strdup(c->text) : om_shrink(f->runner, c, result, budget);
  g_autoptr(om_case) smallest = om_case_of(c->op, text);
  if (result->algorithm)
    save(f, task->examples ? *task : (om_task){smallest}, result);
  if (result->saved || !om_same(text, c->text))
    result->shrunk = g_steal_pointer(&text);
  f->spent += om_now() - started;
  if (f->spent >= SHRINKS_TO_A_RUN * budget)
    om_remark_to(
        f->listener,
        "shrinking has taken %.0f s, so later failures are left as they are (see --shrink)",
        f->spent);
}

void om_failures_pursue(om_failures *failures, const om_entry *entry, const om_task *task,
                        GPtrArray *results) {
  for (guint i = 0; i < results->len; i++) {
    om_result *result = results->pdata[i];
    if (!om_is_failure(result->outcome.verdict))
      continue;
    result->repeat = repeat_command(failures, entry, result);
    /* Each try at a hang would cost the whole time limit. */
    if (!result->expected && !result->right_if.flags && !failures->options->recorded &&
        result->outcome.verdict != OM_TIMEOUT)
      shrink(failures, task, result);
  }
}
