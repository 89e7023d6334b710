/* Softmax and its gradient. */
#include <math.h>

#include "plugins/cpu_ref/kernels/kernels.h"
#include "plugins/cpu_ref/loops/lines.h"

enum { IN, OUT, DY };

VECTORIZED static void forward(const turn *t) {
  const float *x = t->at[IN], peak = vectors->largest(x, 1, t->count);
  float *y = t->at[OUT], total = vectors->exponentials(y, x, peak, t->count);
  bool logs = *(const bool *)t->constants;
  total = logs ? logf(total) : 1 / total;
  if (logs)
    EACH (i, t)
      y[i] = x[i] - peak - total;
  else
    EACH (i, t)
      y[i] *= total;
}

VECTORIZED static void backward(const turn *t) {
  const float *y = t->at[IN], *dy = t->at[DY];
  float *dx = t->at[OUT];
  if (*(const bool *)t->constants) {
    float total = vectors->sum(dy, t->count);
    vectors->apply(EXP, dx, y, t->count);
    EACH (i, t)
      dx[i] = dy[i] - dx[i] * total;
  } else {
    float total = vectors->dot(dy, y, t->count);
    EACH (i, t)
      dx[i] = y[i] * (dy[i] - total);
  }
}

bool softmax(job *j) {
  bool is_backward = tensor_named(j, "dy");
  lines l = {.along = 1U << om_integer(j->problem, "axis"),
             .kernel = is_backward ? backward : forward,
             .constants = &(bool){om_integer(j->problem, "log")}};
  if (is_backward)
    NAME_OPERANDS(&l.o, j, "y", "dx", "dy");
  else
    NAME_OPERANDS(&l.o, j, "x", "y");
  run_lines(j, &l);
  return true;
}
