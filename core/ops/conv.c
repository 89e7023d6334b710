/* Convolution, as cross-correlation over one to three spatial axes, in its three passes. */
#include <inttypes.h>

#include "core/base/text.h"
#include "core/ops/catalogue.h"
#include "core/ops/scaling.h"
#include "core/reference/products.h"
#include "core/reference/sliding.h"

static int spatial_rank(const om_case *c) {
  return om_case_value(c, "x")->count - 2;
}

static int64_t padded_size(const om_case *c, int axis) {
  return om_case_list(c, "x")[2 + axis] + om_case_list(c, "pad")[axis] +
         om_case_list(c, "pad_end")[axis];
}

/* A double, since it may overflow until `check` has passed. */
static double window_size(const om_case *c, int axis) {
  return (double)(om_case_list(c, "w")[2 + axis] - 1) * (double)om_case_list(c, "dilation")[axis] +
         1;
}

static bool check(const om_case *c, GError **error) {
  om_shape x = om_case_shape(c, "x"), w = om_case_shape(c, "w");
  int64_t groups = om_case_integer(c, "groups"), channels = x.dims[1];
  if (x.rank != w.rank)
    return om_fail(error, "x has %d axes but w has %d", x.rank, w.rank);
  if (channels % groups || channels / groups != w.dims[1]) {
    om_set_error(error, "w has %" PRId64 " input channels but x has %" PRId64, w.dims[1], channels);
    if (groups > 1)
      om_extend_error(error, " in %" PRId64 " groups", groups);
    if (channels % w.dims[1] == 0)
      om_extend_error(error, "; did you mean groups=%" PRId64 "?", channels / w.dims[1]);
    return false;
  }
  if (w.dims[0] % groups)
    return om_fail(error, "groups=%" PRId64 " does not divide w's %" PRId64 " output channels",
                   groups, w.dims[0]);
  for (int axis = 0; axis < spatial_rank(c); axis++)
    if (window_size(c, axis) > (double)padded_size(c, axis))
      return om_fail(error,
                     "along axis %d, w spans %.0f with its dilation, but x has only %" PRId64
                     " with its padding",
                     2 + axis, window_size(c, axis), padded_size(c, axis));
  return true;
}

static om_shape y_shape(const om_case *c) {
  om_shape y = om_case_shape(c, "x");
  y.dims[1] = om_case_list(c, "w")[0];
  for (int axis = 0; axis < spatial_rank(c); axis++)
    y.dims[2 + axis] =
        (padded_size(c, axis) - (int64_t)window_size(c, axis)) / om_case_list(c, "stride")[axis] +
        1;
  return y;
}

static om_shape bias_shape(const om_case *c) {
  return (om_shape){1, {om_case_list(c, "w")[0]}};
}

/* Each pass sums the same products of x, w and y, for another of the three. */
typedef struct {
  int x, w, y;                    /* places among the tensors, of each or of its gradient */
  int64_t batch, groups, in, out; /* channels are per group */
  sliding s;
} geometry;

static int place_among(const om_tensor *tensors, const char *gradient) {
  int place = 0;
  while (!om_same(tensors[place].name, gradient) && !om_same(tensors[place].name, gradient + 1))
    place++;
  return place;
}

/* From the tensors and not the keys that give their shapes, so that it holds for a tile too. */
static geometry geometry_from(const om_tensor *tensors, const int64_t *stride, const int64_t *pad,
                              const int64_t *dilation) {
  geometry g = {place_among(tensors, "dx"), place_among(tensors, "dw"), place_among(tensors, "dy")};
  const om_tensor *x = &tensors[g.x], *w = &tensors[g.w];
  g.batch = x->dims[0];
  g.in = w->dims[1];
  g.groups = x->dims[1] / g.in;
  g.out = w->dims[0] / g.groups;
  g.s = sliding_over(x, &tensors[g.y], w->dims + 2, stride, pad, dilation);
  return g;
}

