/* Convolution as contractions, so that no matrix of windows is ever written out (implicit GEMM).
 * An image that is read beyond its ends is first copied between zeros. The data gradient has a
 * contraction for each phase of the stride, with only the taps that meet that phase. */
#include "plugins/cpu_ref/f32/implicit.h"

#include <math.h>

#include "plugins/common/axes.h"
#include "plugins/cpu_ref/window.h"

enum { MOST_PHASES = 64 };

/* A tensor with two leading axes and three of space. */
typedef struct {
  float *data;
  int64_t outer, channel; /* strides */
  point strides;
} planes;

static planes planes_of(const om_problem *problem, void *const *data, int index) {
  const om_tensor *tensor = om_tensor_at(problem, index);
  return (planes){data ? data[index] : NULL, tensor->strides[0], tensor->strides[1],
                  spatial(tensor, tensor->strides + 2, 0)};
}

static bool has_channels_last(const planes *p) {
  return p->channel < p->strides.at[2];
}

typedef struct {
  convolution c;
  enum { FORWARD, DATA, WEIGHTS } pass;
  planes x, w, y, bias;
  float beta;
  bool swapped, packs;
  /* The image that the taps slide over, which is x or dy, and the zeros that it needs. */
  planes source;
  int64_t channels;
  point size, before, padded;
  int64_t padded_floats; /* 0 if it needs none */
  point phases;
} scheme;

static bool plan_padding(scheme *s) {
  const window *w = &s->c.window;
  bool back = s->pass == DATA;
  s->source = back ? s->y : s->x;
  s->size = back ? w->y : w->x;
  s->channels = s->c.groups * (back ? s->c.out : s->c.in);
  double floats = 1;
  for (int axis = 0; axis < 3; axis++) {
    int64_t reach = (w->kernel.at[axis] - 1) * w->dilation.at[axis] - w->pad.at[axis],
            stride = w->stride.at[axis];
    int64_t last = back ? (w->x.at[axis] - 1 + w->pad.at[axis]) / stride
                        : (w->y.at[axis] - 1) * stride + reach;
    s->before.at[axis] = back ? larger(reach, 0) / stride : w->pad.at[axis];
    s->padded.at[axis] = s->before.at[axis] + larger(last + 1, s->size.at[axis]);
    s->phases.at[axis] = back ? smaller(stride, w->x.at[axis]) : 1;
    floats *= (double)s->padded.at[axis];
  }
  if (floats > 16 * (double)volume(s->size) + 1024 || volume(s->phases) > MOST_PHASES)
    return false;
  if (volume(s->padded) > volume(s->size))
    s->padded_floats = round_up(s->c.batch * s->channels * volume(s->padded), 16);
  return true;
}

/* Points the scheme at the padded copy, which keeps the order of the original's axes. */
static void use_padded(scheme *s, float *workspace) {
  bool last = has_channels_last(&s->source);
  planes copy = {workspace, s->channels * volume(s->padded), last ? 1 : volume(s->padded)};
  for (int64_t axis = 2, stride = last ? s->channels : 1; axis >= 0;
       stride *= s->padded.at[axis--]) {
    copy.strides.at[axis] = stride;
    copy.data = workspace ? copy.data + s->before.at[axis] * stride : NULL;
  }
  *(s->pass == DATA ? &s->y : &s->x) = copy;
}

static bool plan_scheme(const om_problem *problem, void *const *data, float *workspace,
                        const offer *o, scheme *s) {
  convolution c = convolution_of(problem);
  *s = (scheme){c,
                om_is_op(problem, "conv.fwd")     ? FORWARD
                : om_is_op(problem, "conv.dgrad") ? DATA
                                                  : WEIGHTS,
                planes_of(problem, data, c.x),
                planes_of(problem, data, c.w),
                planes_of(problem, data, c.y),
                .beta = (float)om_real(problem, "beta"),
                .swapped = o->variant,
                .packs = has_constant_filters(problem)};
  if (c.bias >= 0)
    s->bias = (planes){data ? data[c.bias] : NULL, om_tensor_at(problem, c.bias)->strides[0]};
  if (!plan_padding(s))
    return false;
  if (s->padded_floats)
    use_padded(s, workspace);
  return true;
}

