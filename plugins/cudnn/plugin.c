/* cudnn: each engine that cuDNN offers, each mode of its older calls, and cuBLAS. */
#include <opmatch/graph.h>

#include "plugins/cudnn/backend.h"
#include "plugins/cudnn/engines.h"
#include "plugins/cudnn/legacy.h"

/* The op's first method after `previous`, which may be NULL. */
static const method *next_method(const om_problem *problem, const method *previous) {
  static const method *const families[] = {
      conv_methods,      gemm_methods,    gemm_lt_methods,    batchnorm_methods, norm_methods,
      pool_methods,      softmax_methods, activation_methods, binary_methods,    reduce_methods,
      attention_methods, ctc_methods,     defined_methods};
  const char *op = om_graph_of(problem) ? DEFINED : problem->op;
  for (size_t f = 0; f < sizeof families / sizeof *families; f++)
    for (const method *m = families[f]; m->op; m++)
      if (m == previous)
        previous = NULL;
      else if (!previous && strcmp(op, m->op) == 0)
        return m;
  return NULL;
}

static void offer(plan *p, om_listing *listing) {
  if (!p->method->name) {
    offer_engines(p, listing);
    return;
  }
  char name[64];
  snprintf(name, sizeof name, "%s%s", p->method->name, p->suffix);
  om_offer(listing, name, p->workspace, p->declares, 0);
}

static om_status list(void *state, const om_problem *problem, om_listing *listing,
                      om_message *why) {
  const method *m = next_method(problem, NULL);
  if (!m)
    return om_say(why, OM_UNSUPPORTED, "cuDNN has no %s", problem->op);
  backend *b = state;
  om_status status = OM_UNSUPPORTED;
  pthread_mutex_lock(&b->lock);
  for (; m && status <= OM_UNSUPPORTED; m = next_method(problem, m)) {
    om_message reason;
    plan *p = plan_new(b, problem, m, &reason);
    if (going(p))
      offer(p, listing);
    if (p->status > OM_UNSUPPORTED)
      *why = reason;
    else if (!going(p) && !strstr(why->text, reason.text))
      append(why->text, sizeof why->text, "; ", reason.text);
    status = p->status == OM_UNSUPPORTED ? status : p->status;
    plan_free(p);
  }
  pthread_mutex_unlock(&b->lock);
  return status;
}

static bool is_named(const method *m, const char *name) {
  size_t length = strcspn(name, "+");
  if (m->name)
    return strncmp(m->name, name, length) == 0 && !m->name[length];
  return names_engine(name) && (m->tag ? strstr(name, m->tag) != NULL : !strchr(name, ':'));
}

static om_status prepare(void *state, const om_problem *problem, const char *name, void **handle,
                         om_message *why) {
  const method *m = next_method(problem, NULL);
  while (m && !is_named(m, name))
    m = next_method(problem, m);
  if (!m)
    return om_say(why, OM_UNSUPPORTED, "cuDNN has no algorithm %s for %s", name, problem->op);
  backend *b = state;
  pthread_mutex_lock(&b->lock);
  plan *p = plan_new(b, problem, m, why);
  if (going(p) && b->handle && (m->name || *p->suffix))
    rehearse(p);
  if (!m->name)
    compile_engine(p, name);
  if (b->handle)
    upload_tables(p);
  pthread_mutex_unlock(&b->lock);
  om_status status = p->status;
  if (status == OM_OK)
    *handle = p;
  else
    plan_free(p);
  return status;
}

static void release(void *state, void *handle) {
  (void)state;
  plan_free(handle);
}

static om_status run(const om_call *call, om_message *why) {
  plan *p = call->plan;
  pthread_mutex_lock(&p->backend->lock);
  p->status = OM_OK;
  p->why = why;
  if (p->backend->handle)
    CUDNN(p, cudnnSetStream, p->backend->handle, call->stream);
  if (p->executable)
    execute_graph(p, call);
  if (p->method->run)
    p->method->run(p, call);
  pthread_mutex_unlock(&p->backend->lock);
  return p->status;
}

const om_plugin *opmatch_plugin(void) {
  static const om_plugin plugin = {
      OM_PLUGIN_HEAD(4),    .name = "cudnn",        .summary = "each engine in cuDNN, and cuBLAS",
      .open = open_backend, .close = close_backend, .list = list,
      .prepare = prepare,   .release = release,     .run = run,
  };
  return &plugin;
}
