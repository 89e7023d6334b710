/* onednn: each CPU implementation that oneDNN offers, under oneDNN's own name for it. */
#include <inttypes.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <stdlib.h>

#include "plugins/common/team.h"
#include "plugins/onednn/survey.h"

typedef struct {
  dnnl_engine_t engine;
  int threads;
} library;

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
           dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa()), team_size());
  library *it = backend->state = malloc(sizeof *it);
  if (!it)
    return om_say(why, OM_FAILED, "out of memory");
  it->threads = team_size();
  dnnl_status_t status = dnnl_engine_create(&it->engine, dnnl_cpu, 0);
  if (status != dnnl_success)
    free(it);
  return checked(status, why);
}

static void close_backend(void *state) {
  dnnl_engine_destroy(((library *)state)->engine);
  free(state);
}

typedef struct {
  char words[128];
} declarations;

/* ONEDNN_DEFAULT_FPMATH_MODE can let f32 primitives narrow their inputs. Kernels that emulate
 * bf16 let NaN reach other outputs, and turn an infinity into one. */
static const char *habits_of_products(int32_t dtype) {
  static const char *const narrowed[] = {[dnnl_fpmath_mode_bf16] = "inputs=bf16",
                                         [dnnl_fpmath_mode_f16] = "inputs=f16",
                                         [dnnl_fpmath_mode_any] = "inputs=f16,inputs=bf16",
                                         [dnnl_fpmath_mode_tf32] = "tf32"};
  dnnl_fpmath_mode_t mode = dnnl_fpmath_mode_strict;
  dnnl_get_default_fpmath_mode(&mode);
  return dtype == OM_BF16 ? "spreads_nan" : dtype == OM_F32 ? narrowed[mode] : NULL;
}

static void declare(declarations *d, const char *word) {
  size_t used = strlen(d->words);
  if (word)
    snprintf(d->words + used, sizeof d->words - used, "%s%s", used ? "," : "", word);
}

static void declare_post_ops(declarations *d, const recipe *r) {
  bool drops_nan = false;
  double error = 0;
  for (const post_op *op = r->post_ops; op < r->post_ops + r->post_op_count; op++) {
    drops_nan |= op->drops_nan;
    error = op->approximate > error ? op->approximate : error;
  }
  char approximate[32];
  snprintf(approximate, sizeof approximate, "approximate=%g", error);
  declare(d, error > 0 ? approximate : NULL);
  declare(d, drops_nan ? "drops_nan" : NULL);
}

static declarations declarations_of(const recipe *r, const om_problem *problem) {
  declarations d = {""};
  if (r->multiplies)
    declare(&d, habits_of_products(r->head ? r->operands->view.dtype : problem->dtype));
  if (r->habits)
    declare(&d, r->habits(problem));
  declare_post_ops(&d, r);
  int64_t terms = r->longest_sum ? r->longest_sum(problem) : 1;
  char long_sums[32];
  snprintf(long_sums, sizeof long_sums, "long_sums=%" PRId64, terms);
  declare(&d, terms > OM_LONGEST_CHAIN ? long_sums : NULL);
  return d;
}

static om_status list(void *state, const om_problem *problem, om_listing *listing,
                      om_message *why) {
  const library *it = state;
  int before;
  if (team_enter(it->threads, &before, why) != OM_OK)
    return OM_FAILED;
  survey s;
  om_status status = survey_problem(&s, problem, it->engine, why);
  for (int i = 0; i < s.count; i++)
    om_offer_packed(listing, s.plans[i]->name, s.plans[i]->workspace, s.plans[i]->packed,
                    declarations_of(&s.plans[i]->recipe, problem).words,
                    s.plans[i]->is_reference ? OM_LAST_RESORT : 0);
  survey_clear(&s);
  omp_set_num_threads(before);
  return status;
}

static om_status prepare(void *state, const om_problem *problem, const char *name, void **handle,
                         om_message *why) {
  const library *it = state;
  int before;
  if (team_enter(it->threads, &before, why) != OM_OK)
    return OM_FAILED;
  survey s;
  om_status status = survey_problem(&s, problem, it->engine, why);
  int i = 0;
  while (i < s.count && strcmp(s.plans[i]->name, name) != 0)
    i++;
  if (i < s.count)
    status = checked(plan_compile(s.plans[i], s.operands, it->engine), why);
  else if (status == OM_OK)
    status = om_say(why, OM_UNSUPPORTED, "oneDNN has no implementation %s for this case", name);
  if (status == OM_OK) {
    *handle = s.plans[i];
    s.plans[i] = NULL;
  }
  survey_clear(&s);
  omp_set_num_threads(before);
  return status;
}

static void release(void *state, void *handle) {
  (void)state;
  plan_free(handle);
}

static om_status perform(dnnl_status_t (*work)(const plan *, const om_call *), const om_call *call,
                         om_message *why) {
  int before;
  if (team_enter(((library *)call->state)->threads, &before, why) != OM_OK)
    return OM_FAILED;
  dnnl_status_t status = work(call->plan, call);
  omp_set_num_threads(before);
  return checked(status, why);
}

static om_status pack(const om_call *call, om_message *why) {
  return perform(plan_pack, call, why);
}

static om_status run(const om_call *call, om_message *why) {
  return perform(plan_run, call, why);
}

const om_plugin *opmatch_plugin(void) {
  static const om_plugin plugin = {
      OM_PLUGIN_HEAD(4),    .name = "onednn",       .summary = "each CPU implementation in oneDNN",
      .open = open_backend, .close = close_backend, .list = list,
      .prepare = prepare,   .release = release,     .run = run,
      .pack = pack,
  };
  return &plugin;
}
