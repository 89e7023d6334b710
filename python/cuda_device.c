/* The device table of the CUDA plugins, for a Python backend with device=cuda. */
#include <opmatch/cuda.h>

__attribute__((visibility("default"))) om_status om_open_cuda_device(const om_option *options,
                                                                     size_t count,
                                                                     om_backend *backend,
                                                                     om_message *why);

om_status om_open_cuda_device(const om_option *options, size_t count, om_backend *backend,
                              om_message *why) {
  return om_cuda_open(options, count, backend, why);
}
