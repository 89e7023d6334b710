/* The softmax of one line of logits, which the losses share. */
#pragma once

#include "plugins/cpu_ref/reference/evaluation.h"

typedef struct {
  bounded peak, total, log_total; /* the total is of exp(x - peak) */
} partition;

partition partition_of(const arithmetic *m, const double *x, int64_t length, int64_t step);

static inline bounded probability(const arithmetic *m, const partition *p, double x) {
  return divide(m, exponential(m, subtract(m, exact(x), p->peak)), p->total);
}

static inline bounded log_probability(const arithmetic *m, const partition *p, double x) {
  return subtract(m, subtract(m, exact(x), p->peak), p->log_total);
}