static geometry geometry_of(const om_case *c) {
  return geometry_from(c->tensors, om_case_list(c, "stride"), om_case_list(c, "pad"),
                       om_case_list(c, "dilation"));
}

static om_work work(const om_case *c) {
  geometry g = geometry_of(c);
  double flops = 2 * (double)om_element_count(&c->tensors[g.y]) * (double)(g.in * g.s.taps);
  return (om_work){flops, c->op == &om_conv_fwd     ? g.in * g.s.taps
                          : c->op == &om_conv_dgrad ? g.out * g.s.taps
                                                    : g.batch * g.s.windows};
}

/* Where planes and filters start, by their channel within a group. */
static int64_t x_plane(const geometry *g, int64_t n, int64_t group, int64_t in) {
  return ((n * g->groups + group) * g->in + in) * g->s.places;
}

static int64_t y_plane(const geometry *g, int64_t n, int64_t group, int64_t out) {
  return ((n * g->groups + group) * g->out + out) * g->s.windows;
}

static int64_t filter(const geometry *g, int64_t group, int64_t out, int64_t in) {
  return ((group * g->out + out) * g->in + in) * g->s.taps;
}

static void uses_of_weight(const om_case *c, int64_t weight, om_use_function *use, void *data) {
  geometry g = geometry_of(c);
  coordinates tap = COORDINATES(&g.s, kernel, weight % g.s.taps);
  int64_t in = weight / g.s.taps % g.in, k = weight / g.s.taps / g.in;
  for (int64_t n = 0; n < g.batch; n++)
    for (int64_t window = 0; window < g.s.windows; window++) {
      int64_t place = place_under(&g.s, COORDINATES(&g.s, windows, window), tap);
      int64_t x = x_plane(&g, n, k / g.out, in) + place, y = y_plane(&g, n, 0, k) + window;
      if (place >= 0)
        c->op == &om_conv_fwd ? use(y, x, data) : use(x, y, data);
    }
}

static void uses_of_dy(const om_case *c, int64_t dy, om_use_function *use, void *data) {
  geometry g = geometry_of(c);
  coordinates window = COORDINATES(&g.s, windows, dy % g.s.windows);
  int64_t plane = dy / g.s.windows, k = plane % (g.groups * g.out), n = plane / (g.groups * g.out);
  for (int64_t in = 0; in < g.in; in++)
    FOR_EACH_TAP (tap, &g.s) {
      int64_t place = place_under(&g.s, window, tap);
      if (place >= 0)
        use(filter(&g, 0, k, in) + tap_number(&g.s, tap), x_plane(&g, n, k / g.out, in) + place,
            data);
    }
}

typedef struct {
  geometry g;
  const double *x, *w, *y; /* or their gradients; NULL for the one being computed */
  bool tainted;            /* the factor that faces the padding is not all finite */
} operands;

static operands operands_of(const evaluation *e) {
  const om_problem *problem = e->problem;
  geometry g = geometry_from(om_tensor_at(problem, 0), om_integers(problem, "stride"),
                             om_integers(problem, "pad"), om_integers(problem, "dilation"));
  const double *const *inputs = e->request->inputs;
  int facing = om_is_op(problem, "conv.wgrad") ? g.y : g.w;
  return (operands){
      g, .x = inputs[g.x], .w = inputs[g.w], .y = inputs[g.y],
      .tainted = !om_all_finite(inputs[facing], om_element_count(om_tensor_at(problem, facing)))};
}

/* A kernel may skip the padding or multiply by its zeros, which differ on NaN and Inf. So a sum
 * that is short of its full `rows` of `length` terms is unspecified if those of one factor hold
 * any. */
static sum unless_tainted(const operands *o, sum s, const double *factor, int64_t rows,
                          int64_t row_step, int64_t length) {
  for (int64_t row = 0; o->tainted && s.count < (double)(rows * length) && row < rows; row++)
    if (!om_all_finite(factor + row * row_step, length))
      s.unspecified = true;
  return s;
}

