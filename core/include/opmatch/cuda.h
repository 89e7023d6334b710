/* The device table for a plugin on a CUDA GPU: memory, copies, the clock and errors.
 *
 * A plugin with no state of its own sets `.open = om_cuda_open, .close = om_cuda_close`, launches
 * on `(cudaStream_t)call->stream`, and ends `run` with `return om_cuda_launched(why);`. It then
 * takes the option `gpu=N`. One with more state puts an om_cuda first in it, and calls
 * om_cuda_start and om_cuda_stop. Link the CUDA runtime, 12.5 or later. */
#ifndef OPMATCH_CUDA_H
#define OPMATCH_CUDA_H

#include <cuda_runtime_api.h>
#include <stdlib.h>
#include <sys/time.h>

#include "plugin.h"

/* The driver's cuCtxWaitEvent and cuCtxRecordEvent, which act on all of a context's streams. */
typedef int (*om_cuda_context_call)(void *context, cudaEvent_t event);

typedef struct om_cuda {
  int gpu;
  struct cudaDeviceProp properties;
  cudaStream_t stream;
  cudaEvent_t start, stop, idle;
  int held;     /* whether the stream is to wait for the host to finish queueing */
  int lapsed;   /* whether it last gave up waiting */
  void *filler; /* overwritten to empty the L2 cache */
  void *context;
  om_cuda_context_call all_wait, all_record; /* NULL with a driver from before CUDA 12.5 */
} om_cuda;

/* An error that outlives being read has broken the context, and only a new process mends that. */
static inline om_status om_cuda_check(cudaError_t error, const char *doing, om_message *why) {
  if (error == cudaSuccess)
    return OM_OK;
  cudaGetLastError();
  return om_say(why, cudaDeviceSynchronize() == cudaSuccess ? OM_FAILED : OM_FATAL,
                "%s gave %s: %s", doing, cudaGetErrorName(error), cudaGetErrorString(error));
}

static inline om_status om_cuda_launched(om_message *why) {
  return om_cuda_check(cudaGetLastError(), "a kernel's launch", why);
}

static inline om_status om_cuda_finish(cudaError_t error, const char *doing, om_message *why) {
  return om_cuda_check(error == cudaSuccess ? cudaDeviceSynchronize() : error, doing, why);
}

static inline om_status om_cuda_allocate(void *state, size_t bytes, void **memory,
                                         om_message *why) {
  (void)state;
  cudaError_t error = cudaMalloc(memory, bytes);
  if (error != cudaErrorMemoryAllocation)
    return om_cuda_check(error, "cudaMalloc", why);
  cudaGetLastError();
  return om_say(why, OM_UNSUPPORTED, "the GPU has no room for %zu bytes", bytes);
}

static inline void om_cuda_free(void *state, void *memory) {
  (void)state;
  cudaFree(memory);
}

static inline om_status om_cuda_upload(void *state, void *to, const void *from, size_t bytes,
                                       om_message *why) {
  (void)state;
  return om_cuda_finish(cudaMemcpy(to, from, bytes, cudaMemcpyHostToDevice), "an upload", why);
}

static inline om_status om_cuda_download(void *state, void *to, const void *from, size_t bytes,
                                         om_message *why) {
  (void)state;
  return om_cuda_finish(cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToHost), "a download", why);
}

static inline om_status om_cuda_fill(void *state, void *to, int byte, size_t bytes,
                                     om_message *why) {
  (void)state;
  return om_cuda_finish(cudaMemset(to, byte, bytes), "cudaMemset", why);
}

static inline om_status om_cuda_synchronize(void *state, om_message *why) {
  (void)state;
  return om_cuda_finish(cudaSuccess, "the GPU's work", why);
}

static inline om_status om_cuda_evict(void *state, om_message *why) {
  om_cuda *cuda = (om_cuda *)state;
  size_t bytes = 2 * (size_t)cuda->properties.l2CacheSize;
  om_status status = cuda->filler ? OM_OK : om_cuda_allocate(state, bytes, &cuda->filler, why);
  return status == OM_OK ? om_cuda_fill(state, cuda->filler, 0, bytes, why) : status;
}

/* Holds the stream up, so that the timed kernels run back to back however slowly they are launched.
 * It gives up after a while, since the host may itself be waiting: in a `run` that synchronises,
 * for a kernel to be loaded, or for room in the launch queue. */
