/* Layer norm and RMS norm in f32, on dense tensors, with the variance taken in a second pass. */
#include <math.h>

#include "plugins/cpu_ref/algorithm.h"

/* Those that the op lacks are NULL. */
typedef struct {
  float *x, *y, *dy, *dx, *scale, *shift, *mean, *rstd, *dscale, *dshift;
  int64_t rows, length;
  float eps;
  bool centres; /* it is layer norm, with a mean and a shift */
} operands;

VECTORIZED static void forward_row(const operands *o, int64_t row) {
  const float *x = o->x + row * o->length;
  float *y = o->y + row * o->length, mean = 0, squares = 0;
  if (o->centres) {
#pragma omp simd reduction(+ : mean)
    for (int64_t i = 0; i < o->length; i++)
      mean += x[i];
    o->mean[row] = mean /= (float)o->length;
  }
#pragma omp simd reduction(+ : squares)
  for (int64_t i = 0; i < o->length; i++)
    squares += (x[i] - mean) * (x[i] - mean);
  float rstd = o->rstd[row] = 1 / sqrtf(squares / (float)o->length + o->eps);
  for (int64_t i = 0; i < o->length; i++)
    y[i] = (x[i] - mean) * rstd * o->scale[i] + (o->centres ? o->shift[i] : 0);
}

VECTORIZED static void backward_row(const operands *o, int64_t row) {
  const float *x = o->x + row * o->length, *dy = o->dy + row * o->length;
  float *dx = o->dx + row * o->length, mean = o->centres ? o->mean[row] : 0, rstd = o->rstd[row];
  float plain = 0, weighted = 0;
#pragma omp simd reduction(+ : plain, weighted)
  for (int64_t i = 0; i < o->length; i++) {
    plain += dy[i] * o->scale[i];
    weighted += dy[i] * o->scale[i] * ((x[i] - mean) * rstd);
  }
  plain = o->centres ? plain / (float)o->length : 0;
  weighted /= (float)o->length;
  for (int64_t i = 0; i < o->length; i++)
    dx[i] = rstd * (dy[i] * o->scale[i] - plain - (x[i] - mean) * rstd * weighted);
}

VECTORIZED static void sum_columns(const operands *o, int64_t first, int64_t end) {
  memset(o->dscale + first, 0, (end - first) * sizeof(float));
  if (o->centres)
    memset(o->dshift + first, 0, (end - first) * sizeof(float));
  for (int64_t row = 0; row < o->rows; row++) {
    const float *x = o->x + row * o->length, *dy = o->dy + row * o->length;
    float mean = o->centres ? o->mean[row] : 0, rstd = o->rstd[row];
    for (int64_t i = first; i < end; i++)
      o->dscale[i] += dy[i] * ((x[i] - mean) * rstd);
    if (o->centres)
      for (int64_t i = first; i < end; i++)
        o->dshift[i] += dy[i];
  }
}

static bool suits(const om_problem *problem, offer *o) {
  o->name = "two_pass";
  return all_dense(problem, OM_NCHW);
}

static om_status run(const om_call *call, const offer *plan, om_message *why) {
  (void)why;
  const operands o = {call->data[0],
                      om_data(call, "y"),
                      om_data(call, "dy"),
                      om_data(call, "dx"),
                      om_data(call, "scale"),
                      om_data(call, "shift"),
                      om_data(call, "mean"),
                      om_data(call, "rstd"),
                      om_data(call, "dscale"),
                      om_data(call, "dshift"),
                      om_element_count(om_tensor_named(call->problem, "rstd")),
                      om_element_count(om_tensor_named(call->problem, "scale")),
                      (float)om_real(call->problem, "eps"),
                      om_tensor_index(call->problem, "mean") >= 0};
  bool backward = om_tensor_index(call->problem, "dx") >= 0;
#pragma omp parallel for num_threads(plan->threads)
  for (int part = 0; part < plan->threads; part++) {
    for (int64_t row = share(o.rows, part, plan->threads);
         row < share(o.rows, part + 1, plan->threads); row++)
      (backward ? backward_row : forward_row)(&o, row);
    if (backward)
      sum_columns(&o, share(o.length, part, plan->threads),
                  share(o.length, part + 1, plan->threads));
  }
  return OM_OK;
}

const algorithm f32_layernorm = {"layernorm.", 1, suits, run},
                f32_rmsnorm = {"rmsnorm.", 1, suits, run};
