/* A stand-in for the CUDA runtime, with two GPUs. Their memory is the host's, their kernels run as
 * they are launched, and their clock counts only what it is told. */
#pragma once

#include <cuda_runtime_api.h>

/* What the device waits for each launch, unless a host function is holding the stream. */
#define PRETEND_LAUNCH_NS 50000

/* Accounts for a kernel that takes this long with warm caches, and twice that after a flush. */
void pretend_kernel(cudaStream_t stream, double nanoseconds);

/* The next cudaGetLastError reports this. An illegal address is then reported for good. */
void pretend_error(cudaError_t error);
