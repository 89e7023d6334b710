/* The test backend's table. Options: inner=PLUGIN.so, which is required; device=1; absent=REASON;
 * list_only=1; workspace=BYTES; lists=DECLARATIONS; name=ALGORITHM; crash_in=list|prepare|release;
 * delay=SHARE, of each run's time; copies=N, of the right algorithm, as copy1 and so on.
 * FAULTY_TABLE in the environment alters the table itself. */
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#include "tests/plugins/device.h"
#include "tests/plugins/faulty.h"

enum { SPARE_WORKSPACE = 100, MOST_TENSORS = 16 };

static const om_plugin *inner;
static om_backend inner_backend;
static struct {
  const char *inner, *device, *absent, *list_only, *workspace, *lists, *name, *crash_in, *delay,
      *copies;
} settings;

static bool is(const char *text, const char *wanted) {
  return text && strcmp(text, wanted) == 0;
}

static void maybe_crash(const char *call) {
  if (is(settings.crash_in, call))
    raise(SIGSEGV);
}

static om_status open_backend(const om_option *options, size_t count, om_backend *backend,
                              om_message *why) {
  const struct {
    const char *key, **value;
  } known[] = {
      {"inner", &settings.inner},         {"device", &settings.device},
      {"absent", &settings.absent},       {"list_only", &settings.list_only},
      {"workspace", &settings.workspace}, {"lists", &settings.lists},
      {"name", &settings.name},           {"crash_in", &settings.crash_in},
      {"delay", &settings.delay},         {"copies", &settings.copies},
  };
  for (const om_option *option = options; option < options + count; option++)
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
      if (is(option->key, known[i].key))
        *known[i].value = option->value;
  void *library = settings.inner ? dlopen(settings.inner, RTLD_NOW) : NULL;
  if (!library || settings.absent)
    return om_say(why, OM_UNSUPPORTED, "%s", library ? settings.absent : "it has nothing to wrap");
  inner = ((const om_plugin *(*)(void))dlsym(library, "opmatch_plugin"))();
  backend->device = settings.device ? &pretend_device : NULL;
  backend->list_only = settings.list_only != NULL;
  return inner->open(NULL, 0, &inner_backend, why);
}

static void close_backend(void *state) {
  (void)state;
  device_close();
  inner->close(inner_backend.state);
}

typedef struct {
  om_listing listing; /* keeps the wrapped backend's first algorithm */
  char name[64];
  char declares[64];
  size_t workspace;
  void *inner_plan;
  const fault *fault;
  int64_t calls;
} plan;

static void keep_first(om_listing *listing, const om_algorithm *algorithm) {
  plan *p = (plan *)listing;
  if (!*p->name) {
    snprintf(p->name, sizeof p->name, "%s", algorithm->name);
    snprintf(p->declares, sizeof p->declares, "%s", algorithm->declares ? algorithm->declares : "");
    p->workspace = algorithm->workspace + SPARE_WORKSPACE;
  }
}

static const char *name_of(const fault *f) {
  return f == faults && settings.name ? settings.name : f->name;
}

static om_status list(void *state, const om_problem *problem, om_listing *listing,
                      om_message *why) {
  (void)state;
  maybe_crash("list");
  plan p = {{sizeof(om_listing), keep_first}};
  om_status status = inner->list(inner_backend.state, problem, &p.listing, why);
  for (const fault *f = faults; f->name; f++)
    om_offer(listing, name_of(f),
             settings.workspace ? strtoull(settings.workspace, NULL, 10) : p.workspace,
             settings.lists ? settings.lists
             : f->declares  ? f->declares
                            : p.declares,
             0);
  for (long i = 1; settings.copies && i <= strtol(settings.copies, NULL, 10); i++) {
    snprintf(p.name, sizeof p.name, "copy%ld", i);
    om_offer(listing, p.name, p.workspace, NULL, 0);
  }
  return status;
}

static om_status prepare(void *state, const om_problem *problem, const char *name, void **handle,
                         om_message *why) {
  (void)state;
  maybe_crash("prepare");
  plan *p = *handle = calloc(1, sizeof *p);
  if (!p)
    return om_say(why, OM_FAILED, "out of memory");
  *p = (plan){{sizeof(om_listing), keep_first}, .fault = faults};
  while (!is(name_of(p->fault), name) && strncmp(name, "copy", 4) != 0)
    p->fault++;
  inner->list(inner_backend.state, problem, &p->listing, why);
  om_status status = inner->prepare(inner_backend.state, problem, p->name, &p->inner_plan, why);
  return is(name, "chatty") ? om_say(why, status, "wraps %s", p->name) : status;
}

static void release(void *state, void *handle) {
  (void)state;
  maybe_crash("release");
  inner->release(inner_backend.state, ((plan *)handle)->inner_plan);
  free(handle);
}

om_status run_wrapped(const turn *t, const om_call *call) {
  return inner->run(call, t->why);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static om_status run(const om_call *call, om_message *why) {
  plan *p = call->plan;
  void *data[MOST_TENSORS];
  for (uint32_t i = 0; i < call->problem->tensor_count; i++)
    data[i] = settings.device ? device_to_host(call->data[i]) : call->data[i];
  om_call wrapped = {sizeof wrapped,
                     inner_backend.state,
                     call->problem,
                     p->name,
                     p->inner_plan,
                     data,
                     settings.device ? device_to_host(call->workspace) : call->workspace};
  device_charge();
  double start = now();
  om_status status = p->fault->run(&(turn){&wrapped, p->workspace, p->calls++, why});
  double end = settings.delay ? start + (now() - start) * (1 + strtod(settings.delay, NULL)) : 0;
  while (now() < end)
    ;
  return status;
}

const om_plugin *opmatch_plugin(void) {
  static om_plugin plugin = {OM_PLUGIN_HEAD(4), .name = "faulty",      .open = open_backend,
                             .list = list,      .prepare = prepare,    .release = release,
                             .run = run,        .close = close_backend};
  const char *change = getenv("FAULTY_TABLE");
  plugin.revision = is(change, "newer")   ? OM_REVISION + 1
                    : is(change, "older") ? 0
                    : is(change, "first") ? 1
                                          : 4;
  plugin.size = is(change, "short") ? offsetof(om_plugin, run) : plugin.size;
  plugin.flags = is(change, "shy")       ? OM_ONLY_WHEN_NAMED
                 : is(change, "untimed") ? OM_NEVER_TIMED
                                         : 0;
  return &plugin;
}
