/* cpu_ref: f32 algorithms on OpenBLAS, and the core's f64 reference as a last resort. */
#include <cblas.h>
#include <opmatch/graph.h>
#include <stdlib.h>

#include "plugins/common/team.h"
#include "plugins/cpu_ref/algorithm.h"
#include "plugins/cpu_ref/widen.h"

static const algorithm *const algorithms[] = {&f32_gemm, &f32_conv, &attention_forward,
                                              &attention_backward, &on_loops, &rounded_reference};

typedef struct {
  const algorithm *algorithm;
  offer offer;
  bool widens;
  char name[64];
  om_problem *wide; /* owned, once a plan that widens is prepared */
} plan;

enum { MOST_PLANS = 16 };

static int plans_for(const void *state, const om_problem *problem, plan plans[static MOST_PLANS]) {
  bool all_f32 = true, widens = is_worth_widening(problem);
  for (uint32_t i = 0; i < problem->tensor_count; i++)
    all_f32 &= om_tensor_at(problem, i)->dtype == OM_F32;
  int count = 0;
  for (size_t i = 0; i < sizeof algorithms / sizeof algorithms[0]; i++) {
    const algorithm *a = algorithms[i];
    bool needs_f32 = !a->any_type;
    if (strncmp(problem->op, a->ops, strlen(a->ops)) != 0 ||
        (om_graph_of(problem) && *a->ops) || (needs_f32 && !all_f32 && !widens))
      continue;
    for (int variant = 0; variant < a->variants && count < MOST_PLANS; variant++) {
      plan *p = &plans[count];
      *p = (plan){a, {.variant = variant, .threads = *(const int *)state}, needs_f32 && widens};
      if (!a->suits(problem, &p->offer))
        continue;
      snprintf(p->name, sizeof p->name, "%s%s", p->offer.name, p->widens ? "+f32" : "");
      p->offer.workspace += p->widens ? widening_workspace(problem) : 0;
      count++;
    }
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
    om_offer(listing, plans[i].name, plans[i].offer.workspace, plans[i].offer.declares,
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
    plans[i].wide = chosen && plans[i].widens ? widened(problem) : NULL;
    if (!chosen || (plans[i].widens && !plans[i].wide)) {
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

const om_plugin *opmatch_plugin(void) {
  static const om_plugin plugin = {
      OM_PLUGIN_HEAD(3),
      .name = "cpu_ref",
      .summary = "f32 kernels on OpenBLAS, and a slow last resort for every op",
      .open = open_backend,
      .close = close_backend,
      .list = list,
      .prepare = prepare,
      .release = release,
      .run = run,
  };
  return &plugin;
}
