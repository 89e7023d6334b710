/* A plugin that leans on every table of revision 1: options, keys, a plan and a workspace. */
#include <opmatch/plugin.h>
#include <stdlib.h>

static om_status open_backend(const om_option *options, size_t count, om_backend *backend,
                              om_message *why) {
  (void)why;
  snprintf(backend->version, sizeof backend->version, "%s", count ? options[0].value : "");
  backend->state = "state";
  return OM_OK;
}

static om_status list(void *state, const om_problem *problem, om_listing *listing,
                      om_message *why) {
  if (!om_is_op(problem, "gemm") || problem->dtype != OM_F32 || problem->tensor_count != 3 ||
      om_tensor_named(problem, "c")->rank != 2 || om_real(problem, "beta") != 0)
    return om_say(why, OM_UNSUPPORTED, "only a plain gemm, says the %s", (char *)state);
  om_offer(listing, "loops", sizeof(double), "drops_nan", 0);
  return OM_OK;
}

static om_status prepare(void *state, const om_problem *problem, const char *algorithm, void **plan,
                         om_message *why) {
  (void)state;
  double *alpha = *plan = malloc(sizeof *alpha);
  if (!alpha)
    return om_say(why, OM_FAILED, "out of memory");
  *alpha = om_real(problem, "alpha");
  return om_say(why, OM_OK, "%s with tb=%d", algorithm, (int)om_integer(problem, "tb"));
}

static void release(void *state, void *plan) {
  (void)state;
  free(plan);
}

static om_status run(const om_call *call, om_message *why) {
  (void)why;
  const om_tensor *a = om_tensor_at(call->problem, 0), *b = om_tensor_at(call->problem, 1),
                  *c = om_tensor_at(call->problem, 2);
  const float *left = om_data(call, "a"), *right = om_data(call, "b");
  double *sum = call->workspace;
  for (int64_t i = 0, n = c->dims[1], k = a->dims[1]; i < om_element_count(c); i++) {
    *sum = 0;
    for (int64_t p = 0; p < k; p++)
      *sum += (double)left[om_element_offset(a, i / n * k + p)] *
              right[om_element_offset(b, p * n + i % n)];
    ((float *)call->data[2])[om_element_offset(c, i)] = (float)(*sum * *(double *)call->plan);
  }
  return OM_OK;
}

const om_plugin *opmatch_plugin(void) {
  static const om_plugin plugin = {OM_PLUGIN_HEAD(1), .name = "frozen",   .open = open_backend,
                                   .list = list,      .prepare = prepare, .release = release,
                                   .run = run};
  return &plugin;
}
