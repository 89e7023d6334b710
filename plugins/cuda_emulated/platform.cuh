/* What cuda_native's kernels see of CUDA when they are compiled for the host. It stands in for
 * plugins/cuda_native/gpu/platform.cuh, and for the language's own words and intrinsics. */
#pragma once

#include <math.h>
#include <stdlib.h>

#include "plugins/cuda_emulated/block.h"
#include "plugins/cuda_emulated/fragments.h"
#include "plugins/cuda_emulated/memory.h"

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses)
#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __launch_bounds__(...)

#define SHARED(type, name, count)                                                                  \
  static const char name##_label[] = #name;                                                        \
  type *const name = (type *)emulator::shared_array(name##_label, sizeof(type) * (count))

#define SHARED_DYNAMIC(name) char *const name = emulator::dynamic_shared()

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

struct alignas(8) float2 {
  float x, y;
};

struct alignas(16) float4 {
  float x, y, z, w;
};

/* They change only while a thread is not running, so to a kernel they are constants. */
extern const emulator::Index threadIdx asm("emulated_thread"), blockIdx asm("emulated_block"),
    blockDim asm("emulated_threads"), gridDim asm("emulated_blocks");

template <class Arguments>
om_status launch_kernel(void (*kernel)(Arguments), const Arguments &arguments, unsigned blocks,
                        unsigned threads, size_t shared_bytes, void *, om_message *why) {
  struct Launch {
    void (*kernel)(Arguments);
    const Arguments &arguments;

    __attribute__((no_sanitize("thread"))) static void enter(const void *launch) {
      ((const Launch *)launch)->kernel(((const Launch *)launch)->arguments);
    }
  } launch = {kernel, arguments};
  return emulator::run_grid({Launch::enter, &launch, blocks, threads, shared_bytes}, why);
}

inline void __syncthreads(emulator::Place place = {}) {
  emulator::meet_block(place);
}

inline void __syncwarp(emulator::Place place = {}) {
  emulator::meet_warp(place, emulator::order_warp, nullptr);
}

inline unsigned __shfl_xor_sync(unsigned, unsigned value, int distance,
                                emulator::Place place = {}) {
  emulator::Shuffle shuffle = {value, distance};
  emulator::meet_warp(place, emulator::shuffle, &shuffle);
  return shuffle.value;
}

/* Threads take turns, so nothing can come between. */
template <class Number>
__attribute__((no_sanitize("thread"))) void atomicAdd(Number *to, Number value) {
  *to += value;
}

__attribute__((no_sanitize("thread"))) inline void atomicMax(unsigned long long *to,
                                                             unsigned long long value) {
  *to = value > *to ? value : *to;
}

inline unsigned __float_as_uint(float value) {
  return __builtin_bit_cast(unsigned, value);
}

inline float __uint_as_float(unsigned bits) {
  return __builtin_bit_cast(float, bits);
}

inline uint64_t __umul64hi(uint64_t a, uint64_t b) {
  return (uint64_t)((__uint128_t)a * b >> 64);
}

inline int __ffs(int value) {
  return __builtin_ffs(value);
}

/* It takes the same steps as the GPU's, and so rounds as often. glibc has the name. */
#define __logf(x) (log2f(x) * (float)M_LN2)
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)

/* The GPU's fast functions flush subnormals, and may be an ulp or two off. These are one ulp off.
 */
inline float approximate(float exact) {
  bool is_round = (__float_as_uint(exact) & 0x7fffff) == 0;
  return fabsf(exact) < 0x1p-126F   ? 0
         : is_round || isnan(exact) ? exact
                                    : __uint_as_float(__float_as_uint(exact) ^ 1);
}

inline float fast_exp2(float x) {
  return approximate(exp2f(x));
}

inline float fast_exp(float x) {
  return fast_exp2(x * (float)M_LOG2E);
}

inline float fast_reciprocal(float x) {
  return approximate(1 / x);
}

inline float rsqrtf(float x) {
  return approximate((float)(1 / sqrt((double)x)));
}

using emulator::f16_to_float;

inline unsigned pack_f16(float first, float second) {
  return emulator::round_to_half(OM_F16, first) | emulator::round_to_half(OM_F16, second) << 16;
}

inline unsigned pack_bf16(float first, float second) {
  return emulator::round_to_half(OM_BF16, first) | emulator::round_to_half(OM_BF16, second) << 16;
}

template <int BYTES> void copy_async(void *to, const void *from, bool real) {
  emulator::start_copy(to, from, BYTES, real);
}

using emulator::commit_copies;

template <int NEWEST> void await_copies() {
  emulator::finish_copies(NEWEST);
}

template <bool TRANSPOSED>
void load_matrices(unsigned (&to)[4], const void *row, emulator::Place place = {}) {
  emulator::touch(row, 16, emulator::Access::READ);
  emulator::MatrixLoad load = {row, TRANSPOSED};
  emulator::meet_warp(place, emulator::load_matrices, &load);
  memcpy(to, load.registers, sizeof to);
}

/* To nearest, with ties away from zero. */
inline unsigned round_to_tf32(unsigned bits) {
  return isfinite(__uint_as_float(bits)) ? (bits + 0x1000) & ~0x1fffU : bits;
}

template <om_dtype TYPE>
__attribute__((no_sanitize("thread"))) void multiply_matrices(float (&c)[4], const unsigned (&a)[4],
                                                              unsigned b0, unsigned b1,
                                                              emulator::Place place = {}) {
  emulator::MatrixProduct product = {TYPE, c, a, {b0, b1}};
  emulator::meet_warp(place, emulator::multiply_matrices, &product);
}
