#include <math.h>

#include "plugins/cpu_ref/vectors/moves.h"

/* A long sum is done so many terms at a time, and those parts are added in f64. */
enum { PART = 4096, CHAINS = 4 };

static void load(float *to, int64_t pitch, const tile *from) {
  move(true, from, to, pitch);
}

static void store(const tile *to, const float *from, int64_t pitch) {
  move(false, to, (float *)from, pitch);
}

/* Sets y to the formula of `value`, which is each vector of x. */
#define EACH_VECTOR(y, x, count, formula)                                                          \
  do {                                                                                             \
    int64_t at = 0;                                                                                \
    for (; at + LANES <= (count); at += LANES) {                                                   \
      floats value = *(const stored_floats *)((x) + at);                                                  \
      *(stored_floats *)((y) + at) = formula;                                                             \
    }                                                                                              \
    if (at < (count)) {                                                                            \
      floats value = load_some((x) + at, (count) - at, 1);                                         \
      store_some((y) + at, (count) - at, formula);                                                 \
    }                                                                                              \
  } while (0)

static void apply(function f, float *y, const float *x, int64_t count) {
  __typeof__(&SLEEF(exp, 10)) const all[] = {
      [EXP] = SLEEF(exp, 10),   [EXPM1] = SLEEF(expm1, 10), [LOG] = SLEEF(log, 35),
      [LOG1P] = SLEEF(log1p, 10), [TANH] = SLEEF(tanh, 35),   [ERF] = SLEEF(erf, 10),
      [SIN] = SLEEF(sin, 10),   [COS] = SLEEF(cos, 10)};
  EACH_VECTOR(y, x, count, all[f](value));
}

static void power(float *y, const float *x, const float *exponents, int64_t count) {
  EACH_VECTOR(y, x, count,
              SLEEF(pow, 10)(value, count - at < LANES ? load_some(exponents + at, count - at, 1)
                                                       : load_vector(OM_F32, exponents, at)));
}

static void sigmoids(float *y, const float *x, int64_t count) {
  EACH_VECTOR(y, x, count, 1 / (1 + SLEEF(exp, 10)(-value)));
}

INLINED float sum_of_lanes(floats all) {
  float total = 0;
#pragma omp simd reduction(+ : total)
  for (int lane = 0; lane < LANES; lane++)
    total += all[lane];
  return total;
}

/* The sum of (x - centre) * (y - centre), or with no y, of x. */
INLINED float sum_of(const float *x, const float *y, float centre, int64_t count) {
  double total = 0;
  for (int64_t i = 0; i < count;) {
    floats chains[CHAINS] = {0};
    int64_t end = i + PART < count ? i + PART : count;
    for (; i + CHAINS * LANES <= end; i += CHAINS * LANES)
      for (int64_t chain = 0, at = i; chain < CHAINS; chain++, at += LANES) {
        floats term = *(const stored_floats *)(x + at) - centre;
        chains[chain] += term * (y ? load_vector(OM_F32, y, at) - centre : all_of(1));
      }
    for (int64_t some; i < end; i += some) {
      some = end - i < LANES ? end - i : LANES;
      floats term = load_some(x + i, some, centre) - centre;
      chains[0] += term * (y ? load_some(y + i, some, centre) - centre : all_of(1));
    }
    total += sum_of_lanes((chains[0] + chains[1]) + (chains[2] + chains[3]));
  }
  return (float)total;
}

static float sum(const float *x, int64_t count) {
  return sum_of(x, NULL, 0, count);
}

__attribute__((nonnull)) static float dot(const float *x, const float *y, int64_t count) {
  return sum_of(x, y, 0, count);
}

__attribute__((nonnull)) static float squares_around(const float *x, float centre, int64_t count) {
  return sum_of(x, x, centre, count);
}

static float exponentials(float *y, const float *x, float shift, int64_t count) {
  double total = 0;
  for (int64_t first = 0; first < count; first += PART) {
    int64_t some = count - first < PART ? count - first : PART;
    EACH_VECTOR(y + first, x + first, some, SLEEF(exp, 10)(value - shift));
    total += sum(y + first, some);
  }
  return (float)total;
}

INLINED void keep_larger(floats *peak, words *nans, floats value) {
  *peak = EITHER(value > *peak, value, *peak);
  *nans |= ~(words)(value <= INFINITY);
}

static float largest(const float *x, float sign, int64_t count) {
  floats peaks[CHAINS], all = all_of(-INFINITY);
  words nans = {0};
  for (int chain = 0; chain < CHAINS; chain++)
    peaks[chain] = all;
  int64_t i = 0;
  for (; i + CHAINS * LANES <= count; i += CHAINS * LANES)
    for (int64_t chain = 0; chain < CHAINS; chain++)
      keep_larger(&peaks[chain], &nans, sign * *(const stored_floats *)(x + i + chain * LANES));
  for (; i < count; i += LANES)
    keep_larger(&all, &nans,
                sign * load_some(x + i, count - i < LANES ? count - i : LANES, -sign * INFINITY));
  for (int chain = 0; chain < CHAINS; chain++)
    keep_larger(&all, &nans, peaks[chain]);
  float peak = -INFINITY;
  uint32_t any = 0;
#pragma omp simd reduction(max : peak) reduction(| : any)
  for (int lane = 0; lane < LANES; lane++) {
    peak = all[lane] > peak ? all[lane] : peak;
    any |= nans[lane];
  }
  return any ? NAN : peak;
}

const vector_loops LOOPS = {NAME,     load, store, apply,          power,  exponentials,
                            sigmoids, sum,  dot,   squares_around, largest};
