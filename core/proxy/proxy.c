#include "core/proxy/proxy.h"

#include <fnmatch.h>
#include <math.h>

#include "core/base/bytes.h"
#include "core/base/digest.h"
#include "core/base/machine.h"
#include "core/base/text.h"
#include "core/results/backend_options.h"

enum { SECONDS_TO_OPEN = 60, PATIENCE_AT_THE_START = 20 };

om_proxy *om_proxy_new(om_spec *spec, const char *path, const om_arena *arena) {
  om_proxy proxy = {spec, g_canonicalize_filename(path, NULL),
                    g_strdup(spec->label ? spec->label : spec->plugin),
                    .time_limit = SECONDS_TO_OPEN, .arena = arena};
  return g_memdup2(&proxy, sizeof proxy);
}

static void stop(om_proxy *proxy) {
  g_clear_pointer(&proxy->process, om_process_free);
  proxy->generation++;
}

void om_proxy_free(void *pointer) {
  om_proxy *proxy = pointer;
  stop(proxy);
  om_spec_free(proxy->spec);
  char *strings[] = {proxy->path,    proxy->label,    proxy->name,  proxy->summary,
                     proxy->version, proxy->hardware, proxy->digest};
  for (size_t i = 0; i < G_N_ELEMENTS(strings); i++)
    g_free(strings[i]);
  g_strfreev(proxy->libraries);
  g_strfreev(proxy->named_ops);
  g_free(proxy);
}

typedef struct {
  om_reply reply;
  GStrv strings; /* the plugin's message, then the verb's own */
} answer;