static void y_run(const void *data, int64_t index, int64_t count, sum *sums) {
  const operands *o = data;
  const geometry *g = &o->g;
  const sliding *s = &g->s;
  int64_t plane = index / s->windows, group = plane / g->out % g->groups;
  const double *x = o->x + x_plane(g, plane / g->out / g->groups, group, 0);
  const double *w = o->w + filter(g, group, plane % g->out, 0);
  coordinates window = COORDINATES(s, windows, index % s->windows);
  FOR_EACH_TAP (tap, s) {
    int64_t row = row_under(s, window, tap), start = tap_place(&s->width, window.w, tap.w);
    interval run = steps_within(start, s->width.stride, count, s->width.size);
    if (row >= 0 && run.first < run.end)
      add_products_to((neighbours){sums + run.first, run.end - run.first, 1, s->width.stride},
                      x + row + start + run.first * s->width.stride, s->places,
                      w + tap_number(s, tap), s->taps, g->in);
  }
  for (int64_t i = 0; i < count; i++)
    sums[i] = unless_tainted(o, sums[i], w, g->in, s->taps, s->taps);
}

static void dx_run(const void *data, int64_t index, int64_t count, sum *sums) {
  const operands *o = data;
  const geometry *g = &o->g;
  const sliding *s = &g->s;
  int64_t plane = index / s->places, group = plane / g->in % g->groups;
  const double *dy = o->y + y_plane(g, plane / g->in / g->groups, group, 0);
  const double *w = o->w + filter(g, group, 0, plane % g->in);
  coordinates place = COORDINATES(s, size, index % s->places);
  FOR_EACH_TAP (tap, s) {
    int64_t d = window_reaching(&s->depth, place.d, tap.d),
            h = window_reaching(&s->height, place.h, tap.h);
    int64_t start = tap_place(&s->width, 0, tap.w) - place.w;
    interval run = steps_within(start, s->width.stride, s->width.windows, count);
    if (d >= 0 && h >= 0 && run.first < run.end)
      add_products_to((neighbours){sums + start + run.first * s->width.stride, run.end - run.first,
                                   s->width.stride, 1},
                      dy + (d * s->height.windows + h) * s->width.windows + run.first, s->windows,
                      w + tap_number(s, tap), g->in * s->taps, g->out);
  }
  for (int64_t i = 0; i < count; i++)
    sums[i] = unless_tainted(o, sums[i], w, g->out, g->in * s->taps, s->taps);
}

static sum dw_at(const operands *o, int64_t index) {
  const geometry *g = &o->g;
  const sliding *s = &g->s;
  int64_t in = index / s->taps % g->in, k = index / s->taps / g->in;
  coordinates tap = COORDINATES(s, kernel, index % s->taps);
  interval depths = windows_in_x(&s->depth, tap.d), heights = windows_in_x(&s->height, tap.h),
           run = windows_in_x(&s->width, tap.w);
  sum all = {0};
  for (int64_t n = 0; n < g->batch && run.first < run.end; n++)
    for (int64_t d = depths.first; d < depths.end; d++)
      for (int64_t h = heights.first; h < heights.end; h++)
        add_products(&all,
                     o->y + y_plane(g, n, 0, k) + (d * s->height.windows + h) * s->width.windows +
                         run.first,
                     1,
                     o->x + x_plane(g, n, k / g->out, in) +
                         place_under(s, (coordinates){d, h, run.first}, tap),
                     s->width.stride, run.end - run.first);
  return unless_tainted(o, all, o->y + y_plane(g, 0, 0, k), g->batch, y_plane(g, 1, 0, 0),
                        s->windows);
}

static void dw_run(const void *data, int64_t index, int64_t count, sum *sums) {
  for (int64_t i = 0; i < count; i++)
    sums[i] = dw_at(data, index + i);
}