static inline void CUDART_CB om_cuda_hold(void *state) {
  om_cuda *cuda = (om_cuda *)state;
  struct timeval start, now;
  gettimeofday(&start, NULL);
  do {
    gettimeofday(&now, NULL);
    cuda->lapsed = __atomic_load_n(&cuda->held, __ATOMIC_ACQUIRE);
  } while (cuda->lapsed &&
           labs((now.tv_sec - start.tv_sec) * 1000000 + now.tv_usec - start.tv_usec) < 50000);
}

/* The driver's errors have the same numbers as the runtime's. */
static inline cudaError_t om_cuda_on_all_streams(const om_cuda *cuda, om_cuda_context_call call,
                                                 cudaEvent_t event) {
  return call ? (cudaError_t)call(cuda->context, event) : cudaSuccess;
}

static inline om_status om_cuda_start_timer(void *state, void *stream, om_message *why) {
  om_cuda *cuda = (om_cuda *)state;
  __atomic_store_n(&cuda->held, 1, __ATOMIC_RELEASE);
  cudaError_t error = cudaLaunchHostFunc((cudaStream_t)stream, om_cuda_hold, cuda);
  if (error == cudaSuccess)
    error = cudaEventRecord(cuda->start, (cudaStream_t)stream);
  if (error == cudaSuccess)
    error = om_cuda_on_all_streams(cuda, cuda->all_wait, cuda->start);
  return om_cuda_check(error, "starting the timer", why);
}

/* The clock stops when every stream is idle, so that work which was sent to another one counts. */
static inline om_status om_cuda_stop_timer(void *state, void *stream, double *nanoseconds,
                                           om_message *why) {
  om_cuda *cuda = (om_cuda *)state;
  cudaError_t error = om_cuda_on_all_streams(cuda, cuda->all_record, cuda->idle);
  if (error == cudaSuccess)
    error = cudaStreamWaitEvent((cudaStream_t)stream, cuda->idle, 0);
  if (error == cudaSuccess)
    error = cudaEventRecord(cuda->stop, (cudaStream_t)stream);
  __atomic_store_n(&cuda->held, 0, __ATOMIC_RELEASE);
  if (error == cudaSuccess)
    error = cudaDeviceSynchronize();
  float milliseconds = 0;
  if (error == cudaSuccess)
    error = cudaEventElapsedTime(&milliseconds, cuda->start, cuda->stop);
  *nanoseconds = 1e6 * milliseconds;
  if (error == cudaSuccess && cuda->lapsed)
    return om_say(why, OM_OK, "it waits for the GPU, so some of the host's time is on the clock");
  return om_cuda_check(error, "the GPU's work", why);
}

static inline om_status om_cuda_choose_gpu(om_cuda *cuda, const char *gpu, om_message *why) {
  size_t digits = gpu ? strspn(gpu, "0123456789") : 0;
  if (gpu && (digits == 0 || digits > 4 || gpu[digits]))
    return om_say(why, OM_FAILED, "gpu=%s: expected a GPU's number, counting from 0", gpu);
  cuda->gpu = gpu ? (int)strtol(gpu, NULL, 10) : 0;
  int driver = 0, count = 0;
  cudaDriverGetVersion(&driver);
  cudaError_t error = cudaGetDeviceCount(&count);
  if (driver == 0 || error == cudaErrorStubLibrary)
    return om_say(why, OM_UNSUPPORTED, "this machine has no NVIDIA driver");
  if (error == cudaErrorInsufficientDriver)
    return om_say(why, OM_UNSUPPORTED, "it was built for CUDA %d, and the driver has only %d.%d",
                  CUDART_VERSION / 1000, driver / 1000, driver % 1000 / 10);
  if (error != cudaSuccess)
    return om_say(why, OM_UNSUPPORTED, "CUDA finds no GPU: %s", cudaGetErrorString(error));
  if (cuda->gpu >= count)
    return om_say(why, OM_FAILED, "gpu=%d: the last GPU that CUDA sees is %d", cuda->gpu,
                  count - 1);
  return om_cuda_check(cudaSetDevice(cuda->gpu), "cudaSetDevice", why);
}