static void answer_clear(answer *a) {
  g_strfreev(a->strings);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(answer, answer_clear)

static bool ask(om_proxy *proxy, om_request request, const void *payload, answer *a,
                om_outcome *outcome) {
  static const struct {
    const char *name;
    guint strings;
  } verbs[] = {
      [OM_DESCRIBE] = {"loading", 3},
      [OM_OPEN] = {"open", 5},
      [OM_LIBRARIES] = {"open"},
      [OM_LIST] = {"list"},
      [OM_PREPARE] = {"prepare", 1},
      [OM_RUN] = {"run"},
      [OM_RELEASE] = {"release"},
      [OM_FETCH] = {"download"},
      [OM_EXAMINE] = {"opmatch's examiner"},
  };
  const char *verb = request.job.packs ? "pack or run" : verbs[request.verb].name;
  double seconds =
      request.verb < OM_LIST ? fmax(proxy->time_limit, SECONDS_TO_OPEN) : proxy->time_limit;
  if (proxy->flags & OM_SLOW_TO_START &&
      (request.verb == OM_OPEN || (request.verb == OM_RUN && request.job.first)))
    seconds *= PATIENCE_AT_THE_START;
  a->strings = om_process_ask(proxy->process, &request, payload, seconds, &a->reply, outcome);
  if (!a->strings) {
    stop(proxy);
    return om_conclude(outcome, outcome->verdict, "in %s, %s", verb, outcome->reason);
  }
  proxy->busy_seconds += a->reply.busy_ns / 1e9;
  om_status status = a->reply.status;
  if (status == OM_OK && g_strv_length(a->strings) > verbs[request.verb].strings)
    return true;
  if ((int)status == OM_UNLIKE && request.verb == OM_RUN)
    return om_conclude(outcome, OM_WRONG, "%s", a->strings[0]);
  if (status != OM_UNSUPPORTED && status != OM_FAILED)
    stop(proxy);
  const char *why = *a->strings[0] ? a->strings[0] : "it gave no reason";
  if (status == OM_UNSUPPORTED)
    return om_conclude(outcome, OM_UNSUPPORTED_CASE, "%s", why);
  if (request.verb < OM_LIST)
    return om_conclude(outcome, OM_ERROR, "%s", why);
  return om_conclude(outcome, OM_ERROR, "%s failed: %s", verbs[request.verb].name, why);
}

static uint64_t number(const char *text) {
  return g_ascii_strtoull(text, NULL, 10);
}

/* python= may name an environment's folder too. */
static char *interpreter_of(const om_proxy *proxy, om_outcome *outcome) {
  const char *named = om_spec_option(proxy->spec, "python");
  named = named ? named : g_getenv("OPMATCH_PYTHON");
  g_autofree char *within = named && g_file_test(named, G_FILE_TEST_IS_DIR)
                                ? g_build_filename(named, "bin", "python", NULL)
                                : NULL;
  char *found = g_find_program_in_path(within ? within : named ? named : "python3");
  if (!found && named)
    om_conclude(outcome, OM_ERROR, "python=%s: no such interpreter", named);
  else if (!found)
    om_conclude(outcome, OM_ERROR, "there is no python3 on the path; name one with python=PATH");
  return found;
}

static GStrv worker_command(const om_proxy *proxy, om_outcome *outcome) {
  g_autoptr(GStrvBuilder) words = g_strv_builder_new();
  if (proxy->wrapper)
    g_strv_builder_addv(words, (const char **)proxy->wrapper);
  if (om_is_python(proxy->path)) {
    char *interpreter = interpreter_of(proxy, outcome);
    if (!interpreter)
      return NULL;
    g_strv_builder_take(words, interpreter);
    g_strv_builder_add(words, "-B"); /* it leaves no files in the install, or beside the user's */
  }
  g_strv_builder_take(
      words, om_installed(om_is_python(proxy->path) ? "lib/opmatch/python" : "lib/opmatch/worker"));
  g_strv_builder_add(words, proxy->path);
  return g_strv_builder_end(words);
}

static om_process *start_worker(const om_proxy *proxy, om_outcome *outcome) {
  if (om_is_caller(proxy->spec->plugin))
    return om_process_adopt(proxy->arena->fd, outcome);
  g_auto(GStrv) command = worker_command(proxy, outcome);
  g_autofree char *examiner = om_installed("lib/opmatch/examiner.so");
  g_auto(GStrv) environment =
      g_environ_setenv(om_spec_environment(proxy->spec), OM_EXAMINER_VARIABLE, examiner, FALSE);
  return command ? om_process_start(command, proxy->wrapper, environment, proxy->arena->fd, outcome)
                 : NULL;
}

bool om_proxy_load(om_proxy *proxy, om_outcome *outcome) {
  g_auto(answer) a = {0};
  proxy->generation++;
  g_free(proxy->digest);
  proxy->digest = om_file_digest(proxy->path);
  proxy->process = start_worker(proxy, outcome);
  if (!proxy->process || !ask(proxy, (om_request){OM_DESCRIBE}, NULL, &a, outcome))
    return false;
  g_set_str(&proxy->name, a.strings[1]);
  g_set_str(&proxy->summary, a.strings[2]);
  g_set_str(&proxy->label, proxy->spec->label ? proxy->spec->label : proxy->name);
  proxy->flags = number(a.strings[3]) |
                 (om_spec_option(proxy->spec, "libs") ? OM_NEEDS_WORKER : 0) |
                 (proxy->wrapper ? OM_NEVER_TIMED : 0);
  return true;
}

/* The loader passes over a folder that lacks the library, and says nothing. */
static bool note_libraries(om_proxy *proxy, om_outcome *outcome) {
  g_auto(answer) a = {0};
  if (!ask(proxy, (om_request){OM_LIBRARIES}, NULL, &a, outcome))
    return false;
  const char *libs = om_spec_option(proxy->spec, "libs");
  g_autofree char *folder = libs ? g_canonicalize_filename(libs, NULL) : NULL;
  g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
  bool used = false;
  for (char **path = a.strings + 1; *path; path++) {
    g_autofree char *from = g_path_get_dirname(*path), *real = realpath(*path, NULL);
    used |= om_same(from, folder) && !om_same(*path, proxy->path);
    g_strv_builder_add(paths, real ? real : *path);
  }
  g_strfreev(proxy->libraries);
  proxy->libraries = g_strv_builder_end(paths);
  return used || !libs ||
         om_conclude(outcome, OM_ERROR,
                     "no library was loaded from libs=%s; name the folder that holds the .so files",
                     libs);
}

bool om_proxy_open(om_proxy *proxy, om_outcome *outcome) {
  g_autoptr(GString) options = g_string_new(NULL);
  for (int i = 0; proxy->spec->keys[i]; i++)
    if (!om_is_common_option(proxy->spec->keys[i]))
      g_string_append_printf(options, "%s%c%s%c", proxy->spec->keys[i], 0, proxy->spec->values[i],
                             0);
  g_auto(answer) a = {0};
  if (!ask(proxy, (om_request){OM_OPEN, options->len}, options->str, &a, outcome))
    return false;
  g_set_str(&proxy->version, a.strings[1]);
  g_set_str(&proxy->hardware, a.strings[2]);
  proxy->on_device = number(a.strings[3]);
  proxy->list_only = number(a.strings[4]);
  g_strfreev(proxy->named_ops);
  proxy->named_ops = g_strsplit(a.strings[5], "\n", -1);
  return note_libraries(proxy, outcome);
}

/* A plugin that was rebuilt meanwhile would get verdicts under its old identity. */
static bool revive(om_proxy *proxy, om_outcome *outcome) {
  if (proxy->process)
    return true;
  g_autofree char *digest = g_strdup(proxy->digest), *version = g_strdup(proxy->version);
  if (om_proxy_load(proxy, outcome) && om_proxy_open(proxy, outcome) &&
      ((om_same(digest, proxy->digest) && om_same(version, proxy->version)) ||
       om_conclude(outcome, OM_ERROR, "the plugin has changed since the run began")))
    return true;
  stop(proxy);
  g_set_str(&proxy->digest, digest);
  g_set_str(&proxy->version, version);
  return om_conclude(outcome, OM_ERROR, "its worker could not be restarted: %s", outcome->reason);
}

static void clear_offered(void *offered) {
  g_free(((om_offered *)offered)->name);
}

GArray *om_proxy_list(om_proxy *proxy, const om_problem *problem, GStrvBuilder *declined,
                      om_outcome *outcome) {
  g_auto(answer) a = {0};
  if (!revive(proxy, outcome) ||
      !ask(proxy, (om_request){OM_LIST, problem->size}, problem, &a, outcome))
    return NULL;
  g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(om_offered));
  g_array_set_clear_func(all, clear_offered);
  g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
  om_declarations added; /* the spec has checked them */
  om_declarations_parse(om_spec_option(proxy->spec, "declares"), &added, NULL);
  for (char **field = a.strings + 1; field[0] && field[1] && field[2] && field[3] && field[4];
       field += 5) {
    if (number(field[2]) & OM_DECLINES) {
      if (declined)
        g_strv_builder_add_many(declined, field[0], field[3], NULL);
      continue;
    }
    g_autoptr(GError) error = NULL;
    om_offered one = {NULL, number(field[1]), number(field[4]),
                      .last_resort = number(field[2]) & OM_LAST_RESORT};
    if (!*field[0] || !g_hash_table_add(names, field[0]))
      om_set_error(&error, "each algorithm needs a name of its own");
    else if (one.workspace > INT64_MAX || one.packed > INT64_MAX)
      om_set_error(&error, "its %s has a negative size",
                   one.packed > INT64_MAX ? "packed memory" : "workspace");
    else if (one.packed && !problem->constant)
      om_set_error(&error, "it wants to pack, and the case has no constant input");
    if (error || !om_declarations_parse(field[3], &one.declared, &error)) {
      om_conclude(outcome, OM_ERROR, "list offered '%s', but %s", field[0], error->message);
      return NULL;
    }
    om_declarations_add(&one.declared, &added);
    one.name = g_strdup(field[0]);
    g_array_append_val(all, one);
  }
  if (all->len)
    return g_steal_pointer(&all);
  om_conclude(outcome, OM_UNSUPPORTED_CASE, "%s",
              *a.strings[0] ? a.strings[0] : "it offers no algorithm");
  return NULL;
}