static void dbias_run(const void *data, int64_t channel, int64_t count, sum *sums) {
  static const double one = 1;
  const operands *o = data;
  for (int64_t n = 0; n < o->g.batch; n++)
    add_products_to((neighbours){sums, count, 1, o->g.s.windows},
                    o->y + y_plane(&o->g, n, 0, channel), 1, &one, 0, o->g.s.windows);
}

static void sum_into(const evaluation *e, products p) {
  operands o = operands_of(e);
  p.alpha = 1;
  p.operands = &o;
  evaluate_products(e, &p);
}

static void evaluate_conv_fwd(const evaluation *e) {
  sum_into(e, (products){"y", .channel_axis = 1, .bias = input_named(e, "bias"), .sum_run = y_run});
}

static void evaluate_conv_dgrad(const evaluation *e) {
  sum_into(e, (products){"dx", .channel_axis = 1, .sum_run = dx_run});
}

static void evaluate_conv_wgrad(const evaluation *e) {
  sum_into(e, (products){"dw", .sum_run = dw_run});
  if (om_tensor_named(e->problem, "dbias"))
    sum_into(e, (products){"dbias", .sum_run = dbias_run});
}

static bool has_taps(const om_case *c) {
  return om_shape_count(om_case_shape(c, "w"), 2) > 1;
}

static const om_key_rule x = {"x", OM_SHAPE_KEY, NULL, "NxC and 1 to 3 spatial axes",
                              .range = {3, 5}};
static const om_key_rule w = {"w", OM_SHAPE_KEY, NULL, "KxC/groups and the kernel's size",
                              .range = {3, 5}};
static const om_key_rule stride = {
    "stride", OM_LIST_KEY, "1", "between windows", .range = {1, INT32_MAX}, .length = spatial_rank};
static const om_key_rule pad = {
    "pad", OM_LIST_KEY, "0", "zeros before x", .range = {0, INT32_MAX}, .length = spatial_rank};
static const om_key_rule pad_end = {"pad_end",
                                    OM_LIST_KEY,
                                    "pad",
                                    "zeros after x",
                                    .range = {0, INT32_MAX},
                                    .length = spatial_rank};
static const om_key_rule dilation = {"dilation",
                                     OM_LIST_KEY,
                                     "1",
                                     "between a window's taps",
                                     .range = {1, INT32_MAX},
                                     .length = spatial_rank,
                                     .matters = has_taps};
static const om_key_rule groups = {"groups", OM_INTEGER_KEY, "1", "of channels, convolved apart",
                                   .range = {1, INT32_MAX}};

static const om_key_rule x_scale =
    OM_GRID_KEY("x_scale", "the number of blocks along each axis of x; each has a scale");
static const om_key_rule w_scale =
    OM_GRID_KEY("w_scale", "the same for w: Kx1x1x1 gives each output channel one");
static const om_key_rule x_zero =
    OM_GRID_KEY("x_zero", "likewise for zero points. The padding is a real 0");
static const om_key_rule w_zero = OM_GRID_KEY("w_zero", "the same for w");

#define KEYS &x, &w, &stride, &pad, &pad_end, &dilation, &groups, &om_bias_key, &om_beta_key

static const om_axis_rule group = {"groups"}, in = {"input channels"}, out = {"output channels"},
                          taps = {"taps", OM_SPATIAL_AXES},
                          windows = {"positions", OM_SPATIAL_AXES};

#define LIKE_X .shaped_by = "x", .axes = {&om_batch, &group, &om_times, &in, &om_positions}
#define LIKE_W .shaped_by = "w", .axes = {&group, &om_times, &out, &in, &taps}
#define LIKE_Y .shape = y_shape, .axes = {&om_batch, &group, &om_times, &out, &windows}
#define LIKE_BIAS .shape = bias_shape, .axes = {&group, &om_times, &out}, .only_with = "bias"

