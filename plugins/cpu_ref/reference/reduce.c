/* Reductions over a set of axes. */
#include "plugins/cpu_ref/reference/evaluation.h"

void evaluate_reduce(const evaluation *e) {
  const arithmetic *m = &e->arithmetic;
  const double *x = input_named(e, "x");
  output y = output_named(e, "y");
  /* Two views of x: the first element of each result, and the way from there to the others. */
  om_tensor kept = dense_tensor(e, "x"), reduced = kept;
  bool integers = all_integers(x, om_element_count(&kept));
  for (int axis = 0; axis < kept.rank; axis++) {
    kept.dims[axis] = y.tensor->dims[axis];
    reduced.dims[axis] /= kept.dims[axis];
  }
  const char *fn = om_word(e->problem, "fn");
  bool sums = strcmp(fn, "sum") == 0, averages = strcmp(fn, "mean") == 0;
  double sign = strcmp(fn, "min") == 0 ? -1 : 1;
  int64_t results = om_element_count(&kept), terms = om_element_count(&reduced);
#pragma omp parallel for
  for (int64_t i = 0; i < results; i++) {
    const double *first = x + om_element_offset(&kept, i);
    sum s = {0};
    bounded peak = exact(-INFINITY);
    for (int64_t j = 0; j < terms; j++) {
      double value = first[om_element_offset(&reduced, j)];
      accumulate(&s, exact(value));
      peak = maximum(peak, exact(sign * value));
    }
    put(&y, i,
        sums       ? total_of_exact(m, &s, integers)
        : averages ? average(m, &s)
                   : exact(sign * peak.value));
  }
}
