/* Layer norm and RMS norm in f32, on dense tensors, with the variance taken in a second pass. */
#include <math.h>

#include "plugins/cpu_ref/algorithm.h"

enum { COLUMNS = 1024 };

/* Those that the op lacks are NULL. */
typedef struct {
  float *x, *y, *dy, *dx, *scale, *shift, *mean, *rstd, *dscale, *dshift;
  int64_t rows, length;
  float eps;
  bool centres; /* it is layer norm, with a mean and a shift */
} operands;

VECTORIZED static void forward_row(const operands *o, int64_t row) {
  const float *x = o->x + row * o->length;
  float *y = o->y + row * o->length, mean = 0, squares;
  if (o->centres) {
    SUM_IN_PARTS(mean, i, o->length, x[i]);
    mean /= (float)o->length;
  }
  SUM_IN_PARTS(squares, i, o->length, (x[i] - mean) * (x[i] - mean));
  float rstd = 1 / sqrtf(squares / (float)o->length + o->eps);
  if (o->mean)
    o->mean[row] = mean;
  if (o->rstd)
    o->rstd[row] = rstd;
  for (int64_t i = 0; i < o->length; i++)
    y[i] = (x[i] - mean) * rstd * o->scale[i] + (o->centres ? o->shift[i] : 0);
}

// NOLINTBEGIN(clang-analyzer-core.NullDereference): a backward pass has all of these tensors
VECTORIZED static void backward_row(const operands *o, int64_t row) {
  const float *x = o->x + row * o->length, *dy = o->dy + row * o->length;
  float *dx = o->dx + row * o->length, mean = o->centres ? o->mean[row] : 0, rstd = o->rstd[row];
  float plain = 0, weighted;
  if (o->centres)
    SUM_IN_PARTS(plain, i, o->length, dy[i] * o->scale[i]);
  SUM_IN_PARTS(weighted, i, o->length, dy[i] * o->scale[i] * ((x[i] - mean) * rstd));
  plain /= (float)o->length;
  weighted /= (float)o->length;
  for (int64_t i = 0; i < o->length; i++)
    dx[i] = rstd * (dy[i] * o->scale[i] - plain - (x[i] - mean) * rstd * weighted);
}

/* For a block of columns. */
VECTORIZED static void sum_columns(const operands *o, int64_t first, int64_t count) {
  double dscale[COLUMNS] = {0}, dshift[COLUMNS] = {0};
  for (int64_t row = 0; row < o->rows; row++) {
    const float *x = o->x + row * o->length + first, *dy = o->dy + row * o->length + first;
    float mean = o->centres ? o->mean[row] : 0, rstd = o->rstd[row];
    for (int64_t i = 0; i < count; i++) {
      dscale[i] += dy[i] * ((x[i] - mean) * rstd);
      dshift[i] += dy[i];
    }
  }
  for (int64_t i = 0; i < count; i++) {
    o->dscale[first + i] = (float)dscale[i];
    if (o->centres)
      o->dshift[first + i] = (float)dshift[i];
  }
}
// NOLINTEND(clang-analyzer-core.NullDereference)

static bool suits(const om_problem *problem, offer *o) {
  o->name = "two_pass";
  return all_dense(problem, OM_NCHW);
}

static om_status run(const om_call *call, const offer *plan, om_message *why) {
  (void)why;
  int64_t length = om_element_count(om_tensor_named(call->problem, "scale"));
  bool backward = strstr(call->problem->op, ".bwd");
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
                      om_element_count(om_tensor_at(call->problem, 0)) / length,
                      length,
                      (float)om_real(call->problem, "eps"),
                      strstr(call->problem->op, "layernorm")};
#pragma omp parallel for num_threads(plan->threads)
  for (int part = 0; part < plan->threads; part++) {
    for (int64_t row = share(o.rows, part, plan->threads);
         row < share(o.rows, part + 1, plan->threads); row++)
      (backward ? backward_row : forward_row)(&o, row);
    for (int64_t first = share(o.length, part, plan->threads),
                 end = share(o.length, part + 1, plan->threads);
         backward && first < end; first += COLUMNS)
      sum_columns(&o, first, smaller(COLUMNS, end - first));
  }
  return OM_OK;
}

const algorithm f32_layernorm = {"layernorm.", 1, suits, run},
                f32_rmsnorm = {"rmsnorm.", 1, suits, run};
