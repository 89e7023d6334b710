/* The softmax of one line of logits, which the losses share. */
#pragma once

#include "core/reference/evaluation.h"

typedef struct {
  bounded peak, total, log_total; /* the total is of exp(x - peak) */
} partition;

partition partition_of(const arithmetic *m, const double *x, int64_t length, int64_t step);

/* Most of a masked or spotlit line is one value, whose results are worked out once. */
static inline bool is_new_logit(const double *x, int64_t i, int64_t step) {
  return !i || x[i * step] != x[(i - 1) * step];
}

/* What rounding the logits at their own size does to a probability's logarithm. */
static inline double logit_error(const arithmetic *m, const partition *p, double x) {
  double size = fabs(x) + fabs(p->peak.value);
  return isfinite(size) ? m->logit_unit * size : 0;
}

/* However far off the logits are, it is still a probability, and not NaN. */
static inline bounded with_logit_error(const arithmetic *m, const partition *p, double x,
                                       bounded chance) {
  if (m->logit_unit == 0 || !isfinite(chance.value))
    return chance;
  double most =
      exp(x - p->peak.value - p->log_total.value + OM_ERROR_SCALES * logit_error(m, p, x));
  return (bounded){chance.value,
                   chance.error + fmin(fabs(most - chance.value), 1) / OM_ERROR_SCALES};
}

/* Beside +Inf, some kernels give a finite logit NaN and others no chance at all. */
static inline bounded less_peak(const arithmetic *m, const partition *p, double x) {
  return p->peak.value == INFINITY && x < INFINITY ? unspecified(NAN)
                                                   : subtract(m, exact(x), p->peak);
}

static inline bounded probability(const arithmetic *m, const partition *p, double x) {
  return with_logit_error(m, p, x, divide(m, exponential(m, less_peak(m, p, x)), p->total));
}

static inline bounded shifted_logit(const arithmetic *m, const partition *p, double x) {
  return subtract(m, less_peak(m, p, x), p->log_total);
}

static inline bounded log_probability(const arithmetic *m, const partition *p, double x) {
  bounded result = shifted_logit(m, p, x);
  return (bounded){result.value, result.error + logit_error(m, p, x)};
}

/* As the gradient of a loss finds it. */
static inline bounded probability_by_logarithm(const arithmetic *m, const partition *p, double x) {
  return with_logit_error(m, p, x, exponential(m, shifted_logit(m, p, x)));
}
