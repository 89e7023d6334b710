/* A vector of the widest kind that this file is being compiled for. */
#pragma once

#include <immintrin.h>
#include <math.h>
#include <opmatch/elements.h>
#include <sleef.h>
#include <stdbool.h>

#define INLINED static inline __attribute__((always_inline))

#if defined(__AVX512F__)
#define LANES 16
#define LOOPS loops_avx512
#define NAME "AVX-512"
#define SLEEF(name, ulps) Sleef_##name##f16_u##ulps##avx512f
#define FIRST_HALVES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define SECOND_HALVES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif defined(__AVX2__)
#define LANES 8
#define LOOPS loops_avx2
#define NAME "AVX2"
#define SLEEF(name, ulps) Sleef_##name##f8_u##ulps##avx2
#define FIRST_HALVES 0, 8, 1, 9, 2, 10, 3, 11
#define SECOND_HALVES 4, 12, 5, 13, 6, 14, 7, 15
#else
#define LANES 4
#define LOOPS loops_sse2
#define NAME "SSE2"
#define SLEEF(name, ulps) Sleef_##name##f4_u##ulps
#define FIRST_HALVES 0, 4, 1, 5
#define SECOND_HALVES 2, 6, 3, 7
#endif

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef float stored_floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));
typedef uint16_t halves __attribute__((vector_size(2 * LANES), aligned(2), may_alias));

INLINED floats all_of(float value) {
  return value - (floats){0};
}

/* `test` is the result of a comparison. */
#define EITHER(test, a, b) ((floats)(((words)(test) & (words)(a)) | (~(words)(test) & (words)(b))))

INLINED floats from_f16(halves bits) {
#if LANES == 16
  return _mm512_cvtph_ps((__m256i)bits);
#elif LANES == 8
  return _mm256_cvtph_ps((__m128i)bits);
#else
  floats all;
  for (int lane = 0; lane < LANES; lane++)
    all[lane] = (float)om_half_to_double(om_format_of(OM_F16), bits[lane]);
  return all;
#endif
}

INLINED halves to_f16(floats all) {
#if LANES == 16
  return (halves)_mm512_cvtps_ph(all, _MM_FROUND_TO_NEAREST_INT);
#elif LANES == 8
  return (halves)_mm256_cvtps_ph(all, _MM_FROUND_TO_NEAREST_INT);
#else
  halves bits;
  for (int lane = 0; lane < LANES; lane++)
    bits[lane] = om_half_from_double(om_format_of(OM_F16), all[lane]);
  return bits;
#endif
}

INLINED floats from_bf16(halves bits) {
#if LANES == 16
  return (floats)((words)_mm512_cvtepu16_epi32((__m256i)bits) << 16);
#elif LANES == 8
  return (floats)((words)_mm256_cvtepu16_epi32((__m128i)bits) << 16);
#else
  return (floats)(__builtin_convertvector(bits, words) << 16);
#endif
}

/* The processor's own instruction would flush subnormals to zero. */
INLINED halves to_bf16(floats all) {
  words bits = (words)all, rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#if LANES == 16
  __mmask16 nans = _mm512_cmp_ps_mask(all, all, _CMP_UNORD_Q);
  return (halves)_mm512_cvtepi32_epi16(_mm512_mask_set1_epi32((__m512i)rounded, nans, 0x7fc0));
#else
  return __builtin_convertvector((words)EITHER(all <= INFINITY, rounded, (words){0} + 0x7fc0),
                                 halves);
#endif
}

/* Where either is NaN, it gives the second. */
INLINED floats larger_of(floats a, floats b) {
#if LANES == 16
  return _mm512_max_ps(a, b);
#elif LANES == 8
  return _mm256_max_ps(a, b);
#else
  return _mm_max_ps(a, b);
#endif
}

/* For f32, f16 and bf16. */
INLINED floats load_vector(int32_t dtype, const void *data, int64_t at) {
  if (dtype == OM_F32)
    return *(const stored_floats *)((const float *)data + at);
  halves bits = *(const halves *)((const uint16_t *)data + at);
  return dtype == OM_F16 ? from_f16(bits) : from_bf16(bits);
}

INLINED void store_vector(int32_t dtype, void *data, int64_t at, floats all) {
  if (dtype == OM_F32)
    *(stored_floats *)((float *)data + at) = all;
  else
    *(halves *)((uint16_t *)data + at) = dtype == OM_F16 ? to_f16(all) : to_bf16(all);
}

/* These two are for the fewer than LANES floats at the end of a run. */
INLINED floats load_some(const float *from, int64_t count, float others) {
#if LANES == 16
  return _mm512_mask_loadu_ps(all_of(others), (__mmask16)((1 << count) - 1), from);
#else
  floats all = all_of(others);
  for (int64_t lane = 0; lane < count; lane++)
    all[lane] = from[lane];
  return all;
#endif
}

INLINED void store_some(float *to, int64_t count, floats all) {
#if LANES == 16
  _mm512_mask_storeu_ps(to, (__mmask16)((1 << count) - 1), all);
#else
  for (int64_t lane = 0; lane < count; lane++)
    to[lane] = all[lane];
#endif
}

INLINED void transpose(floats rows[LANES]) {
#pragma GCC unroll 4
  for (int round = 1; round < LANES; round *= 2) {
    floats mixed[LANES];
#pragma GCC unroll 8
    for (int i = 0; i < LANES / 2; i++) {
      mixed[2 * i] = __builtin_shufflevector(rows[i], rows[i + LANES / 2], FIRST_HALVES);
      mixed[2 * i + 1] = __builtin_shufflevector(rows[i], rows[i + LANES / 2], SECOND_HALVES);
    }
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++)
      rows[i] = mixed[i];
  }
}

/* These two have each lane of one half twice. Joining them often enough joins all lanes. */
INLINED floats first_halves(floats all) {
  return __builtin_shufflevector(all, all, FIRST_HALVES);
}

INLINED floats second_halves(floats all) {
  return __builtin_shufflevector(all, all, SECOND_HALVES);
}

INLINED float sum_of_lanes(floats all) {
  for (int joined = 1; joined < LANES; joined *= 2)
    all = first_halves(all) + second_halves(all);
  return all[0];
}

INLINED int64_t smaller(int64_t a, int64_t b) {
  return a < b ? a : b;
}
