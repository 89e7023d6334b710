#include "plugins/cpu_ref/reference/softmax.h"

partition partition_of(const arithmetic *m, const double *x, int64_t length, int64_t step) {
  bounded peak = exact(-INFINITY);
  for (int64_t i = 0; i < length; i++)
    peak = maximum(peak, exact(x[i * step]));
  sum s = {0};
  for (int64_t i = 0; i < length; i++)
    accumulate(&s, exponential(m, subtract(m, exact(x[i * step]), peak)));
  return (partition){peak, total(m, &s), logarithm(m, total(m, &s))};
}

void evaluate_softmax_fwd(const evaluation *e) {
  const arithmetic *m = &e->arithmetic;
  const double *x = input_named(e, "x");
  output y = output_named(e, "y");
  lines l = lines_along(e, "y", om_integer(e->problem, "axis"));
  bool logs = om_integer(e->problem, "log");
#pragma omp parallel for
  for (int64_t line = 0; line < l.count; line++) {
    int64_t start = line_start(l, line), end = start + l.length * l.step;
    partition p = partition_of(m, x + start, l.length, l.step);
    for (int64_t i = start; i < end; i += l.step)
      put(&y, i, logs ? log_probability(m, &p, x[i]) : probability(m, &p, x[i]));
  }
}

/* dx = y * (dy - sum(dy * y)), or for logs, dy - exp(y) * sum(dy). */
void evaluate_softmax_bwd(const evaluation *e) {
  const arithmetic *m = &e->arithmetic;
  const double *y = input_named(e, "y"), *dy = input_named(e, "dy");
  output dx = output_named(e, "dx");
  lines l = lines_along(e, "y", om_integer(e->problem, "axis"));
  bool logs = om_integer(e->problem, "log");
#pragma omp parallel for
  for (int64_t line = 0; line < l.count; line++) {
    int64_t start = line_start(l, line), end = start + l.length * l.step;
    sum s = {0};
    for (int64_t i = start; i < end; i += l.step)
      accumulate(&s, logs ? exact(dy[i]) : multiply(m, exact(dy[i]), exact(y[i])));
    bounded all = total(m, &s);
    for (int64_t i = start; i < end; i += l.step)
      put(&dx, i,
          logs ? subtract(m, exact(dy[i]), multiply(m, exponential(m, exact(y[i])), all))
               : multiply(m, exact(y[i]), subtract(m, exact(dy[i]), all)));
  }
}
