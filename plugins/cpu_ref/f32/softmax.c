/* Softmax and its gradient in f32, on dense tensors. Threads take whole lines. */
#include <math.h>

#include "plugins/cpu_ref/algorithm.h"

static void softmax_line(const float *x, float *y, int64_t length, int64_t step, bool logs) {
  float peak = -INFINITY;
  double total = 0;
  for (int64_t i = 0; i < length * step; i += step)
    peak = x[i] > peak ? x[i] : peak;
  for (int64_t i = 0; i < length * step; i += step) {
    float shifted = x[i] - peak, weight = expf(shifted);
    y[i] = logs ? shifted : weight;
    total += weight;
  }
  float log_total = logf((float)total), inverse = 1 / (float)total;
  for (int64_t i = 0; i < length * step; i += step)
    y[i] = logs ? y[i] - log_total : y[i] * inverse;
}

VECTORIZED static void gradient_line(const float *y, const float *dy, float *dx, int64_t length,
                                     int64_t step, bool logs) {
  float total;
  SUM_IN_PARTS(total, i, length, logs ? dy[i * step] : dy[i * step] * y[i * step]);
  for (int64_t i = 0; i < length * step; i += step)
    dx[i] = logs ? dy[i] - expf(y[i]) * total : y[i] * (dy[i] - total);
}

/* Any dense layout will do, so long as all the tensors have it. */
static bool suits(const om_problem *problem, offer *o) {
  o->name = "three_pass";
  return all_dense(problem, OM_NCHW) || all_dense(problem, OM_NHWC);
}

static om_status run(const om_call *call, const offer *o, om_message *why) {
  (void)why;
  const om_tensor *shape = om_tensor_at(call->problem, 0);
  int64_t axis = om_integer(call->problem, "axis"), length = shape->dims[axis];
  int64_t step = length > 1 ? shape->strides[axis] : 1, lines = om_element_count(shape) / length;
  bool logs = om_integer(call->problem, "log");
  bool backward = om_is_op(call->problem, "softmax.bwd");
  float *first = call->data[0], *second = call->data[1];
#pragma omp parallel for num_threads(o->threads)
  for (int64_t line = 0; line < lines; line++) {
    int64_t start = line / step * length * step + line % step;
    if (backward)
      gradient_line(first + start, second + start, (float *)call->data[2] + start, length, step,
                    logs);
    else
      softmax_line(first + start, second + start, length, step, logs);
  }
  return OM_OK;
}

const algorithm f32_softmax = {"softmax.", 1, suits, run};
