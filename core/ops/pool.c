/* Max and average pooling over one to three spatial axes. */
#include <inttypes.h>

#include "core/ops/catalogue.h"
#include "core/reference/evaluation.h"
#include "core/reference/sliding.h"

static int spatial_rank(const om_case *c) {
  return om_case_value(c, "x")->count - 2;
}

/* It lacks the number of windows. */
static slide slide_of(const om_case *c, int axis) {
  bool dilates = om_op_key_index(c->op, "dilation") >= 0;
  return (slide){.size = om_case_list(c, "x")[2 + axis],
                 .kernel = om_case_list(c, "kernel")[axis],
                 .stride = om_case_list(c, "stride")[axis],
                 .pad = om_case_list(c, "pad")[axis],
                 .dilation = dilates ? om_case_list(c, "dilation")[axis] : 1};
}

static int64_t span_of(slide s) {
  return (s.kernel - 1) * s.dilation + 1;
}

/* With `ceil`, a last window may hang over the end, so long as it starts within x. */
static int64_t window_count(slide s, bool ceil) {
  int64_t room = s.size + 2 * s.pad - span_of(s), count = room / s.stride + 1;
  return count + (ceil && room % s.stride && count * s.stride < s.size + s.pad);
}

static bool check(const om_case *c, GError **error) {
  for (int axis = 0; axis < spatial_rank(c); axis++) {
    slide s = slide_of(c, axis);
    if (2 * s.pad > s.kernel)
      return om_fail(error, "pad=%" PRId64 " is more than half of kernel=%" PRId64, s.pad,
                     s.kernel);
    if (span_of(s) > s.size + 2 * s.pad)
      return om_fail(error,
                     "along axis %d, kernel spans %" PRId64 ", but x has only %" PRId64
                     " with its padding",
                     2 + axis, span_of(s), s.size + 2 * s.pad);
    /* Only then can a window step over all of x, and only the first one. */
    if (s.dilation > s.size && s.pad && (s.dilation - s.pad % s.dilation) % s.dilation >= s.size)
      return om_fail(error, "along axis %d, dilation=%" PRId64 " leaves a window with only padding",
                     2 + axis, s.dilation);
  }
  return true;
}

static om_shape y_shape(const om_case *c) {
  om_shape y = om_case_shape(c, "x");
  for (int axis = 0; axis < spatial_rank(c); axis++)
    y.dims[2 + axis] = window_count(slide_of(c, axis), om_case_integer(c, "ceil"));
  return y;
}

static bool ceil_matters(const om_case *c) {
  for (int axis = 0; axis < spatial_rank(c); axis++)
    if (window_count(slide_of(c, axis), true) != window_count(slide_of(c, axis), false))
      return true;
  return false;
}

static bool is_padded(const om_case *c) {
  for (int axis = 0; axis < spatial_rank(c); axis++)
    if (slide_of(c, axis).pad)
      return true;
  return false;
}

static om_work work(const om_case *c) {
  double flops = (double)om_shape_count(y_shape(c), 0);
  for (int axis = 0; axis < spatial_rank(c); axis++)
    flops *= (double)slide_of(c, axis).kernel;
  return (om_work){flops};
}

static om_index_rule places_in_plane(const om_case *c) {
  return (om_index_rule){om_shape_count(om_case_shape(c, "x"), 2)};
}

static int64_t select_in_windows(const om_selection *s) {
  const om_tensor *y = &s->c->tensors[1];
  int rank = spatial_rank(s->c);
  slide slides[3];
  for (int axis = 0; axis < rank; axis++)
    slides[axis] = slide_of(s->c, axis);
  int64_t plane = places_in_plane(s->c).limit;
  for (int64_t i = 0, count = om_element_count(y); i < count; i++) {
    if (s->indices[i] < 0 || s->indices[i] >= (double)plane)
      return i;
    int64_t place = (int64_t)s->indices[i], window = i;
    for (int axis = rank - 1; axis >= 0; axis--) {
      slide a = slides[axis];
      int64_t distance = place % a.size - tap_place(&a, window % y->dims[2 + axis], 0);
      if (distance < 0 || distance >= span_of(a) || distance % a.dilation)
        return i;
      place /= a.size;
      window /= y->dims[2 + axis];
    }
    s->indices[i] = s->x[window * plane + (int64_t)s->indices[i]];
  }
  return -1;
}

static sliding sliding_of(const evaluation *e, const char *x, const char *y) {
  const om_problem *p = e->problem;
  return sliding_over(om_tensor_named(p, x), om_tensor_named(p, y), om_integers(p, "kernel"),
                      om_integers(p, "stride"), om_integers(p, "pad"), om_integers(p, "dilation"));
}

/* Takes each place of the plane that a window covers. */
#define FOR_EACH_PLACE(place, s, window)                                                           \
  FOR_EACH_TAP (tap_, s)                                                                           \
    for (int64_t place = place_under(s, window, tap_); (place) >= 0; (place) = -1)