static inline void copy_line(float *restrict to, const float *restrict from, int64_t count,
                             int64_t step) {
  if (step == 1)
    memcpy(to, from, count * sizeof *to);
  for (int64_t i = 0; step != 1 && i < count; i++)
    to[i] = from[i * step];
}

/* A slice is a channel, or if channels are last, all of them in one row. */
static void pad_slice(const scheme *s, float *workspace, int64_t image, int64_t slice) {
  const planes *from = &s->source, *to = s->pass == DATA ? &s->y : &s->x;
  const float *source = from->data + image * from->outer;
  float *copy = to->data + image * to->outer, *start = workspace + image * to->outer;
  const int64_t *size = s->size.at, *f = from->strides.at, *t = to->strides.at;
  if (!has_channels_last(from)) {
    memset(start + slice * to->channel, 0, to->channel * sizeof(float));
    for (int64_t d = 0; d < size[0]; d++)
      for (int64_t h = 0; h < size[1]; h++)
        copy_line(copy + slice * to->channel + d * t[0] + h * t[1],
                  source + slice * from->channel + d * f[0] + h * f[1], size[2], f[2]);
    return;
  }
  memset(start + slice * t[1], 0, t[1] * sizeof(float));
  int64_t d = slice / s->padded.at[1] - s->before.at[0],
          h = slice % s->padded.at[1] - s->before.at[1];
  for (int64_t w = 0; d >= 0 && d < size[0] && h >= 0 && h < size[1] && w < size[2]; w++)
    copy_line(copy + d * t[0] + h * t[1] + w * t[2], source + d * f[0] + h * f[1] + w * f[2],
              s->channels, from->channel);
}

static void pad_images(const scheme *s, float *workspace, int threads) {
  enum { FLOATS_WORTH_THREADS = 1 << 15 };
  int64_t slices = has_channels_last(&s->source) ? s->padded.at[0] * s->padded.at[1] : s->channels;
#pragma omp parallel for collapse(2)                                                               \
    num_threads(threads) if (s->padded_floats > FLOATS_WORTH_THREADS)
  for (int64_t image = 0; image < s->c.batch; image++)
    for (int64_t slice = 0; slice < slices; slice++)
      pad_slice(s, workspace, image, slice);
}

/* Channels and taps, in the order that suits an image or filters with this layout. */
static nest filter_axes(strided_axis channels, const strided_axis taps[3], bool channels_last) {
  nest n = {0};
  for (int place = 0; place < 4; place++) {
    int axis = channels_last ? place : place - 1;
    nest_axis(&n, axis < 0 || axis == 3 ? channels : taps[axis]);
  }
  return n;
}

static float *moved(float *data, int64_t offset) {
  return data ? data + offset : NULL;
}

/* y = w * x, where the rows are y's channels and the columns its places. */
static contraction forward(const scheme *s) {
  const window *w = &s->c.window;
  contraction c = {.items = {s->c.groups,
                             {s->c.out * s->w.outer, s->c.in * s->x.channel,
                              s->c.out * s->y.channel, s->c.out * s->bias.outer}},
                   {s->w.data, s->x.data, s->y.data, s->bias.data}};
  nest_axis(&c.rows, (strided_axis){s->c.out, {s->w.outer, 0, s->y.channel, s->bias.outer}});
  nest_axis(&c.columns, (strided_axis){s->c.batch, {0, s->x.outer, s->y.outer}});
  strided_axis taps[3];
  for (int axis = 0; axis < 3; axis++) {
    int64_t stride = s->x.strides.at[axis];
    nest_axis(&c.columns, (strided_axis){w->y.at[axis],
                                         {0, stride * w->stride.at[axis], s->y.strides.at[axis]}});
    taps[axis] =
        (strided_axis){w->kernel.at[axis], {s->w.strides.at[axis], stride * w->dilation.at[axis]}};
    c.data[OF_B] = moved(c.data[OF_B], -w->pad.at[axis] * stride);
  }
  c.terms = filter_axes((strided_axis){s->c.in, {s->w.channel, s->x.channel}}, taps,
                        has_channels_last(&s->x));
  return c;
}

