/* A plugin on the shipped CUDA header. Each algorithm is an f32 copy with a habit of its own.
 */
#include <opmatch/cuda.h>

#include "tests/cuda/runtime.h"

enum { KERNEL_NS = 20000 };

static om_status list(void *state, const om_problem *problem, om_listing *listing,
                      om_message *why) {
  static const char *const names[] = {"faults", "misconfigured", "right",
                                      "strays", "synchronises",  "overruns"};
  (void)state;
  for (uint32_t i = 0; i < problem->tensor_count; i++)
    if (!om_is_op(problem, "copy") || om_tensor_at(problem, i)->dtype != OM_F32)
      return om_say(why, OM_UNSUPPORTED, "it only copies f32");
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    om_offer(listing, names[i], 0, NULL, 0);
  om_offer(listing, "greedy", 1U << 30, NULL, 0);
  return OM_OK;
}

static int is(const om_call *call, const char *algorithm) {
  return strcmp(call->algorithm, algorithm) == 0;
}

static om_status run(const om_call *call, om_message *why) {
  static cudaStream_t its_own;
  if (!its_own)
    cudaStreamCreate(&its_own);
  const om_tensor *x = om_tensor_at(call->problem, 0), *y = om_tensor_at(call->problem, 1);
  const float *from = call->data[0];
  float *to = call->data[1];
  for (int64_t i = 0; i < om_element_count(y); i++)
    to[om_element_offset(y, i)] = from[om_element_offset(x, i)];
  if (is(call, "overruns"))
    to[om_element_count(y)] = 0;
  pretend_kernel(is(call, "strays") ? its_own : call->stream, KERNEL_NS);
  if (is(call, "synchronises"))
    cudaDeviceSynchronize();
  if (is(call, "faults") || is(call, "misconfigured"))
    pretend_error(is(call, "faults") ? cudaErrorIllegalAddress : cudaErrorInvalidConfiguration);
  return om_cuda_launched(why);
}

const om_plugin *opmatch_plugin(void) {
  static const om_plugin plugin = {OM_PLUGIN_HEAD(1),      .name = "copier", .open = om_cuda_open,
                                   .close = om_cuda_close, .list = list,     .run = run};
  return &plugin;
}
