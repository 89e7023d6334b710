/* What batch norm and layer norm share. */
#pragma once

#include "plugins/cpu_ref/reference/evaluation.h"

static inline bounded reciprocal_root(const evaluation *e, bounded variance) {
  const arithmetic *m = &e->arithmetic;
  return divide(m, exact(1), square_root(m, add(m, variance, key_named(e, "eps"))));
}

/* Most kernels compute x * gain + (shift - mean * gain), which rounds at the size of the mean. */
static inline bounded folded_shift(const arithmetic *m, double shift, bounded mean, bounded gain) {
  double size = fabs(mean.value * gain.value);
  return (bounded){shift, isfinite(size) ? m->step.unit * size : 0};
}

/* Welford's method makes an infinite mean NaN, and is as right. */
static inline bounded reported(bounded mean) {
  return isinf(mean.value) ? unspecified(mean.value) : mean;
}