static void exchange_a_and_c(strided_axis *axis) {
  *axis =
      (strided_axis){axis->size, {axis->strides[OF_C], axis->strides[OF_B], axis->strides[OF_A]}};
}

/* dw = dy * x has the forward pass's axes, with its columns and terms in each other's place. */
static contraction backward_weights(const scheme *s) {
  contraction f = forward(s),
              c = {f.rows, f.terms, f.columns, f.items, {f.data[OF_C], f.data[OF_B], f.data[OF_A]}};
  exchange_a_and_c(&c.items);
  for (nest **n = (nest *[]){&c.rows, &c.columns, &c.terms, NULL}; *n; n++)
    for (int i = 0; i < (*n)->count; i++)
      exchange_a_and_c(&(*n)->at[i]);
  return c;
}

static int64_t common_divisor(int64_t a, int64_t b) {
  return b ? common_divisor(b, a % b) : a;
}

/* dx = w * dy, at the places of dx that are `phase` past a multiple of the stride. False if no tap
 * meets them. */
static bool backward_data(const scheme *s, point phase, contraction *c) {
  const window *w = &s->c.window;
  *c = (contraction){
      .items = {s->c.groups,
                {s->c.out * s->w.outer, s->c.out * s->y.channel, s->c.in * s->x.channel}},
      {s->w.data, s->y.data, s->x.data}};
  nest_axis(&c->rows, (strided_axis){s->c.in, {s->w.channel, 0, s->x.channel}});
  nest_axis(&c->columns, (strided_axis){s->c.batch, {0, s->y.outer, s->x.outer}});
  strided_axis taps[3];
  for (int axis = 0; axis < 3; axis++) {
    int64_t stride = w->stride.at[axis], dilation = w->dilation.at[axis],
            kernel = w->kernel.at[axis];
    int64_t place = phase.at[axis] + w->pad.at[axis], tap = 0,
            shared = common_divisor(stride, dilation);
    while (tap < kernel && (place - tap * dilation) % stride)
      tap++;
    if (tap == kernel)
      return false;
    int64_t in_w = s->w.strides.at[axis], in_y = s->y.strides.at[axis],
            in_x = s->x.strides.at[axis];
    nest_axis(&c->columns, (strided_axis){divide_up(w->x.at[axis] - phase.at[axis], stride),
                                          {0, in_y, in_x * stride}});
    taps[axis] = (strided_axis){divide_up(kernel - tap, stride / shared),
                                {stride / shared * in_w, -dilation / shared * in_y}};
    c->data[OF_A] = moved(c->data[OF_A], tap * in_w);
    c->data[OF_B] = moved(c->data[OF_B], (place - tap * dilation) / stride * in_y);
    c->data[OF_C] = moved(c->data[OF_C], phase.at[axis] * in_x);
  }
  c->terms = filter_axes((strided_axis){s->c.out, {s->w.outer, s->y.channel}}, taps,
                         has_channels_last(&s->y));
  return true;
}

contraction bias_gradient(const om_problem *problem, void *const *data) {
  static float one = 1;
  convolution c = convolution_of(problem);
  planes dy = planes_of(problem, data, c.y);
  contraction sums = {.items = {1}, {&one, dy.data, data ? data[c.bias] : NULL}, 1, 0, NO_OPERAND};
  nest_axis(
      &sums.columns,
      (strided_axis){c.groups * c.out, {0, dy.channel, om_tensor_at(problem, c.bias)->strides[0]}});
  nest_axis(&sums.terms, (strided_axis){c.batch, {0, dy.outer}});
  for (int axis = 0; axis < 3; axis++)
    nest_axis(&sums.terms, (strided_axis){c.window.y.at[axis], {0, dy.strides.at[axis]}});
  return sums;
}

typedef struct {
  contraction each[MOST_PHASES];
  int count;
  bool leaves_gaps; /* in dx, which is then scaled beforehand */
  uint64_t packed;
} contractions;

