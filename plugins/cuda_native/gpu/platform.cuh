/* All that the kernels use beyond plain CUDA C++, for nvcc: shared memory, launching, and every
 * line of PTX. plugins/cuda_emulated has a header of the same name for the host. */
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <opmatch/cuda.h>

#define SHARED(type, name, count) __shared__ __align__(16) type name[count]

/* The bytes that the launch asked for. */
#define SHARED_DYNAMIC(name) extern __shared__ __align__(16) char name[]

template <class Arguments>
om_status launch_kernel(void (*kernel)(Arguments), const Arguments &arguments, unsigned blocks,
                        unsigned threads, size_t shared_bytes, void *stream, om_message *why) {
  /* Past 48 KiB, static arrays included, a kernel has to ask. */
  if (shared_bytes > 32 << 10)
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)shared_bytes);
  kernel<<<blocks, threads, shared_bytes, (cudaStream_t)stream>>>(arguments);
  return om_cuda_launched(why);
}

/* A word holds two half numbers, the first in its low bits. Packing rounds to nearest even. */
__device__ inline float f16_to_float(unsigned short bits) {
  return __half2float(__ushort_as_half(bits));
}

__device__ inline unsigned pack_f16(float first, float second) {
  __half2_raw both = __floats2half2_rn(first, second);
  return both.x | (unsigned)both.y << 16;
}

__device__ inline unsigned pack_bf16(float first, float second) {
  __nv_bfloat162_raw both = __floats2bfloat162_rn(first, second);
  return both.x | (unsigned)both.y << 16;
}

/* One instruction each, where __expf and __fdividef spend several more on subnormals. */
__device__ inline float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x));
  return x;
}

__device__ inline float fast_exp(float x) {
  return fast_exp2(x * (float)M_LOG2E);
}

__device__ inline float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x));
  return x;
}

__device__ inline unsigned shared_address(const void *pointer) {
  return (unsigned)__cvta_generic_to_shared(pointer);
}

/* Starts a copy of 4 or 16 bytes to shared memory, or writes zeros there if `real` is false.
 * Before sm_80 it is done at once. */
template <int BYTES> __device__ inline void copy_async(void *to, const void *from, bool real) {
#if __CUDA_ARCH__ >= 800
  if constexpr (BYTES == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(__cvta_generic_to_global(from)), "r"(real ? 16 : 0)
                 : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(to)),
                 "l"(__cvta_generic_to_global(from)), "r"(real ? 4 : 0)
                 : "memory");
#else
  if constexpr (BYTES == 16)
    *(uint4 *)to = real ? *(const uint4 *)from : uint4{};
  else
    *(unsigned *)to = real ? *(const unsigned *)from : 0;
#endif
}

/* Closes a group of this thread's copies. */
__device__ inline void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/* Waits for all of this thread's groups but the newest few. */
template <int NEWEST> __device__ inline void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(NEWEST) : "memory");
#endif
}

/* Four matrices of 8 rows of 16 bytes. Lane i gives row i % 8 of matrix i / 8. */
template <bool TRANSPOSED>
__device__ inline void load_matrices(unsigned (&to)[4], const void *row) {
  if constexpr (TRANSPOSED)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
}

__device__ inline unsigned round_to_tf32(unsigned bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
  return bits;
}

/* c += a * b on a warp's 16 x 8 tile, over 32 bytes of terms. OM_F32 stands for TF32. */
template <om_dtype TYPE>
__device__ inline void multiply_matrices(float (&c)[4], const unsigned (&a)[4], unsigned b0,
                                         unsigned b1) {
#define MMA(shape, type)                                                                           \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "                     \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                   \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                    \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (TYPE == OM_F16)
    MMA("m16n8k16", "f16");
  else if constexpr (TYPE == OM_BF16)
    MMA("m16n8k16", "bf16");
  else
    MMA("m16n8k8", "tf32");
#undef MMA
}
