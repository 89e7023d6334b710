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

/* Takes the start of each row of lines that lie side by side, and each of those. */
#define EACH_ABREAST(start, line, t)                                                               \
  for (int64_t start = 0, width = (t)->width; (start) < (t)->count * width; (start) += width)      \
  _Pragma("omp simd") for (int64_t line = 0; (line) < width; (line)++)

/* In parts, so that no accumulator takes too many terms. */
VECTORIZED static void sum_lines(float *totals, const float *terms, const turn *t) {
  enum { PART = 4096 };
  float part[MOST_ABREAST];
  memset(totals, 0, t->width * sizeof *totals);
  for (int64_t first = 0; first < t->count; first += PART) {
    vectors->join_rows(part, terms + first * t->width, t->width, smaller(PART, t->count - first),
                       t->width, 0);
    for (int64_t line = 0; line < t->width; line++)
      totals[line] += part[line];
  }
}

/* The inputs are copies, which these two may change. */
VECTORIZED static void forward_abreast(const turn *t) {
  float *x = t->at[IN], *y = t->at[OUT], peaks[MOST_ABREAST], totals[MOST_ABREAST];
  vectors->join_rows(peaks, x, t->width, t->count, t->width, 1);
  EACH_ABREAST (start, line, t)
    x[start + line] -= peaks[line];
  vectors->apply(EXP, y, x, t->count * t->width);
  sum_lines(totals, y, t);
  if (*(const bool *)t->constants) {
    vectors->apply(LOG, totals, totals, t->width);
    EACH_ABREAST (start, line, t)
      y[start + line] = x[start + line] - totals[line];
  } else {
    EACH_ABREAST (start, line, t)
      y[start + line] /= totals[line];
  }
}

VECTORIZED static void backward_abreast(const turn *t) {
  float *y = t->at[IN], *dy = t->at[DY], *dx = t->at[OUT], totals[MOST_ABREAST];
  if (*(const bool *)t->constants) {
    sum_lines(totals, dy, t);
    vectors->apply(EXP, y, y, t->count * t->width);
    EACH_ABREAST (start, line, t)
      dx[start + line] = dy[start + line] - y[start + line] * totals[line];
  } else {
    EACH_ABREAST (start, line, t)
      dx[start + line] = dy[start + line] * y[start + line];
    sum_lines(totals, dx, t);
    EACH_ABREAST (start, line, t)
      dx[start + line] = y[start + line] * (dy[start + line] - totals[line]);
  }
}

bool softmax(job *j) {
  bool is_backward = tensor_named(j, "dy");
  lines l = {.along = 1U << om_integer(j->problem, "axis"),
             .kernel = is_backward ? backward : forward,
             .abreast = is_backward ? backward_abreast : forward_abreast,
             .constants = &(bool){om_integer(j->problem, "log")}};
  if (is_backward)
    NAME_OPERANDS(&l.o, j, "y", "dx", "dy");
  else
    NAME_OPERANDS(&l.o, j, "x", "y");
  run_lines(j, &l);
  return true;
}