static void list_contractions(const scheme *s, float *packed, contractions *all) {
  all->count = 0;
  all->packed = 0;
  point phase = {{0}};
  do {
    contraction *c = &all->each[all->count];
    if (s->pass != DATA)
      *c = s->pass == FORWARD ? forward(s) : backward_weights(s);
    all->count += s->pass != DATA || backward_data(s, phase, c);
  } while (advance(s->phases, &phase));
  all->leaves_gaps = all->count < volume(s->phases);
  for (contraction *c = all->each; c < all->each + all->count; c++) {
    c->alpha = 1;
    c->beta = all->leaves_gaps && s->beta != 0 ? 1 : s->beta;
    c->constant = s->packs ? OF_A : NO_OPERAND;
    c->packed = moved(packed, (int64_t)(all->packed / sizeof(float)));
    if (is_better_swapped(c) != s->swapped)
      *c = with_factors_swapped(*c);
    all->packed += contraction_packed(c);
  }
}

static bool suits(const om_problem *problem, offer *o) {
  scheme s;
  contractions all;
  if (!has_avx2() || !plan_scheme(problem, NULL, NULL, o, &s))
    return false;
  list_contractions(&s, NULL, &all);
  if (s.pass == WEIGHTS && s.c.bias >= 0)
    all.each[all.count++] = bias_gradient(problem, NULL);
  uint64_t most = 0;
  for (int i = 0; i < all.count; i++)
    most = larger((int64_t)most, (int64_t)contraction_workspace(&all.each[i], o->threads));
  o->name = s.swapped ? "implicit:swapped" : "implicit";
  o->workspace = s.padded_floats * sizeof(float) + most;
  o->packed = all.packed;
  o->packed_inputs = all.packed ? 1U << s.c.w : 0;
  return true;
}

static void pack(const om_call *call, const offer *o) {
  scheme s;
  contractions all;
  plan_scheme(call->problem, call->data, NULL, o, &s);
  list_contractions(&s, call->packed, &all);
  for (int i = 0; i < all.count; i++)
    pack_contraction(&all.each[i], o->threads);
}

VECTORIZED static void scale_line(float *line, int64_t count, int64_t step, float beta) {
  if (beta == 0 && step == 1)
    memset(line, 0, count * sizeof *line);
  else
    for (int64_t i = 0; i < count; i++)
      line[i * step] = beta == 0 ? 0 : beta * line[i * step];
}

static void scale_tensor(om_tensor tensor, float *data, float beta, int threads) {
  enum { AT_ONCE = 1 << 14 };
  simplify_axes(&tensor, 1);
  int64_t length = tensor.dims[tensor.rank - 1], step = tensor.strides[tensor.rank - 1],
          count = om_element_count(&tensor);
#pragma omp parallel for collapse(2) num_threads(threads) if (count > AT_ONCE)
  for (int64_t line = 0; line < count; line += length)
    for (int64_t first = 0; first < length; first += AT_ONCE)
      scale_line(data + om_element_offset(&tensor, line + first), smaller(AT_ONCE, length - first),
                 step, beta);
}

static om_status run(const om_call *call, const offer *o, om_message *why) {
  (void)why;
  scheme s;
  contractions all;
  plan_scheme(call->problem, call->data, call->workspace, o, &s);
  list_contractions(&s, call->packed, &all);
  if (s.padded_floats)
    pad_images(&s, call->workspace, o->threads);
  if (all.leaves_gaps && s.beta != 1)
    scale_tensor(*om_tensor_at(call->problem, s.c.x), s.x.data, s.beta, o->threads);
  if (s.pass == WEIGHTS && s.c.bias >= 0)
    all.each[all.count++] = bias_gradient(call->problem, call->data);
  for (int i = 0; i < all.count; i++)
    run_contraction(&all.each[i], (float *)call->workspace + s.padded_floats, o->threads);
  return OM_OK;
}

const algorithm f32_implicit_conv = {"conv.", 2, suits, run, .pack = pack};
