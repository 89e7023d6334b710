/* What the products in registers share: moving and transposing vectors of eight floats, and the
 * innermost loop. Nothing marked AVX2 may be called unless has_avx2(). */
#pragma once

#include <immintrin.h>

#include "plugins/cpu_ref/algorithm.h"

#define AVX2 __attribute__((target("avx2,fma")))
#define AVX2_INLINE AVX2 __attribute__((always_inline)) static inline
#define UNROLLED _Pragma("GCC unroll 8")

static inline bool has_avx2(void) {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

/* Twelve sums, two vectors and a broadcast nearly fill the sixteen registers. */
enum { EIGHT = 8, TILE_ROWS = 6, TILE_COLUMNS = 16 };

/* Selects the first `count` lanes, which may be any number. */
AVX2_INLINE __m256i first_lanes(int64_t count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)smaller(count, EIGHT)),
                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

AVX2_INLINE void transpose_eight(__m256 v[EIGHT]) {
  __m256 pairs[EIGHT], fours[EIGHT];
  UNROLLED for (int i = 0; i < EIGHT; i += 2) {
    pairs[i] = _mm256_unpacklo_ps(v[i], v[i + 1]);
    pairs[i + 1] = _mm256_unpackhi_ps(v[i], v[i + 1]);
  }
  UNROLLED for (int i = 0; i < EIGHT; i += 2) {
    int from = i / 4 * 4 + i % 4 / 2;
    fours[i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
    fours[i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xee);
  }
  UNROLLED for (int i = 0; i < 4; i++) {
    v[i] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x20);
    v[i + 4] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x31);
  }
}

/* Term k of a tile's row r is a[r][k * a_step], and that of its columns starts at b[k * b_step]. */
typedef struct {
  const float *a[TILE_ROWS], *b;
  int64_t a_step, b_step, depth;
} tile_factors;

/* `rows` must be a constant, so that the sums stay in registers. */
AVX2_INLINE void multiply_tile(const tile_factors *f, int rows, __m256 sums[TILE_ROWS][2]) {
  UNROLLED for (int r = 0; r < rows; r++) sums[r][0] = sums[r][1] = _mm256_setzero_ps();
  const float *b = f->b;
  int64_t a_step = f->a_step, b_step = f->b_step;
#pragma GCC unroll 2
  for (int64_t left = f->depth, at = 0; left > 0; left--, at += a_step, b += b_step) {
    __m256 low = _mm256_loadu_ps(b), high = _mm256_loadu_ps(b + EIGHT);
    UNROLLED for (int r = 0; r < rows; r++) {
      __m256 a = _mm256_set1_ps(f->a[r][at]);
      sums[r][0] = _mm256_fmadd_ps(a, low, sums[r][0]);
      sums[r][1] = _mm256_fmadd_ps(a, high, sums[r][1]);
    }
  }
}

/* Calls function(..., rows) with `rows`, from 1 to TILE_ROWS, as a constant. */
#define WITH_CONSTANT_ROWS(rows, function, ...)                                                    \
  ((rows) == 6   ? function(__VA_ARGS__, 6)                                                        \
   : (rows) == 5 ? function(__VA_ARGS__, 5)                                                        \
   : (rows) == 4 ? function(__VA_ARGS__, 4)                                                        \
   : (rows) == 3 ? function(__VA_ARGS__, 3)                                                        \
   : (rows) == 2 ? function(__VA_ARGS__, 2)                                                        \
                 : function(__VA_ARGS__, 1))
