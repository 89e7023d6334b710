/* The examiner on a GPU. It has a CUDA runtime of its own, which shares the backend's context. */
#include <dlfcn.h>
#include <platform.cuh>

#include "core/examiner/kernels.cuh"

extern "C" __attribute__((visibility("default"))) om_status
opmatch_examine(const om_errand *errand, const om_errand_places *places, om_message *why) {
  cudaPointerAttributes memory;
  int present;
  if (!dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD))
    return om_say(why, OM_UNSUPPORTED, "the backend does not use CUDA");
  if (cudaPointerGetAttributes(&memory, places->tensor) != cudaSuccess ||
      memory.type != cudaMemoryTypeDevice || cudaGetDevice(&present) != cudaSuccess) {
    cudaGetLastError();
    return om_say(why, OM_UNSUPPORTED, "the memory is not a GPU's");
  }
  /* The thread's context is the backend's too, so it is left as it was found. */
  if (memory.device != present)
    cudaSetDevice(memory.device);
  om_status status = launch_errand(*errand, *places, why);
  if (status == OM_OK)
    status = om_cuda_finish(cudaSuccess, "the examiner's work", why);
  if (memory.device != present)
    cudaSetDevice(present);
  return status;
}
