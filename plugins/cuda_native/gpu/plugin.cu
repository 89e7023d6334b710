/* cuda_native: the project's own kernels, on a GPU. */
#include "plugins/cuda_native/catalogue.cuh"

static Gpu gpu_of(const void *state) {
  const cudaDeviceProp &gpu = ((const om_cuda *)state)->properties;
  return {10 * gpu.major + gpu.minor, gpu.multiProcessorCount, gpu.sharedMemPerBlockOptin};
}

static om_status open_backend(const om_option *options, size_t count, om_backend *backend,
                              om_message *why) {
  om_status status = om_cuda_open(options, count, backend, why);
  if (status != OM_OK || gpu_of(backend->state).architecture >= 75)
    return status;
  om_cuda_close(backend->state);
  return om_say(why, OM_UNSUPPORTED, "it needs a GPU of compute capability 7.5 or later");
}

static om_status list(void *state, const om_problem *problem, om_listing *listing,
                      om_message *why) {
  return list_algorithms(gpu_of(state), problem, listing, why);
}

static om_status run(const om_call *call, om_message *why) {
  return run_algorithm(gpu_of(call->state), call, why);
}

const om_plugin *opmatch_plugin(void) {
  static const om_plugin plugin = {OM_PLUGIN_HEAD(3),
                                   .name = "cuda_native",
                                   .summary = "opmatch's own CUDA kernels",
                                   .open = open_backend,
                                   .close = om_cuda_close,
                                   .list = list,
                                   .run = run};
  return &plugin;
}