static inline void om_cuda_find_context_calls(om_cuda *cuda) {
  static const char *const names[] = {"cuCtxGetCurrent", "cuCtxWaitEvent", "cuCtxRecordEvent"};
  void *found[3] = {NULL, NULL, NULL};
  for (int i = 0; i < 3; i++)
    cudaGetDriverEntryPointByVersion(names[i], &found[i], 12050, cudaEnableDefault, NULL);
  cudaGetLastError();
  int (*get_context)(void **);
  memcpy(&get_context, &found[0], sizeof get_context);
  if (found[0] && found[1] && found[2] && get_context(&cuda->context) == 0) {
    memcpy(&cuda->all_wait, &found[1], sizeof cuda->all_wait);
    memcpy(&cuda->all_record, &found[2], sizeof cuda->all_record);
  }
}

static inline void om_cuda_describe(const om_cuda *cuda, om_backend *backend) {
  const struct cudaDeviceProp *gpu = &cuda->properties;
  const char *tf32 = getenv("NVIDIA_TF32_OVERRIDE");
  int driver = 0;
  cudaDriverGetVersion(&driver);
  snprintf(backend->version, sizeof backend->version, "CUDA %d.%d", CUDART_VERSION / 1000,
           CUDART_VERSION % 1000 / 10);
  snprintf(backend->hardware, sizeof backend->hardware,
           "GPU, %.100s, sm_%d%d, %d SMs; driver for CUDA %d.%d, NVIDIA_TF32_OVERRIDE%s%.8s",
           gpu->name, gpu->major, gpu->minor, gpu->multiProcessorCount, driver / 1000,
           driver % 1000 / 10, tf32 ? "=" : " unset", tf32 ? tf32 : "");
}

/* Takes a zeroed om_cuda, and the value of `gpu=` or NULL. Fills in all of `backend`. */
static inline om_status om_cuda_start(om_cuda *cuda, const char *gpu, om_backend *backend,
                                      om_message *why) {
  static const om_device table = {sizeof(om_device),   om_cuda_allocate, om_cuda_free,
                                  om_cuda_upload,      om_cuda_download, om_cuda_fill,
                                  om_cuda_synchronize, om_cuda_evict,    om_cuda_start_timer,
                                  om_cuda_stop_timer};
  om_status status = om_cuda_choose_gpu(cuda, gpu, why);
  if (status != OM_OK)
    return status;
  cudaError_t error = cudaGetDeviceProperties(&cuda->properties, cuda->gpu);
  /* A blocking stream keeps its order with the default one, where a forgetful launch goes. */
  if (error == cudaSuccess)
    error = cudaStreamCreate(&cuda->stream);
  if (error == cudaSuccess)
    error = cudaEventCreate(&cuda->start);
  if (error == cudaSuccess)
    error = cudaEventCreate(&cuda->stop);
  if (error == cudaSuccess)
    error = cudaEventCreateWithFlags(&cuda->idle, cudaEventDisableTiming);
  if (error != cudaSuccess)
    return om_cuda_check(error, "setting up the GPU", why);
  om_cuda_find_context_calls(cuda);
  om_cuda_describe(cuda, backend);
  backend->state = cuda;
  backend->device = &table;
  backend->stream = cuda->stream;
  return OM_OK;
}

/* Follows a successful om_cuda_start. */
static inline void om_cuda_stop(om_cuda *cuda) {
  cudaFree(cuda->filler);
  cudaEventDestroy(cuda->idle);
  cudaEventDestroy(cuda->stop);
  cudaEventDestroy(cuda->start);
  cudaStreamDestroy(cuda->stream);
}

static inline om_status om_cuda_open(const om_option *options, size_t count, om_backend *backend,
                                     om_message *why) {
  for (size_t i = 0; i < count; i++)
    if (strcmp(options[i].key, "gpu") != 0)
      return om_say(why, OM_FAILED, "it has no option '%s', only gpu", options[i].key);
  om_cuda *cuda = (om_cuda *)calloc(1, sizeof *cuda);
  om_status status = cuda ? om_cuda_start(cuda, count ? options[0].value : NULL, backend, why)
                          : om_say(why, OM_FAILED, "out of memory");
  if (status != OM_OK)
    free(cuda);
  return status;
}

static inline void om_cuda_close(void *state) {
  om_cuda_stop((om_cuda *)state);
  free(state);
}

#endif
