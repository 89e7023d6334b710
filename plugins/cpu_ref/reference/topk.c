/* The k largest or smallest values, by sorting each line. */
#include <stdlib.h>

#include "plugins/cpu_ref/reference/evaluation.h"

typedef struct {
  double value;
  int64_t index;
} entry;

/* NaN is larger than everything. */
static int ascending(const void *left, const void *right) {
  const entry *a = left, *b = right;
  int order = isnan(a->value) || isnan(b->value) ? !isnan(b->value) - !isnan(a->value)
                                                 : (a->value > b->value) - (a->value < b->value);
  return order ? order : (a->index > b->index) - (a->index < b->index);
}

void evaluate_topk(const evaluation *e) {
  const double *x = input_named(e, "x");
  output y = output_named(e, "y"), indices = output_named(e, "indices");
  lines in = lines_along(e, "x", om_integer(e->problem, "axis")),
        out = lines_along(e, "y", om_integer(e->problem, "axis"));
  bool largest = om_integer(e->problem, "largest");
#pragma omp parallel for
  for (int64_t line = 0; line < in.count; line++) {
    entry *entries = zeroed(in.length, sizeof *entries);
    for (int64_t i = 0; i < in.length; i++)
      entries[i] = (entry){x[line_start(in, line) + i * in.step], i};
    qsort(entries, in.length, sizeof *entries, ascending);
    for (int64_t i = 0; i < out.length; i++) {
      entry chosen = entries[largest ? in.length - 1 - i : i];
      put(&y, line_start(out, line) + i * out.step, exact(chosen.value));
      put(&indices, line_start(out, line) + i * out.step, exact((double)chosen.index));
    }
    free(entries);
  }
}
