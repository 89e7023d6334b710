/* Convolution, as cross-correlation over one to three spatial axes, in its three passes. */
#include <inttypes.h>

#include "core/ops/catalogue.h"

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

typedef struct {
  int64_t batch, in, out; /* channels are per group */
  int64_t x_area, y_area, taps;
  om_shape x, w, y;
  const int64_t *stride, *pad, *dilation;
  double flops;
} geometry;

static om_shape shape_of(const om_case *c, const char *gradient) {
  int index = om_case_tensor(c, gradient);
  const om_tensor *tensor = &c->tensors[index >= 0 ? index : om_case_tensor(c, gradient + 1)];
  om_shape shape = {tensor->rank};
  memcpy(shape.dims, tensor->dims, sizeof shape.dims);
  return shape;
}

/* From the tensors and not the keys, so that it holds for a tile too. */
static geometry geometry_of(const om_case *c) {
  om_shape x = shape_of(c, "dx"), w = shape_of(c, "dw"), y = shape_of(c, "dy");
  int64_t groups = x.dims[1] / w.dims[1];
  return (geometry){.batch = x.dims[0],
                    .in = w.dims[1],
                    .out = w.dims[0] / groups,
                    .x_area = om_shape_count(x, 2),
                    .y_area = om_shape_count(y, 2),
                    .taps = om_shape_count(w, 2),
                    .x = x,
                    .w = w,
                    .y = y,
                    .stride = om_case_list(c, "stride"),
                    .pad = om_case_list(c, "pad"),
                    .dilation = om_case_list(c, "dilation"),
                    .flops = 2 * (double)om_shape_count(y, 0) * (double)om_shape_count(w, 1)};
}

static om_work fwd_work(const om_case *c) {
  geometry g = geometry_of(c);
  return (om_work){g.flops, g.in * g.taps};
}

static om_work dgrad_work(const om_case *c) {
  geometry g = geometry_of(c);
  return (om_work){g.flops, g.out * g.taps};
}

static om_work wgrad_work(const om_case *c) {
  geometry g = geometry_of(c);
  return (om_work){g.flops, g.batch * g.y_area};
}

/* The element of x that a tap meets at one position of y, or -1 in the padding. */
static int64_t x_element(const geometry *g, int64_t n, int64_t k, int64_t channel, int64_t position,
                         int64_t tap) {
  int64_t element = (n * g->x.dims[1] + k / g->out * g->in + channel) * g->x_area, stride = 1;
  for (int axis = g->x.rank - 1; axis >= 2; axis--) {
    int64_t at = position % g->y.dims[axis] * g->stride[axis - 2] - g->pad[axis - 2] +
                 tap % g->w.dims[axis] * g->dilation[axis - 2];
    if (at < 0 || at >= g->x.dims[axis])
      return -1;
    element += at * stride;
    stride *= g->x.dims[axis];
    position /= g->y.dims[axis];
    tap /= g->w.dims[axis];
  }
  return element;
}

static void uses_of_weight(const om_case *c, int64_t weight, om_use_function *use, void *data) {
  geometry g = geometry_of(c);
  int64_t tap = weight % g.taps, channel = weight / g.taps % g.in, k = weight / g.taps / g.in;
  for (int64_t n = 0; n < g.batch; n++)
    for (int64_t position = 0; position < g.y_area; position++) {
      int64_t x = x_element(&g, n, k, channel, position, tap);
      int64_t y = (n * g.y.dims[1] + k) * g.y_area + position;
      if (x >= 0)
        c->op == &om_conv_fwd ? use(y, x, data) : use(x, y, data);
    }
}

static void uses_of_dy(const om_case *c, int64_t dy, om_use_function *use, void *data) {
  geometry g = geometry_of(c);
  int64_t position = dy % g.y_area, k = dy / g.y_area % g.y.dims[1],
          n = dy / g.y_area / g.y.dims[1];
  for (int64_t channel = 0; channel < g.in; channel++)
    for (int64_t tap = 0; tap < g.taps; tap++) {
      int64_t x = x_element(&g, n, k, channel, position, tap);
      if (x >= 0)
        use((k * g.in + channel) * g.taps + tap, x, data);
    }
}

static bool has_taps(const om_case *c) {
  return om_shape_count(om_case_shape(c, "w"), 2) > 1;
}

static const om_key_rule x = {"x", OM_SHAPE_KEY, NULL, "NxC and 1 to 3 spatial axes", {3, 5}};
static const om_key_rule w = {"w", OM_SHAPE_KEY, NULL, "KxC/groups and the kernel's size", {3, 5}};
static const om_key_rule stride = {"stride",          OM_LIST_KEY,    "1",
                                   "between windows", {1, INT32_MAX}, spatial_rank};
static const om_key_rule pad = {"pad",          OM_LIST_KEY, "0", "zeros before x",
                                {0, INT32_MAX}, spatial_rank};
static const om_key_rule pad_end = {"pad_end",       OM_LIST_KEY,    "pad",
                                    "zeros after x", {0, INT32_MAX}, spatial_rank};
static const om_key_rule dilation = {
    "dilation",   OM_LIST_KEY,        "1", "between a window's taps", {1, INT32_MAX},
    spatial_rank, .matters = has_taps};
static const om_key_rule groups = {
    "groups", OM_INTEGER_KEY, "1", "of channels, convolved apart", {1, INT32_MAX}};

static const om_key_rule *const keys[] = {&x,        &w,      &stride,      &pad,         &pad_end,
                                          &dilation, &groups, &om_bias_key, &om_beta_key, NULL};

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
    .keys = keys,
    .tensors = OM_TENSORS({"x", OM_READ, LIKE_X, .role = OM_RIGHT},
                          {"w", OM_READ, LIKE_W, .role = OM_LEFT},
                          {"bias", OM_READ, LIKE_BIAS, .role = OM_ADDEND},
                          {"y", OM_WRITE, LIKE_Y, .read_with = "beta", .role = OM_SUM}),
    .free = {&om_batch, &group, &out},
    .reductions = OM_REDUCTIONS({"w", OM_MULTIPLIED, {&in, &taps}}),
    .check = check,
    .work = fwd_work,
    .uses = uses_of_weight,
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
    .work = dgrad_work,
    .uses = uses_of_weight,
};

const om_op om_conv_wgrad = {
    .name = "conv.wgrad",
    .also_called = "conv.bwd_weights conv.bwd_filter",
    .summary = "convolution's gradients for its weights and bias",
    .example = "conv.wgrad x=32x64x2000 w=64x64x3 pad=128 dilation=128",
    .small_example = "conv.wgrad x=3x8x5x8 w=8x8x3x3 pad=1 bias=1",
    .keys = keys,
    .tensors = OM_TENSORS({"x", OM_READ, LIKE_X, .role = OM_RIGHT},
                          {"dy", OM_READ, LIKE_Y, .role = OM_LEFT},
                          {"dw", OM_WRITE, LIKE_W, .read_with = "beta", .role = OM_SUM},
                          {"dbias", OM_WRITE, LIKE_BIAS}),
    .free = {&group, &out, &in},
    .reductions = OM_REDUCTIONS({"dy", OM_MULTIPLIED, {&om_batch, &windows}}),
    .check = check,
    .work = wgrad_work,
    .uses = uses_of_dy,
};
