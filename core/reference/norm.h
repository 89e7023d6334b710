/* What batch norm and layer norm share. */
#pragma once

#include "core/reference/evaluation.h"

/* Values that are normalised together: `runs` of `length`, which start `step` apart. */
typedef struct {
  const double *first;
  int64_t runs, step, length;
} population;

typedef struct {
  bounded mean, squares; /* the second is the sum of the squared deviations */
  bounded rstd;
} moments;

/* In two passes. Unless it is `centred`, the mean is 0. */
moments moments_of(const evaluation *e, population values, bool centred);

static inline bounded reciprocal_root(const evaluation *e, bounded variance) {
  const arithmetic *m = &e->arithmetic;
  return divide(m, exact(1), square_root(m, add(m, variance, key_named(e, "eps"))));
}

/* (x - mean) * gain. An infinite deviation leaves it not finite, whatever the gain. */
static inline bounded scaled_deviation(const arithmetic *m, double x, bounded mean, bounded gain) {
  bounded deviation = mean.value == 0 && mean.error == 0 ? exact(x) : subtract(m, exact(x), mean);
  return multiply(m, deviation, isfinite(deviation.value) ? gain : exact(gain.value));
}

/* Most kernels compute x * gain + (shift - mean * gain), which rounds at the size of the mean. */
static inline bounded folded_shift(const arithmetic *m, double shift, bounded mean, bounded gain) {
  double size = fabs(mean.value * gain.value);
  return (bounded){shift, isfinite(size) ? m->step.unit * size : 0};
}
