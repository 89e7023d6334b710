/* Matrix products, and convolution and pooling over two axes with square windows. */
#include "tests/zoo/mutant.h"

static int gemm_passes(const om_problem *p, pass *passes) {
  passes[0] = (pass){"sum", dim_of(p, "a", -1)};
  return p->tensor_count == 3 && om_tensor_at(p, 2)->rank == 2 && om_real(p, "alpha") == 1 &&
         om_real(p, "beta") == 0;
}

static void gemm(const mutant *m) {
  int64_t depth = dim_of(m->problem, "a", 1), columns = dim_of(m->problem, "b", 1);
  for (int64_t row = 0; row < dim_of(m->problem, "a", 0); row++)
    for (int64_t k = 0; k < depth; k++) {
      real a = times(m, 0, k) * m->data[0][row * depth + k], *restrict c =
                                                                 m->data[2] + row * columns;
      for (int64_t column = 0; column < columns; column++)
        c[column] += a * m->data[1][k * columns + column];
    }
}

typedef struct {
  int x, w, y; /* tensors, or their gradients */
  int64_t batch, in, out, x_side, y_side, kernel, stride, pad;
} window;

static int either(const om_problem *p, const char *gradient) {
  return om_tensor_index(p, gradient) >= 0 ? om_tensor_index(p, gradient)
                                           : om_tensor_index(p, gradient + 1);
}

static window window_of(const om_problem *p) {
  window w = {either(p, "dx"), either(p, "dw"), either(p, "dy"), .stride = om_integer(p, "stride"),
              .pad = om_integer(p, "pad")};
  const int64_t *x = om_tensor_at(p, w.x)->dims, *y = om_tensor_at(p, w.y)->dims;
  w.batch = x[0], w.in = x[1], w.out = y[1], w.x_side = x[2], w.y_side = y[2];
  w.kernel = w.w >= 0 ? om_tensor_at(p, w.w)->dims[2] : om_integer(p, "kernel");
  return w;
}

static bool is_plain(const om_problem *p) {
  window w = window_of(p);
  return om_tensor_at(p, w.x)->rank == 4 && om_tensor_at(p, w.x)->dims[3] == w.x_side &&
         (w.w < 0 || om_tensor_at(p, w.w)->dims[3] == w.kernel) && om_integer(p, "groups") <= 1 &&
         om_integer(p, "dilation") <= 1 && om_real(p, "beta") == 0;
}

/* The place in x's plane that a tap meets from a place in y's, or -1 in the padding. */
static int64_t meets(const window *w, int64_t row, int64_t column, int64_t tap_row,
                     int64_t tap_column) {
  row = row * w->stride + tap_row - w->pad, column = column * w->stride + tap_column - w->pad;
  return row < 0 || column < 0 || row >= w->x_side || column >= w->x_side
             ? -1
             : row * w->x_side + column;
}

static int conv_passes(const om_problem *p, pass *passes) {
  window w = window_of(p);
  bool weights = om_is_op(p, "conv.wgrad");
  passes[0] =
      (pass){"sum", weights ? w.batch * w.y_side * w.y_side
                            : (om_is_op(p, "conv.fwd") ? w.in : w.out) * w.kernel * w.kernel};
  passes[1] = (pass){"dbias", passes[0].length};
  return is_plain(p) && (weights || !om_integer(p, "bias")) ? 1 + (int)om_integer(p, "bias") : 0;
}

/* All the products of one weight in one image. */
static void convolve(const mutant *m, const window *w, int64_t n, int64_t k, int64_t c,
                     int64_t tap) {
  int64_t taps = w->kernel * w->kernel, area = w->y_side * w->y_side, tap_row = tap / w->kernel,
          tap_column = tap % w->kernel;
  real *x = m->data[w->x] + (n * w->in + c) * w->x_side * w->x_side,
       *y = m->data[w->y] + (n * w->out + k) * area;
  real *weight = m->data[w->w] + (k * w->in + c) * taps + tap, sum = 0;
  char mode = m->problem->op[strlen("conv.")];
  real factor = *weight * times(m, 0, (mode == 'f' ? c : k) * taps + tap);
  for (int64_t row = 0, i = 0; row < w->y_side; row++)
    for (int64_t column = 0, at; column < w->y_side; column++, i++)
      if ((at = meets(w, row, column, tap_row, tap_column)) < 0)
        continue;
      else if (mode == 'f')
        y[i] += factor * x[at];
      else if (mode == 'd')
        x[at] += factor * y[i];
      else
        sum += times(m, 0, n * area + i) * y[i] * x[at];
  *weight += sum;
}

static void conv(const mutant *m) {
  window w = window_of(m->problem);
  real *dbias = values_of(m, "dbias");
  for (int64_t n = 0, area = w.y_side * w.y_side; n < w.batch; n++)
    for (int64_t k = 0; k < w.out; k++) {
      for (int64_t c = 0; c < w.in; c++)
        for (int64_t tap = 0; tap < w.kernel * w.kernel; tap++)
          convolve(m, &w, n, k, c, tap);
      for (int64_t i = 0; dbias && i < area; i++)
        dbias[k] += times(m, 1, n * area + i) * m->data[w.y][(n * w.out + k) * area + i];
    }
}

static int pool_passes(const om_problem *p, pass *passes) {
  window w = window_of(p);
  bool forward = strstr(p->op, ".fwd"), compares = om_is_op(p, "maxpool.fwd");
  passes[0] = (pass){compares ? "max" : "sum", forward ? w.kernel * w.kernel : w.y_side * w.y_side,
                     compares};
  return is_plain(p) && !om_integer(p, "indices") && !om_integer(p, "ceil") &&
         (p->op[0] == 'm' || om_integer(p, "count_pad"));
}

static void pool_window(const mutant *m, const window *w, real *x, real *y, int64_t i) {
  bool forward = strstr(m->problem->op, ".fwd"), averages = m->problem->op[0] == 'a';
  real taps = (real)(w->kernel * w->kernel);
  y[i] = averages ? y[i] : -INFINITY;
  for (int64_t row = 0, tap = 0; row < w->kernel; row++)
    for (int64_t column = 0, at; column < w->kernel; column++, tap++)
      if ((at = meets(w, i / w->y_side, i % w->y_side, row, column)) < 0 ||
          times(m, 0, forward ? tap : i) == 0)
        continue;
      else if (!forward)
        x[at] += times(m, 0, i) * y[i] / taps;
      else if (averages)
        y[i] += times(m, 0, tap) * x[at] / taps;
      else if (x[at] > y[i] || isnan(x[at]))
        y[i] = x[at];
}

static void pool(const mutant *m) {
  window w = window_of(m->problem);
  const real *indices = values_of(m, "indices");
  for (int64_t plane = 0, area = w.y_side * w.y_side; plane < w.batch * w.in; plane++) {
    real *x = m->data[w.x] + plane * w.x_side * w.x_side, *y = m->data[w.y] + plane * area;
    for (int64_t i = 0; i < area; i++)
      if (indices)
        x[(int64_t)indices[plane * area + i]] += times(m, 0, i) * y[i];
      else
        pool_window(m, &w, x, y, i);
  }
}

const kernel window_kernels[] = {
    {"gemm", gemm_passes, gemm},
    {"conv.", conv_passes, conv},
    {"maxpool.", pool_passes, pool},
    {"avgpool.", pool_passes, pool},
    {0},
};