/* What hangs over the end of the padding never counts. */
static int64_t counted_taps(const slide *s, int64_t window, bool count_pad) {
  int64_t margin = count_pad ? s->pad : 0, start = tap_place(s, window, 0);
  return MIN(start + s->kernel, s->size + margin) - MAX(start, -margin);
}

static bounded divisor_of(const sliding *s, coordinates window, bool count_pad) {
  return exact((double)counted_taps(&s->depth, window.d, count_pad) *
               (double)counted_taps(&s->height, window.h, count_pad) *
               (double)counted_taps(&s->width, window.w, count_pad));
}

static void evaluate_maxpool_fwd(const evaluation *e) {
  sliding s = sliding_of(e, "x", "y");
  const double *x = input_named(e, "x");
  output y = output_named(e, "y"), indices = output_named(e, "indices");
  FOR_SHARE (e, i, om_element_count(y.tensor)) {
    const double *plane = x + i / s.windows * s.places;
    coordinates window = COORDINATES(&s, windows, i % s.windows);
    int64_t best = -1; /* the first largest, or the last NaN */
    FOR_EACH_PLACE (place, &s, window)
      if (best < 0 || plane[place] > plane[best] || isnan(plane[place]))
        best = place;
    put(&y, i, exact(plane[best]));
    if (indices.tensor)
      put(&indices, i, exact((double)best));
  }
}

static void evaluate_avgpool_fwd(const evaluation *e) {
  const arithmetic *m = &e->arithmetic;
  sliding s = sliding_of(e, "x", "y");
  const double *x = input_named(e, "x");
  output y = output_named(e, "y");
  bool count_pad = om_integer(e->problem, "count_pad");
  FOR_SHARE (e, i, om_element_count(y.tensor)) {
    const double *plane = x + i / s.windows * s.places;
    coordinates window = COORDINATES(&s, windows, i % s.windows);
    sum all = {0};
    FOR_EACH_PLACE (place, &s, window)
      accumulate(&all, exact(plane[place]));
    put(&y, i, divide(m, total(m, &all), divisor_of(&s, window, count_pad)));
  }
}

/* Adds the gradients of one plane's windows to the sums of its places. */
typedef void spread_function(const evaluation *e, const sliding *s, int64_t plane, sum *sums);

static void spread_gradients(const evaluation *e, spread_function *spread) {
  sliding s = sliding_of(e, "dx", "dy");
  output dx = output_named(e, "dx");
  FOR_SHARE (e, plane, dx.tensor->dims[0] * dx.tensor->dims[1]) {
    g_autofree sum *sums = zeroed(s.places, sizeof *sums);
    spread(e, &s, plane, sums);
    for (int64_t i = 0; i < s.places; i++)
      put(&dx, plane * s.places + i, total(&e->arithmetic, &sums[i]));
  }
}

static void spread_to_maxima(const evaluation *e, const sliding *s, int64_t plane, sum *sums) {
  const double *x = input_named(e, "x") + plane * s->places,
               *dy = input_named(e, "dy") + plane * s->windows,
               *indices = input_named(e, "indices") + plane * s->windows;
  for (int64_t i = 0; i < s->windows; i++) {
    coordinates window = COORDINATES(s, windows, i);
    int64_t chosen = (int64_t)indices[i];
    accumulate(&sums[chosen], exact(dy[i]));
    /* A backend that finds the maximum again may give the gradient to its equal, or find no NaN.
     * The padding is the equal of -Inf. */
    FOR_EACH_PLACE (place, s, window)
      if (!(x[chosen] > -INFINITY) || (place != chosen && x[place] == x[chosen]))
        sums[place].unspecified = sums[chosen].unspecified = true;
  }
}

static void spread_evenly(const evaluation *e, const sliding *s, int64_t plane, sum *sums) {
  const double *dy = input_named(e, "dy") + plane * s->windows;
  bool count_pad = om_integer(e->problem, "count_pad");
  for (int64_t i = 0; i < s->windows; i++) {
    coordinates window = COORDINATES(s, windows, i);
    bounded share = divide(&e->arithmetic, exact(dy[i]), divisor_of(s, window, count_pad));
    FOR_EACH_PLACE (place, s, window)
      accumulate(&sums[place], share);
  }
}

static void evaluate_maxpool_bwd(const evaluation *e) {
  spread_gradients(e, spread_to_maxima);
}

static void evaluate_avgpool_bwd(const evaluation *e) {
  spread_gradients(e, spread_evenly);
}

/* A backend may find the maximum again, and then break a tie in another way. */
static const om_probe_rule untied_probes[] = {
    {OM_USUAL_INPUTS, {{"x", {OM_DRAW_DISTINCT}}}},
    {0},
};

#define SPATIAL(least) .range = {least, INT32_MAX}, .length = spatial_rank

static const om_key_rule x = {"x", OM_SHAPE_KEY, NULL, "NxC and 1 to 3 spatial axes",
                              .range = {3, 5}};