bool om_proxy_choose(const om_proxy *proxy, GArray *offered, om_outcome *outcome) {
  const char *glob = om_spec_option(proxy->spec, "algo"), *top = om_spec_option(proxy->spec, "top");
  g_autoptr(GString) names = g_string_new(NULL);
  bool has_better = false;
  for (guint i = 0; i < offered->len; i++) {
    has_better |= !g_array_index(offered, om_offered, i).last_resort;
    g_string_append_printf(names, "%s%s", i ? ", " : "",
                           g_array_index(offered, om_offered, i).name);
  }
  for (guint i = offered->len; i-- > 0;) {
    const om_offered *one = &g_array_index(offered, om_offered, i);
    if (glob ? fnmatch(glob, one->name, FNM_EXTMATCH) != 0 : one->last_resort && has_better)
      g_array_remove_index(offered, i);
  }
  if (top && offered->len > number(top))
    g_array_set_size(offered, number(top));
  return offered->len ||
         om_conclude(outcome, OM_UNSUPPORTED_CASE, "algo=%s matches none of %s", glob, names->str);
}

bool om_plan_prepare(om_plan *plan, om_outcome *outcome) {
  om_proxy *proxy = plan->proxy;
  if (plan->generation == proxy->generation)
    return true;
  g_autoptr(GString) payload = g_string_new_len((const char *)plan->problem, plan->problem->size);
  g_string_append(payload, plan->algorithm);
  g_auto(answer) a = {0};
  if (!revive(proxy, outcome) ||
      !ask(proxy, (om_request){OM_PREPARE, payload->len + 1}, payload->str, &a, outcome))
    return false;
  g_set_str(&plan->note, *a.strings[0] ? a.strings[0] : NULL);
  plan->prepare_ns = a.reply.busy_ns;
  plan->generation = proxy->generation;
  plan->number = number(a.strings[1]);
  plan->has_run = false;
  return true;
}

