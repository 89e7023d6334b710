#include "core/reference/softmax.h"

#include "core/base/parallel.h"

#define INLINED static inline __attribute__((always_inline))

enum { BLOCK = 32 };

/* 2 to a whole power, from -1022 to 1023. Adding 2^52 leaves it in the lowest bits. */
INLINED double two_to(double power) {
  double shifted = power + (0x1p52 + 1023);
  uint64_t bits;
  memcpy(&bits, &shifted, sizeof bits);
  return om_double_from_bits(bits << 52);
}

/* exp to about an ulp, with no call and no branch. */
INLINED double vector_exp(double x) {
  static const double ln2_high = 0x1.62e42feep-1, ln2_low = 0x1.a39ef35793c76p-33;
  double within = x < -750 ? -750 : x > 710 ? 710 : x, twos = rint(within * M_LOG2E);
  double rest = within - twos * ln2_high - twos * ln2_low, series = 1, half = rint(twos / 2);
#pragma GCC unroll 13
  for (int n = 13; n > 0; n--)
    series = 1 + series * (rest * (1.0 / n));
  return series * two_to(half) * two_to(twos - half);
}

INLINED void find_terms(arithmetic m, bool worst_step, const double *x, bounded peak,
                        double *restrict values, double *restrict errors, int64_t count) {
  m.worst_step = worst_step;
#pragma omp simd
  for (int64_t i = 0; i < count; i++) {
    bounded term = exponential_by(vector_exp, &m, subtract(&m, exact(x[i]), peak));
    values[i] = term.value, errors[i] = term.error;
  }
}

INLINED void add_block(const arithmetic *m, const double *x, int64_t count, bounded peak, sum *s) {
  double values[BLOCK], errors[BLOCK];
  int64_t others = 0;
  for (int64_t i = 0; i < count; i++)
    others += x[i] != x[0];
  int64_t distinct = others ? count : 1; /* most of a masked or spotlit line is one value */
  if (m->worst_step)
    find_terms(*m, true, x, peak, values, errors, distinct);
  else
    find_terms(*m, false, x, peak, values, errors, distinct);
  sum own = *s;
  if (!others && values[0] == 0) {
    own.count += (double)count, own.zeros += (double)count;
    own.carried += (double)count * errors[0];
  } else {
    for (int64_t i = 0; i < count; i++)
      accumulate(&own, (bounded){values[others ? i : 0], errors[others ? i : 0]});
  }
  *s = own;
}

OM_VECTORIZED __attribute__((flatten)) partition partition_of(const arithmetic *m, const double *x,
                                                              int64_t length, int64_t step) {
  double highest = -INFINITY, block[BLOCK];
  int64_t nans = 0;
#pragma omp simd reduction(max : highest) reduction(+ : nans)
  for (int64_t i = 0; i < length; i++) {
    highest = x[i * step] > highest ? x[i * step] : highest;
    nans += !(x[i * step] <= INFINITY);
  }
  bounded peak = exact(nans ? NAN : highest);
  sum s = {0};
  for (int64_t first = 0; first < length; first += BLOCK) {
    int64_t count = MIN(BLOCK, length - first);
    for (int64_t i = 0; step != 1 && i < count; i++)
      block[i] = x[(first + i) * step];
    add_block(m, step == 1 ? x + first : block, count, peak, &s);
  }
  return (partition){peak, total(m, &s), logarithm(m, total(m, &s))};
}
