/* Max and average pooling, one plane at a time. */
#include <stdlib.h>

#include "plugins/cpu_ref/reference/evaluation.h"
#include "plugins/cpu_ref/window.h"

typedef struct {
  window w;
  int64_t planes, x_area, y_area;
  bool count_pad;
} pooling;

static pooling pooling_of(const evaluation *e) {
  const om_tensor *x = om_tensor_at(e->problem, tensor_or_gradient(e->problem, "dx"));
  const om_tensor *y = om_tensor_at(e->problem, tensor_or_gradient(e->problem, "dy"));
  window w = window_of(e->problem, x, y, om_integers(e->problem, "kernel"));
  return (pooling){w, x->dims[0] * x->dims[1], volume(w.x), volume(w.y),
                   om_integer(e->problem, "count_pad")};
}

/* Steps through the places in x's plane that one window covers. */
typedef struct {
  const window *w;
  point y, tap;
  bool done;
  int64_t place;
} cursor;

static cursor window_at(const pooling *p, int64_t index) {
  return (cursor){&p->w, point_at(p->w.y, index % p->y_area)};
}

static bool next_place(cursor *c) {
  for (point x; !c->done;) {
    bool real = meets_x(c->w, c->y, c->tap, &x);
    c->done = !advance(c->w->kernel, &c->tap);
    if (real) {
      c->place = index_of(c->w->x, x);
      return true;
    }
  }
  return false;
}

/* The first largest, or the last NaN. */
static int64_t place_of_maximum(const double *plane, cursor c) {
  int64_t best = -1;
  while (next_place(&c))
    if (best < 0 || plane[c.place] > plane[best] || isnan(plane[c.place]))
      best = c.place;
  return best;
}

/* What hangs over the end of the padding never counts. */
static bounded divisor_of(const pooling *p, const cursor *c) {
  double count = 1;
  for (int axis = 0; axis < 3; axis++) {
    double margin = p->count_pad ? (double)p->w.pad.at[axis] : 0;
    double start = (double)x_coordinate(&p->w, axis, c->y.at[axis], 0);
    count *= fmin(start + (double)p->w.kernel.at[axis], (double)p->w.x.at[axis] + margin) -
             fmax(start, -margin);
  }
  return exact(count);
}

void evaluate_maxpool_fwd(const evaluation *e) {
  pooling p = pooling_of(e);
  const double *x = input_named(e, "x");
  output y = output_named(e, "y"), indices = output_named(e, "indices");
#pragma omp parallel for
  for (int64_t i = 0; i < p.planes * p.y_area; i++) {
    const double *plane = x + i / p.y_area * p.x_area;
    int64_t place = place_of_maximum(plane, window_at(&p, i));
    put(&y, i, exact(plane[place]));
    if (indices.tensor)
      put(&indices, i, exact((double)place));
  }
}

void evaluate_avgpool_fwd(const evaluation *e) {
  pooling p = pooling_of(e);
  const double *x = input_named(e, "x");
  output y = output_named(e, "y");
#pragma omp parallel for
  for (int64_t i = 0; i < p.planes * p.y_area; i++) {
    cursor c = window_at(&p, i);
    sum s = {0};
    while (next_place(&c))
      accumulate(&s, exact(x[i / p.y_area * p.x_area + c.place]));
    put(&y, i, divide(&e->arithmetic, total(&e->arithmetic, &s), divisor_of(&p, &c)));
  }
}

/* Adds one window's gradient to the sums of its plane. */
typedef void spread_function(const evaluation *e, const pooling *p, const double *const *inputs,
                             int64_t index, sum *sums);

static void spread_gradients(const evaluation *e, spread_function *spread,
                             const double *const *inputs) {
  pooling p = pooling_of(e);
  output dx = output_named(e, "dx");
#pragma omp parallel for
  for (int64_t plane = 0; plane < p.planes; plane++) {
    sum *sums = zeroed(p.x_area, sizeof *sums);
    for (int64_t i = plane * p.y_area; i < (plane + 1) * p.y_area; i++)
      spread(e, &p, inputs, i, sums);
    for (int64_t i = 0; i < p.x_area; i++)
      put(&dx, plane * p.x_area + i, total(&e->arithmetic, &sums[i]));
    free(sums);
  }
}

enum { DY, X, INDICES };

static void spread_to_maximum(const evaluation *e, const pooling *p, const double *const *inputs,
                              int64_t index, sum *sums) {
  (void)e;
  const double *plane = inputs[X] + index / p->y_area * p->x_area;
  int64_t chosen = (int64_t)inputs[INDICES][index];
  accumulate(&sums[chosen], exact(inputs[DY][index]));
  /* A backend that finds the maximum again may give the gradient to its equal, or find no NaN. The
   * padding is the equal of -Inf. */
  for (cursor c = window_at(p, index); next_place(&c);)
    if (!(plane[chosen] > -INFINITY) || (c.place != chosen && plane[c.place] == plane[chosen]))
      sums[c.place].unspecified = sums[chosen].unspecified = true;
}

static void spread_evenly(const evaluation *e, const pooling *p, const double *const *inputs,
                          int64_t index, sum *sums) {
  cursor c = window_at(p, index);
  bounded share = divide(&e->arithmetic, exact(inputs[DY][index]), divisor_of(p, &c));
  while (next_place(&c))
    accumulate(&sums[c.place], share);
}

void evaluate_maxpool_bwd(const evaluation *e) {
  spread_gradients(
      e, spread_to_maximum,
      (const double *[]){input_named(e, "dy"), input_named(e, "x"), input_named(e, "indices")});
}

void evaluate_avgpool_bwd(const evaluation *e) {
  spread_gradients(e, spread_evenly, (const double *[]){input_named(e, "dy")});
}
