#include "tests/cuda/runtime.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GPUS = 2, L2_BYTES = 1 << 16, MOST_BYTES = 1 << 28, MOST_STREAMS = 4 };

/* Each holds a time: when the stream's work ends, or when the event happens. */
struct CUstream_st {
  double ns;
};
struct CUevent_st {
  double ns;
};

static struct CUstream_st streams[MOST_STREAMS];
static int stream_count;
static cudaError_t last_error, broken;
static bool flushed;

static struct {
  pthread_t thread;
  cudaHostFn_t function;
  void *data;
  atomic_bool running;
} host;

void pretend_kernel(cudaStream_t stream, double nanoseconds) {
  stream->ns += (host.running ? 0 : PRETEND_LAUNCH_NS) + (flushed ? 2 : 1) * nanoseconds;
  flushed = false;
}

void pretend_error(cudaError_t error) {
  last_error = error;
  broken = error == cudaErrorIllegalAddress ? error : broken;
}

cudaError_t cudaGetLastError(void) {
  cudaError_t error = last_error;
  last_error = broken;
  return error;
}

const char *cudaGetErrorName(cudaError_t error) {
  return error == cudaErrorIllegalAddress ? "cudaErrorIllegalAddress" : "cudaErrorOther";
}

const char *cudaGetErrorString(cudaError_t error) {
  (void)error;
  return "a pretended error";
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
  *driverVersion = 13010;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
  *count = GPUS;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  return device < GPUS ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device) {
  *prop = (struct cudaDeviceProp){.major = 9, .multiProcessorCount = 4, .l2CacheSize = L2_BYTES};
  snprintf(prop->name, sizeof prop->name, "Pretend %c", 'A' + device);
  return cudaSuccess;
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
  return size > MOST_BYTES || posix_memalign(devPtr, 256, size) ? cudaErrorMemoryAllocation
                                                                : broken;
}

cudaError_t cudaFree(void *devPtr) {
  free(devPtr);
  return broken;
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind) {
  (void)kind;
  memcpy(dst, src, count);
  return broken;
}

cudaError_t cudaMemset(void *devPtr, int value, size_t count) {
  memset(devPtr, value, count);
  flushed = count == 2 * L2_BYTES;
  return broken;
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
  (void)stream;
  return cudaMemset(devPtr, value, count);
}

cudaError_t cudaMemset2DAsync(void *devPtr, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
  for (size_t row = 0; row < height; row++)
    cudaMemsetAsync((char *)devPtr + row * pitch, value, width, stream);
  return broken;
}

static void *run_host_function(void *unused) {
  host.function(host.data);
  host.running = false;
  return unused;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void *userData) {
  (void)stream;
  cudaDeviceSynchronize();
  host.function = fn;
  host.data = userData;
  host.running = true;
  pthread_create(&host.thread, NULL, run_host_function, NULL);
  return broken;
}

cudaError_t cudaDeviceSynchronize(void) {
  if (host.function)
    pthread_join(host.thread, NULL);
  host.function = NULL;
  return broken;
}

cudaError_t cudaStreamCreate(cudaStream_t *pStream) {
  *pStream = &streams[stream_count++ % MOST_STREAMS];
  return broken;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  (void)stream;
  return broken;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned int flags) {
  (void)flags;
  stream->ns = event->ns > stream->ns ? event->ns : stream->ns;
  return broken;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned int flags) {
  (void)flags;
  *event = calloc(1, sizeof **event);
  return broken;
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
  return cudaEventCreateWithFlags(event, 0);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  free(event);
  return broken;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  event->ns = stream->ns;
  return broken;
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
  *ms = (float)((end->ns - start->ns) / 1e6);
  return broken;
}

static int get_context(void **context) {
  *context = streams;
  return 0;
}

static int all_wait(void *context, cudaEvent_t event) {
  for (int i = 0; i < MOST_STREAMS; i++)
    cudaStreamWaitEvent((cudaStream_t)context + i, event, 0);
  return 0;
}

static int all_record(void *context, cudaEvent_t event) {
  for (cudaStream_t s = context; s < streams + MOST_STREAMS; s++)
    event->ns = s->ns > event->ns ? s->ns : event->ns;
  return 0;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **funcPtr,
                                             unsigned int cudaVersion, unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *driverStatus) {
  (void)cudaVersion, (void)flags, (void)driverStatus;
  *funcPtr = getenv("PRETEND_OLD_DRIVER")              ? NULL
             : strcmp(symbol, "cuCtxGetCurrent") == 0  ? (void *)get_context
             : strcmp(symbol, "cuCtxWaitEvent") == 0   ? (void *)all_wait
             : strcmp(symbol, "cuCtxRecordEvent") == 0 ? (void *)all_record
                                                       : NULL;
  return cudaSuccess;
}
