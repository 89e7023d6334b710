#include "core/reference/softmax.h"

partition partition_of(const arithmetic *m, const double *x, int64_t length, int64_t step) {
  bounded peak = exact(-INFINITY);
  for (int64_t i = 0; i < length; i++)
    peak = maximum(peak, exact(x[i * step]));
  sum s = {0};
  for (int64_t i = 0; i < length; i++)
    accumulate(&s, exponential(m, subtract(m, exact(x[i * step]), peak)));
  return (partition){peak, total(m, &s), logarithm(m, total(m, &s))};
}
