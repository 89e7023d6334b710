/* Convolution in plain loops. Each pass sums the same products of x, w and y for another of them.
 */
#include "plugins/cpu_ref/algorithm.h"
#include "plugins/cpu_ref/reference/products.h"
#include "plugins/cpu_ref/window.h"

typedef struct {
  convolution c;
  const double *x, *w, *y; /* or their gradients; NULL for the one being computed */
  int64_t x_area, y_area, taps;
  bool tainted; /* the factor that faces the padding is not all finite */
} operands;

static operands operands_of(const evaluation *e) {
  convolution c = convolution_of(e->problem);
  const double *const *inputs = e->request->inputs;
  int facing = om_is_op(e->problem, "conv.wgrad") ? c.y : c.w;
  return (operands){
      c,
      inputs[c.x],
      inputs[c.w],
      inputs[c.y],
      volume(c.window.x),
      volume(c.window.y),
      volume(c.window.kernel),
      !all_finite(inputs[facing], om_element_count(om_tensor_at(e->problem, facing)))};
}

/* Planes and filters, by their channel within a group. */
static const double *x_plane(const operands *o, int64_t n, int64_t group, int64_t in) {
  return o->x + ((n * o->c.groups + group) * o->c.in + in) * o->x_area;
}

static const double *y_plane(const operands *o, int64_t n, int64_t group, int64_t out) {
  return o->y + ((n * o->c.groups + group) * o->c.out + out) * o->y_area;
}

static const double *filter(const operands *o, int64_t group, int64_t out, int64_t in) {
  return o->w + ((group * o->c.out + out) * o->c.in + in) * o->taps;
}

/* The place in y from which a tap meets a place in x, along one axis; -1 if there is none. */
static int64_t y_coordinate(const window *w, int axis, int64_t x, int64_t tap) {
  int64_t distance = x - x_coordinate(w, axis, 0, tap), y = distance / w->stride.at[axis];
  return distance >= 0 && y * w->stride.at[axis] == distance && y < w->y.at[axis] ? y : -1;
}

/* A kernel may skip the padding or multiply by its zeros, which differ on NaN and Inf. So a sum
 * that is short of its full `rows` of `length` terms is unspecified if those of one factor hold
 * any. */
static sum unless_tainted(const operands *o, sum s, const double *factor, int64_t rows,
                          int64_t row_step, int64_t length) {
  for (int64_t row = 0; o->tainted && s.count < (double)(rows * length) && row < rows; row++)
    if (!all_finite(factor + row * row_step, length))
      s.unspecified = true;
  return s;
}

static void y_run(const void *data, int64_t index, int64_t count, sum *sums) {
  const operands *o = data;
  const window *w = &o->c.window;
  int64_t plane = index / o->y_area, out = plane % o->c.out;
  int64_t group = plane / o->c.out % o->c.groups, n = plane / o->c.out / o->c.groups;
  point y = point_at(w->y, index % o->y_area), tap = {{0}}, x;
  int64_t start = y.at[2];
  do {
    interval row = reach(w, 2, tap.at[2]);
    y.at[2] = larger(row.first, start);
    int64_t reached = smaller(row.end, start + count) - y.at[2];
    if (reached > 0 && meets_x(w, y, tap, &x))
      add_products_to((neighbours){sums + y.at[2] - start, reached, 1, w->stride.at[2]},
                      x_plane(o, n, group, 0) + index_of(w->x, x), o->x_area,
                      filter(o, group, out, 0) + index_of(w->kernel, tap), o->taps, o->c.in);
  } while (advance(w->kernel, &tap));
  for (int64_t i = 0; i < count; i++)
    sums[i] = unless_tainted(o, sums[i], filter(o, group, out, 0), o->c.in, o->taps, o->taps);
}

static void dx_run(const void *data, int64_t index, int64_t count, sum *sums) {
  const operands *o = data;
  const window *w = &o->c.window;
  int64_t plane = index / o->x_area, in = plane % o->c.in;
  int64_t group = plane / o->c.in % o->c.groups, n = plane / o->c.in / o->c.groups;
  point x = point_at(w->x, index % o->x_area), tap = {{0}};
  /* The run, as if it were all of x's row. */
  window part = *w;
  part.pad.at[2] += x.at[2];
  part.x.at[2] = count;
  do {
    interval row = reach(&part, 2, tap.at[2]);
    point y = {{y_coordinate(w, 0, x.at[0], tap.at[0]), y_coordinate(w, 1, x.at[1], tap.at[1]),
                row.first}};
    if (y.at[0] >= 0 && y.at[1] >= 0 && row.first < row.end)
      add_products_to((neighbours){sums + x_coordinate(&part, 2, row.first, tap.at[2]),
                                   row.end - row.first, w->stride.at[2], 1},
                      y_plane(o, n, group, 0) + index_of(w->y, y), o->y_area,
                      filter(o, group, 0, in) + index_of(w->kernel, tap), o->c.in * o->taps,
                      o->c.out);
  } while (advance(w->kernel, &tap));
  for (int64_t i = 0; i < count; i++)
    sums[i] =
        unless_tainted(o, sums[i], filter(o, group, 0, in), o->c.out, o->c.in * o->taps, o->taps);
}

static sum dw_at(const void *data, int64_t index) {
  const operands *o = data;
  const window *w = &o->c.window;
  int64_t pair = index / o->taps, in = pair % o->c.in;
  int64_t out = pair / o->c.in % o->c.out, group = pair / o->c.in / o->c.out;
  point tap = point_at(w->kernel, index % o->taps), x;
  interval row = reach(w, 2, tap.at[2]);
  sum s = {0};
  for (int64_t n = 0; n < o->c.batch && row.first < row.end; n++)
    for (point y = {{0, 0, row.first}}; y.at[0] < w->y.at[0]; y.at[0]++)
      for (y.at[1] = 0; y.at[1] < w->y.at[1]; y.at[1]++)
        if (meets_x(w, y, tap, &x))
          add_products(&s, y_plane(o, n, group, out) + index_of(w->y, y), 1,
                       x_plane(o, n, group, in) + index_of(w->x, x), w->stride.at[2],
                       row.end - row.first);
  return unless_tainted(o, s, y_plane(o, 0, group, out), o->c.batch,
                        o->c.groups * o->c.out * o->y_area, o->y_area);
}

static void dw_run(const void *data, int64_t index, int64_t count, sum *sums) {
  for (int64_t i = 0; i < count; i++)
    sums[i] = dw_at(data, index + i);
}

static void dbias_run(const void *data, int64_t channel, int64_t count, sum *sums) {
  static const double one = 1;
  const operands *o = data;
  for (int64_t n = 0; n < o->c.batch; n++)
    add_products_to((neighbours){sums, count, 1, o->y_area}, y_plane(o, n, 0, channel), 1, &one, 0,
                    o->y_area);
}

void evaluate_conv_fwd(const evaluation *e) {
  operands o = operands_of(e);
  evaluate_products(e, &(products){"y", 1, input_named(e, "bias"), 1, y_run, &o});
}

void evaluate_conv_dgrad(const evaluation *e) {
  operands o = operands_of(e);
  evaluate_products(e, &(products){"dx", 1, NULL, 1, dx_run, &o});
}

void evaluate_conv_wgrad(const evaluation *e) {
  operands o = operands_of(e);
  evaluate_products(e, &(products){"dw", 0, NULL, 1, dw_run, &o});
  if (o.c.bias >= 0)
    evaluate_products(e, &(products){"dbias", 0, NULL, 1, dbias_run, &o});
}
