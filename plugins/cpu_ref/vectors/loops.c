#include <math.h>

#include "plugins/cpu_ref/vectors/codes.h"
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
      floats value = *(const stored_floats *)((x) + at);                                           \
      *(stored_floats *)((y) + at) = formula;                                                      \
    }                                                                                              \
    if (at < (count)) {                                                                            \
      floats value = load_some((x) + at, (count) - at, 1);                                         \
      store_some((y) + at, (count) - at, formula);                                                 \
    }                                                                                              \
  } while (0)

static void apply(function f, float *y, const float *x, int64_t count) {
  __typeof__(&SLEEF(exp, 10))
      const all[] = {[EXP] = SLEEF(exp, 10),     [EXPM1] = SLEEF(expm1, 10), [LOG] = SLEEF(log, 35),
                     [LOG1P] = SLEEF(log1p, 10), [TANH] = SLEEF(tanh, 35),   [ERF] = SLEEF(erf, 10),
                     [SIN] = SLEEF(sin, 10),     [COS] = SLEEF(cos, 10)};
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

/* The sum of (x - centre) * (y - centre), or with no y, of x. */
INLINED float sum_of(const float *x, const float *y, float centre, int64_t count) {
  double total = 0;
  for (int64_t i = 0; i < count;) {
    floats chains[CHAINS] = {0};
    int64_t end = smaller(i + PART, count);
    for (; i + CHAINS * LANES <= end; i += CHAINS * LANES)
      for (int64_t chain = 0, at = i; chain < CHAINS; chain++, at += LANES) {
        floats term = *(const stored_floats *)(x + at) - centre;
        chains[chain] += term * (y ? load_vector(OM_F32, y, at) - centre : all_of(1));
      }
    for (int64_t some; i < end; i += some) {
      some = smaller(end - i, LANES);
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
    int64_t some = smaller(count - first, PART);
    EACH_VECTOR(y + first, x + first, some, SLEEF(exp, 10)(value - shift));
    total += sum(y + first, some);
  }
  return (float)total;
}

/* The largest so far, and beside it a sum that is NaN only if a term is. */
typedef struct {
  floats peak, tainted;
} extreme;

INLINED extreme keep_larger(extreme e, floats value) {
  return (extreme){larger_of(value, e.peak), e.tainted + larger_of(all_of(0), value)};
}

INLINED floats peak_of(extreme e) {
  return EITHER(e.tainted >= 0, e.peak, e.tainted);
}

static float largest(const float *x, float sign, int64_t count) {
  extreme all = {all_of(-INFINITY)}, other = all;
  int64_t i = 0;
  for (; i + 2 * LANES <= count; i += 2 * LANES) {
    all = keep_larger(all, sign * load_vector(OM_F32, x, i));
    other = keep_larger(other, sign * load_vector(OM_F32, x, i + LANES));
  }
  for (; i < count; i += LANES)
    all = keep_larger(all, sign * load_some(x + i, smaller(count - i, LANES), -sign * INFINITY));
  floats peak = larger_of(all.peak, other.peak);
  for (int joined = 1; joined < LANES; joined *= 2)
    peak = larger_of(first_halves(peak), second_halves(peak));
  return isnan(sum_of_lanes(all.tainted + other.tainted)) ? NAN : peak[0];
}

/* For so many vectors of columns, the last of which has `rest` lanes. */
INLINED void join_some(float *y, const float *x, int64_t pitch, int64_t rows, float sign, int width,
                       int64_t rest) {
  extreme so_far[CHAINS];
  for (int v = 0; v < width; v++)
    so_far[v] = (extreme){all_of(sign != 0 ? -INFINITY : 0)};
  for (const float *row = x; rows--; row += pitch)
    for (int64_t v = 0; v < width; v++) {
      floats value = rest < LANES ? load_some(row, rest, 0) : load_vector(OM_F32, row, v * LANES);
      so_far[v] =
          sign != 0 ? keep_larger(so_far[v], sign * value) : (extreme){so_far[v].peak + value};
    }
  for (int64_t v = 0; v < width; v++)
    store_some(y + v * LANES, rest, peak_of(so_far[v]));
}

INLINED void join_as(float *y, const float *x, int64_t pitch, int64_t rows, int64_t columns,
                     float sign) {
  int64_t i = 0;
  for (; i + CHAINS * LANES <= columns; i += CHAINS * LANES)
    join_some(y + i, x + i, pitch, rows, sign, CHAINS, LANES);
  for (; i < columns; i += LANES)
    join_some(y + i, x + i, pitch, rows, sign, 1, smaller(columns - i, LANES));
}

static void join_rows(float *y, const float *x, int64_t pitch, int64_t rows, int64_t columns,
                      int extreme_sign) {
  if (extreme_sign)
    join_as(y, x, pitch, rows, columns, extreme_sign > 0 ? 1 : -1);
  else
    join_as(y, x, pitch, rows, columns, 0);
}

const vector_loops LOOPS = {NAME,         load,      store, apply,     power,
                            exponentials, sigmoids,  sum,   dot,       squares_around,
                            largest,      join_rows, LANES, dot_codes, add_codes};