bool om_plan_run(om_plan *plan, const om_job *job, double *nanoseconds, om_outcome *outcome) {
  g_auto(answer) a = {0};
  plan->changed_at = plan->outputs_stay = false;
  if (!om_plan_prepare(plan, outcome))
    return false;
  om_request request = {OM_RUN, 0, plan->number, .job = *job};
  request.job.first = !plan->has_run;
  if (!plan->has_run || plan->packed_edition != job->editions.inputs)
    request.job.packs = plan->packed;
  plan->packed_edition = job->editions.inputs;
  plan->has_run = true;
  /* On a device, the worker does this. */
  if (job->poisons && !plan->proxy->on_device)
    om_set_bytes(plan->proxy->arena->base + job->workspace.at, job->poison, job->workspace.size);
  bool ok = ask(plan->proxy, request, NULL, &a, outcome);
  if (ok && *a.strings[0])
    g_set_str(&plan->note, a.strings[0]);
  *nanoseconds = a.reply.timed_ns;
  plan->first_run_ns = plan->first_run_ns > 0 ? plan->first_run_ns : a.reply.busy_ns;
  plan->changed_at = a.reply.changed_at;
  plan->outputs_stay = ok && a.reply.outputs_stay;
  return ok;
}

bool om_plan_fetch(om_plan *plan, const om_job *job, om_outcome *outcome) {
  g_auto(answer) a = {0};
  plan->outputs_stay = false;
  return ask(plan->proxy, (om_request){OM_FETCH, .job = *job}, NULL, &a, outcome);
}

bool om_plan_examine(om_plan *plan, const om_job *job, const om_placed_errand *errand,
                     om_outcome *outcome) {
  g_auto(answer) a = {0};
  bool ok =
      ask(plan->proxy, (om_request){OM_EXAMINE, sizeof *errand, .job = *job}, errand, &a, outcome);
  plan->outputs_stay = plan->proxy->process;
  return ok;
}

bool om_plan_release(om_plan *plan, om_outcome *outcome) {
  g_auto(answer) a = {0};
  bool alive = plan->generation == plan->proxy->generation;
  plan->generation = 0;
  return !alive || ask(plan->proxy, (om_request){OM_RELEASE, 0, plan->number}, NULL, &a, outcome);
}
