/* A weighted sum of rows, whose weights a kernel rounds before it multiplies. Attention's output is
 * one, and so is each of its gradients. */
#pragma once

#include "core/reference/products.h"

enum { ROWS_AT_ONCE = 32 }; /* which stay in the cache */

typedef struct {
  const evaluation *e;
  int64_t width;
  sum *sums;               /* for each column, */
  carried_errors *carried; /* and for each LANES of those */
  bool unspecified;
} mixture;

mixture mixture_new(const evaluation *e, int64_t width);
void mixture_clear(mixture *m);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(mixture, mixture_clear)

void mixture_start(mixture *m);

/* A weight's own error is the most that rounding it can do. */
void mixture_add(mixture *m, const estimate *weights, const double *rows, int64_t count);

bounded mixture_total(const mixture *m, int64_t column);
