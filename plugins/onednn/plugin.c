/* onednn: each CPU implementation that oneDNN offers, under oneDNN's own name for it. */
#include <omp.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include "plugins/onednn/survey.h"

static om_status checked(dnnl_status_t status, om_message *why) {
  return status == dnnl_success
             ? OM_OK
             : om_say(why, OM_FAILED, "oneDNN returned %s", dnnl_status2str(status));
}

static om_status open_backend(const om_option *options, size_t count, om_backend *backend,
                              om_message *why) {
  if (count)
    return om_say(why, OM_FAILED, "it has no option '%s'", options[0].key);
  const dnnl_version_t *version = dnnl_version();
  snprintf(backend->version, sizeof backend->version, "oneDNN %d.%d.%d", version->major,
           version->minor, version->patch);
  snprintf(backend->hardware, sizeof backend->hardware, "CPU; %s, threads: %d",
           dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa()), omp_get_max_threads());
  dnnl_engine_t engine = NULL;
  dnnl_status_t status = dnnl_engine_create(&engine, dnnl_cpu, 0);
  backend->state = engine;
  return checked(status, why);
}

static void close_backend(void *engine) {
  dnnl_engine_destroy(engine);
}

/* ONEDNN_DEFAULT_FPMATH_MODE can let f32 primitives narrow their inputs. */
static const char *declarations(const recipe *r, const om_problem *problem) {
  dnnl_fpmath_mode_t mode = dnnl_fpmath_mode_strict;
  dnnl_get_default_fpmath_mode(&mode);
  if (r->multiplies && mode == dnnl_fpmath_mode_tf32 && problem->dtype == OM_F32)
    return "tf32";
  return r->drops_nan && r->drops_nan(problem) ? "drops_nan" : NULL;
}

static om_status list(void *engine, const om_problem *problem, om_listing *listing,
                      om_message *why) {
  survey s;
  om_status status = survey_problem(&s, problem, engine, why);
  for (int i = 0; i < s.count; i++)
    om_offer(listing, s.plans[i]->name, s.plans[i]->workspace,
             declarations(s.plans[i]->recipe, problem),
             is_reference(s.plans[i]) ? OM_LAST_RESORT : 0);
  survey_clear(&s);
  return status;
}

static om_status prepare(void *engine, const om_problem *problem, const char *name, void **handle,
                         om_message *why) {
  survey s;
  om_status status = survey_problem(&s, problem, engine, why);
  int i = 0;
  while (i < s.count && strcmp(s.plans[i]->name, name) != 0)
    i++;
  if (i < s.count)
    status = checked(plan_compile(s.plans[i], s.operands, engine), why);
  else if (status == OM_OK)
    status = om_say(why, OM_UNSUPPORTED, "oneDNN has no implementation %s for this case", name);
  if (status == OM_OK) {
    *handle = s.plans[i];
    s.plans[i] = NULL;
  }
  survey_clear(&s);
  return status;
}

static void release(void *engine, void *handle) {
  (void)engine;
  plan_free(handle);
}

static om_status run(const om_call *call, om_message *why) {
  return checked(plan_run(call->plan, call), why);
}

const om_plugin *opmatch_plugin(void) {
  static const om_plugin plugin = {
      OM_PLUGIN_HEAD(1),    .name = "onednn",       .summary = "each CPU implementation in oneDNN",
      .open = open_backend, .close = close_backend, .list = list,
      .prepare = prepare,   .release = release,     .run = run,
  };
  return &plugin;
}