const om_op om_conv_fwd = {
    .name = "conv.fwd",
    .also_called = "convolution",
    .summary = "convolution (cross-correlation)",
    .example = "conv.fwd x=8x64x56x56 w=64x64x3x3 pad=1",
    .small_example = "conv.fwd x=3x8x5x8 w=8x8x3x3 pad=1 bias=1",
    .keys = OM_KEYS(KEYS, &x_scale, &w_scale, &x_zero, &w_zero),
    .tensors = OM_TENSORS(
        {"x", OM_READ, LIKE_X, .role = OM_RIGHT, .other_types = OM_CODE_TYPES},
        {"w", OM_READ, LIKE_W, .role = OM_LEFT, .other_types = OM_CODE_TYPES},
        {"bias", OM_READ, LIKE_BIAS, .role = OM_ADDEND, .other_types = 1 << OM_I32},
        OM_SCALE_OF("x"), OM_SCALE_OF("w"), OM_ZERO_POINT_OF("x"), OM_ZERO_POINT_OF("w"),
        {"y", OM_WRITE, LIKE_Y, .read_with = "beta", .role = OM_SUM, .other_types = 1 << OM_I32}),
    .check_types = om_check_scaled_product,
    .free = {&om_batch, &group, &out},
    .reductions = OM_REDUCTIONS({"w", OM_MULTIPLIED, {&in, &taps}}),
    .check = check,
    .work = work,
    .uses = uses_of_weight,
    .reference = {evaluate_conv_fwd},
};

const om_op om_conv_dgrad = {
    .name = "conv.dgrad",
    .also_called =
        "conv.bwd convolution.bwd conv.bwd_data conv.bprop conv_transpose deconv deconvolution",
    .summary = "convolution's gradient for its input; also the transposed convolution",
    .example = "conv.dgrad x=8x64x56x56 w=128x64x3x3 stride=2 pad=1",
    .small_example = "conv.dgrad x=3x8x5x8 w=8x8x3x3 pad=1",
    .keys = OM_KEYS(&x, &w, &stride, &pad, &pad_end, &dilation, &groups, &om_beta_key),
    .tensors = OM_TENSORS({"dy", OM_READ, LIKE_Y, .role = OM_RIGHT},
                          {"w", OM_READ, LIKE_W, .role = OM_LEFT},
                          {"dx", OM_WRITE, LIKE_X, .read_with = "beta", .role = OM_SUM}),
    .free = {&om_batch, &group, &in},
    .reductions = OM_REDUCTIONS({"w", OM_MULTIPLIED, {&out, &taps}}),
    .check = check,
    .work = work,
    .uses = uses_of_weight,
    .reference = {evaluate_conv_dgrad},
};

const om_op om_conv_wgrad = {
    .name = "conv.wgrad",
    .also_called = "conv.bwd_weights conv.bwd_filter",
    .summary = "convolution's gradients for its weights and bias",
    .example = "conv.wgrad x=32x64x2000 w=64x64x3 pad=128 dilation=128",
    .small_example = "conv.wgrad x=3x8x5x8 w=8x8x3x3 pad=1 bias=1",
    .keys = OM_KEYS(KEYS),
    .tensors = OM_TENSORS({"x", OM_READ, LIKE_X, .role = OM_RIGHT},
                          {"dy", OM_READ, LIKE_Y, .role = OM_LEFT},
                          {"dw", OM_WRITE, LIKE_W, .read_with = "beta", .role = OM_SUM},
                          {"dbias", OM_WRITE, LIKE_BIAS}),
    .free = {&group, &out, &in},
    .reductions = OM_REDUCTIONS({"dy", OM_MULTIPLIED, {&om_batch, &windows}}),
    .check = check,
    .work = work,
    .uses = uses_of_dy,
    .reference = {evaluate_conv_wgrad},
};