static const om_key_rule kernel = {"kernel", OM_LIST_KEY, NULL, "a window's size", SPATIAL(1)};
static const om_key_rule stride = {"stride", OM_LIST_KEY, "kernel", "between windows", SPATIAL(1)};
static const om_key_rule pad = {"pad", OM_LIST_KEY, "0", "on both sides; at most half the kernel",
                                SPATIAL(0)};
static const om_key_rule dilation = {"dilation", OM_LIST_KEY, "1", "between a window's taps",
                                     SPATIAL(1)};
static const om_key_rule overhang = {
    "ceil", OM_SWITCH_KEY, "0", "a last window may hang over the end", .matters = ceil_matters};
static const om_key_rule indices = {"indices", OM_SWITCH_KEY, "0",
                                    "also give each maximum's place"};
static const om_key_rule count_pad = {"count_pad", OM_SWITCH_KEY, "1",
                                      "padding counts in the divisor", .matters = is_padded};

static const om_axis_rule windows = {"positions", OM_SPATIAL_AXES};

static const om_reduction_rule sums_of_dy[] = {{"dy", OM_SUMMED, {&windows}}, {0}};

#define LIKE_X .shaped_by = "x", .axes = {&om_batch, &om_channels, &om_positions}
#define LIKE_Y .shape = y_shape, .axes = {&om_batch, &om_channels, &windows}
#define PLACES LIKE_Y, .help = "flat places in x's plane, in logical order", .type = OM_INDEX_TYPE

const om_op om_maxpool_fwd = {
    .name = "maxpool.fwd",
    .also_called = "pool pooling max_pooling",
    .summary = "max pooling, which propagates NaN",
    .example = "maxpool.fwd x=2x16x28x28 kernel=3 stride=2 pad=1 indices=1",
    .small_example = "maxpool.fwd x=3x8x5x8 kernel=3 stride=2 pad=1 indices=1",
    .keys = OM_KEYS(&x, &kernel, &stride, &pad, &dilation, &overhang, &indices),
    .tensors = OM_TENSORS(
        {"x", OM_READ, LIKE_X}, {"y", OM_WRITE, LIKE_Y},
        {"indices", OM_WRITE, PLACES, .only_with = "indices", .select = select_in_windows}),
    .free = {&om_batch, &om_channels},
    .check = check,
    .work = work,
    .reductions = OM_REDUCTIONS({"x", OM_MAXIMISED, {&om_positions}}),
    .exact = true,
    .reference = {evaluate_maxpool_fwd},
};

const om_op om_maxpool_bwd = {
    .name = "maxpool.bwd",
    .summary = "max pooling's gradient; it is unspecified under tied maxima",
    .example = "maxpool.bwd x=2x16x28x28 kernel=3 stride=2 pad=1",
    .small_example = "maxpool.bwd x=3x8x5x8 kernel=3 stride=2 pad=1",
    .keys = OM_KEYS(&x, &kernel, &stride, &pad, &dilation, &overhang),
    .tensors = OM_TENSORS({"x", OM_READ, LIKE_X}, {"y", OM_READ, LIKE_Y},
                          {"indices", OM_READ, PLACES, .valid = places_in_plane},
                          {"dy", OM_READ, LIKE_Y}, {"dx", OM_WRITE, LIKE_X}),
    .free = {&om_batch, &om_channels},
    .check = check,
    .work = work,
    .reductions = sums_of_dy,
    .probes = untied_probes,
    .forward = &om_maxpool_fwd,
    .reference = {evaluate_maxpool_bwd},
};

const om_op om_avgpool_fwd = {
    .name = "avgpool.fwd",
    .also_called = "average_pool average_pooling",
    .summary = "average pooling",
    .example = "avgpool.fwd x=2x16x28x28 kernel=2",
    .small_example = "avgpool.fwd x=3x8x5x8 kernel=3 stride=2 pad=1",
    .keys = OM_KEYS(&x, &kernel, &stride, &pad, &overhang, &count_pad),
    .tensors = OM_TENSORS({"x", OM_READ, LIKE_X}, {"y", OM_WRITE, LIKE_Y}),
    .free = {&om_batch, &om_channels},
    .check = check,
    .work = work,
    .reductions = OM_REDUCTIONS({"x", OM_SUMMED, {&om_positions}}),
    .reference = {evaluate_avgpool_fwd},
};

const om_op om_avgpool_bwd = {
    .name = "avgpool.bwd",
    .summary = "average pooling's gradient",
    .example = "avgpool.bwd x=2x16x28x28 kernel=3 stride=2 pad=1 count_pad=0",
    .small_example = "avgpool.bwd x=3x8x5x8 kernel=3 stride=2 pad=1",
    .keys = OM_KEYS(&x, &kernel, &stride, &pad, &overhang, &count_pad),
    .tensors = OM_TENSORS({"dy", OM_READ, LIKE_Y}, {"dx", OM_WRITE, LIKE_X}),
    .free = {&om_batch, &om_channels},
    .check = check,
    .work = work,
    .reductions = sums_of_dy,
    .reference = {evaluate_avgpool_bwd},
};
