/* How a kernel slides over space, always in three dimensions: absent axes come first, with size 1.
 */
#pragma once

#include <opmatch/problem.h>
#include <stdbool.h>

typedef struct {
  int64_t at[3];
} point;

typedef struct {
  point x, y, kernel; /* sizes */
  point stride, pad, dilation;
} window;

static inline int64_t volume(point sizes) {
  return sizes.at[0] * sizes.at[1] * sizes.at[2];
}

static inline point point_at(point sizes, int64_t index) {
  return (point){
      {index / sizes.at[2] / sizes.at[1], index / sizes.at[2] % sizes.at[1], index % sizes.at[2]}};
}

static inline int64_t index_of(point sizes, point p) {
  return (p.at[0] * sizes.at[1] + p.at[1]) * sizes.at[2] + p.at[2];
}

/* Steps in logical order. Returns 0 after the last point. */
static inline int advance(point sizes, point *p) {
  for (int axis = 2; axis >= 0; axis--) {
    if (++p->at[axis] < sizes.at[axis])
      return 1;
    p->at[axis] = 0;
  }
  return 0;
}

/* One value for each of a tensor's spatial axes, with `absent` for the rest. */
static inline point spatial(const om_tensor *tensor, const int64_t *values, int64_t absent) {
  point p = {{absent, absent, absent}};
  for (int axis = 0; values && axis < tensor->rank - 2; axis++)
    p.at[5 - tensor->rank + axis] = values[axis];
  return p;
}

static inline int64_t x_coordinate(const window *w, int axis, int64_t y, int64_t tap) {
  return y * w->stride.at[axis] + tap * w->dilation.at[axis] - w->pad.at[axis];
}

typedef struct {
  int64_t first, end;
} interval;

/* The places in y, along one axis, from which a tap meets x and not its padding. */
static inline interval reach(const window *w, int axis, int64_t tap) {
  int64_t start = x_coordinate(w, axis, 0, tap), stride = w->stride.at[axis];
  int64_t first = start < 0 ? (stride - 1 - start) / stride : 0;
  int64_t end = start < w->x.at[axis] ? (w->x.at[axis] - start + stride - 1) / stride : 0;
  return (interval){first, end < w->y.at[axis] ? end : w->y.at[axis]};
}

static inline window window_of(const om_problem *problem, const om_tensor *x, const om_tensor *y,
                               const int64_t *kernel) {
  return (window){spatial(x, x->dims + 2, 1),
                  spatial(x, y->dims + 2, 1),
                  spatial(x, kernel, 1),
                  spatial(x, om_integers(problem, "stride"), 1),
                  spatial(x, om_integers(problem, "pad"), 0),
                  spatial(x, om_integers(problem, "dilation"), 1)};
}

/* Convolution's three passes name their tensors differently, but share these. */
typedef struct {
  int x, w, y, bias; /* places in the problem, of the tensor or its gradient; -1 for no bias */
  int64_t batch, groups, in, out; /* channels are per group */
  window window;
} convolution;

static inline int tensor_or_gradient(const om_problem *problem, const char *gradient) {
  int index = om_tensor_index(problem, gradient);
  return index >= 0 ? index : om_tensor_index(problem, gradient + 1);
}

static inline convolution convolution_of(const om_problem *problem) {
  convolution c = {tensor_or_gradient(problem, "dx"), tensor_or_gradient(problem, "dw"),
                   tensor_or_gradient(problem, "dy"), tensor_or_gradient(problem, "dbias")};
  const om_tensor *x = om_tensor_at(problem, c.x), *w = om_tensor_at(problem, c.w);
  c.batch = x->dims[0];
  c.in = w->dims[1];
  c.groups = x->dims[1] / c.in;
  c.out = w->dims[0] / c.groups;
  c.window = window_of(problem, x, om_tensor_at(problem, c.y), w->dims + 2);
  return c;
}
