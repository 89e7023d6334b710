/* cpu_ref: products on OpenBLAS, the other ops on a few generic loops, and the core's f64 reference
 * as a last resort. */
#include <cblas.h>
#include <opmatch/graph.h>
#include <stdlib.h>

#include "plugins/common/team.h"
#include "plugins/cpu_ref/algorithm.h"
#include "plugins/cpu_ref/widen.h"

static const algorithm *const algorithms[] = {
    &on_loops,     &f32_gemm,          &f32_tiled_gemm,     &f32_conv,         &f32_implicit_conv,
    &f32_winograd, &attention_forward, &attention_backward, &rounded_reference};

/* How a problem gets to an algorithm that takes only f32. */
typedef enum { AS_IT_IS, WIDENED, MADE_DENSE } form;

typedef struct {
  const algorithm *algorithm;
  offer offer;
  form form;
  char name[64];
  om_problem *wide; /* owned, once a plan that makes copies is prepared */
} plan;

enum { MOST_PLANS = 16 };

static bool is_all_f32(const om_problem *problem) {
  for (uint32_t i = 0; i < problem->tensor_count; i++)
    if (om_tensor_at(problem, i)->dtype != OM_F32)
      return false;
  return true;
}

/* Adds a plan like `model` for each variant that suits, and returns their number. */
static int add_variants(const om_problem *problem, plan model, plan *plans, int room) {
  om_problem *wide = model.form ? widened(problem, model.form == MADE_DENSE) : NULL;
  if (wide && !can_widen(problem, wide)) {
    free(wide);
    return 0;
  }
  int count = 0;
  for (; (wide || !model.form) && model.offer.variant < model.algorithm->variants && count < room;
       model.offer.variant++) {
    plan *p = &plans[count];
    *p = model;
    if (!p->algorithm->suits(wide ? wide : problem, &p->offer))
      continue;
    snprintf(p->name, sizeof p->name, "%s%s", p->offer.name,
             !wide                 ? ""
             : is_all_f32(problem) ? "+copy"
                                   : "+f32");
    p->offer.workspace += wide ? widening_workspace(problem, wide) : 0;
    count++;
  }
  free(wide);
  return count;
}

static int plans_for(const void *state, const om_problem *problem, plan plans[static MOST_PLANS]) {
  int count = 0;
  for (size_t i = 0; i < sizeof algorithms / sizeof algorithms[0]; i++) {
    const algorithm *a = algorithms[i];
    if (strncmp(problem->op, a->ops, strlen(a->ops)) != 0 || (om_graph_of(problem) && *a->ops) ||
        (!a->any_type && !fits_floats(problem)))
      continue;
    plan model = {a, {.threads = *(const int *)state}, !a->any_type && !is_all_f32(problem)};
    int added = add_variants(problem, model, plans + count, MOST_PLANS - count);
    model.form = MADE_DENSE;
    count += added || a->any_type ? added
                                  : add_variants(problem, model, plans + count, MOST_PLANS - count);
  }
  return count;
}

/* OpenBLAS's setting is the process's, and a program may open the backend more than once. */
static int times_open, threads_of_openblas;

/* The state is the number of threads. */
static om_status open_backend(const om_option *options, size_t count, om_backend *backend,
                              om_message *why) {
  if (count)
    return om_say(why, OM_FAILED, "it has no option '%s'", options[0].key);
  backend->state = malloc(sizeof(int));
  if (!backend->state)
    return om_say(why, OM_FAILED, "out of memory");
  *(int *)backend->state = team_size();
  /* The algorithms split the work themselves. A second pool of threads would fight theirs. */
  if (times_open++ == 0)
    threads_of_openblas = openblas_get_num_threads();
  openblas_set_num_threads(1);
  const char *config = openblas_get_config(), *details = strstr(config, "  ");
  snprintf(backend->version, sizeof backend->version, "%.*s",
           details ? (int)(details - config) : (int)strlen(config), config);
  snprintf(backend->hardware, sizeof backend->hardware, "CPU; %s kernels, threads: %d",
           openblas_get_corename(), team_size());
  return OM_OK;
}

static void close_backend(void *state) {
  if (--times_open == 0)
    openblas_set_num_threads(threads_of_openblas);
  free(state);
}

static om_status list(void *state, const om_problem *problem, om_listing *listing,
                      om_message *why) {
  (void)why;
  plan plans[MOST_PLANS];
  for (int i = 0, count = plans_for(state, problem, plans); i < count; i++)
    om_offer_packed(listing, plans[i].name, plans[i].offer.workspace, plans[i].offer.packed,
                    plans[i].offer.declares,
                    plans[i].algorithm == &rounded_reference ? OM_LAST_RESORT : 0);
  return OM_OK;
}

static om_status prepare(void *state, const om_problem *problem, const char *name, void **handle,
                         om_message *why) {
  plan plans[MOST_PLANS];
  for (int i = 0, count = plans_for(state, problem, plans); i < count; i++) {
    if (strcmp(plans[i].name, name) != 0)
      continue;
    plan *chosen = *handle = malloc(sizeof *chosen);
    plans[i].wide = chosen && plans[i].form ? widened(problem, plans[i].form == MADE_DENSE) : NULL;
    if (!chosen || (plans[i].form && !plans[i].wide)) {
      free(chosen);
      return om_say(why, OM_FAILED, "out of memory");
    }
    *chosen = plans[i];
    return OM_OK;
  }
  return om_say(why, OM_UNSUPPORTED, "cpu_ref has no algorithm %s for this case", name);
}

static void release(void *state, void *handle) {
  (void)state;
  free(((plan *)handle)->wide);
  free(handle);
}

static om_status run(const om_call *call, om_message *why) {
  const plan *p = call->plan;
  int before;
  if (team_enter(*(int *)call->state, &before, why) != OM_OK)
    return OM_FAILED;
  om_status status = p->wide ? run_widened(call, p->wide, p->algorithm, &p->offer, why)
                             : p->algorithm->run(call, &p->offer, why);
  omp_set_num_threads(before);
  return status;
}

static om_status pack(const om_call *call, om_message *why) {
  const plan *p = call->plan;
  int before;
  if (team_enter(*(int *)call->state, &before, why) != OM_OK)
    return OM_FAILED;
  void *data[MOST_TENSORS];
  om_call wide =
      p->wide ? widened_call(call, p->wide, p->offer.threads, p->offer.packed_inputs, data) : *call;
  p->algorithm->pack(&wide, &p->offer);
  omp_set_num_threads(before);
  return OM_OK;
}

const om_plugin *opmatch_plugin(void) {
  static const om_plugin plugin = {
      OM_PLUGIN_HEAD(4),
      .name = "cpu_ref",
      .summary = "CPU kernels for every op, with products on OpenBLAS",
      .open = open_backend,
      .close = close_backend,
      .list = list,
      .prepare = prepare,
      .release = release,
      .run = run,
      .pack = pack,
  };
  return &plugin;
}
