/* Batch normalisation in f32, with the variance taken in a second pass. Threads take blocks of
 * channels: one channel at a time where its values are contiguous, many where the channels are. */
#include <math.h>

#include "plugins/cpu_ref/f32/matrix.h"

enum { BLOCK = 64 };

/* One block of channels of a large tensor. */
typedef struct {
  float *data;
  int64_t image_stride, channel_stride, position_stride;
} slab;

typedef struct {
  const om_call *call;
  int64_t first, channels, batch, area;
  bool channels_innermost;
} block;

static bool position_stride(const om_tensor *tensor, int64_t *stride) {
  return merge_axes(tensor->dims + 2, tensor->strides + 2, tensor->rank - 2, stride);
}

static bool suits(const om_problem *problem, offer *o) {
  o->name = "two_pass";
  for (uint32_t i = 0; i < problem->tensor_count; i++)
    if (om_tensor_at(problem, i)->rank > 1 &&
        !position_stride(om_tensor_at(problem, i), &(int64_t){0}))
      return false;
  return true;
}

static slab slab_of(const block *b, const char *name) {
  const om_tensor *tensor = om_tensor_named(b->call->problem, name);
  slab s = {(float *)om_data(b->call, name) + b->first * tensor->strides[1], tensor->strides[0],
            tensor->strides[1]};
  position_stride(tensor, &s.position_stride);
  return s;
}

static float *statistic(const block *b, const char *name, int64_t channel) {
  return (float *)om_data(b->call, name) +
         (b->first + channel) * om_tensor_named(b->call->problem, name)->strides[0];
}

static inline float *at(slab s, int64_t n, int64_t channel, int64_t position) {
  return s.data + n * s.image_stride + channel * s.channel_stride + position * s.position_stride;
}

/* a - a0 and b - b0, where the second of each has a number for each channel. */
typedef struct {
  slab a, b;
  const float *a0, *b0;
} deviations;

typedef struct {
  double plain[BLOCK], products[BLOCK]; /* of the first deviations, and of the two multiplied */
} sums;

VECTORIZED static void add_positions(const block *k, deviations d, int64_t n, int64_t first,
                                     int64_t end, sums *restrict total) {
  if (k->channels_innermost) {
    float plain[BLOCK] = {0}, products[BLOCK] = {0};
    for (int64_t p = first; p < end; p++)
      for (int64_t c = 0; c < k->channels; c++) {
        float value = *at(d.a, n, c, p) - d.a0[c];
        plain[c] += value;
        products[c] += value * (*at(d.b, n, c, p) - d.b0[c]);
      }
    for (int64_t c = 0; c < k->channels; c++) {
      total->plain[c] += plain[c];
      total->products[c] += products[c];
    }
    return;
  }
  float plain = 0, products = 0;
#pragma omp simd reduction(+ : plain, products)
  for (int64_t p = first; p < end; p++) {
    float value = *at(d.a, n, 0, p) - d.a0[0];
    plain += value;
    products += value * (*at(d.b, n, 0, p) - d.b0[0]);
  }
  total->plain[0] += plain;
  total->products[0] += products;
}

static sums sum_up(const block *k, deviations d) {
  sums total = {0};
  for (int64_t n = 0; n < k->batch; n++)
    for (int64_t first = 0; first < k->area; first += SUM_PART)
      add_positions(k, d, n, first, smaller(first + SUM_PART, k->area), &total);
  return total;
}

/* out = gain * (x - mean) + shift + dy_gain * dy + beta * out, where the last two may be absent. */
typedef struct {
  slab out, x, dy;
  float mean[BLOCK], gain[BLOCK], shift[BLOCK], dy_gain[BLOCK], beta;
} affine;

static inline void apply_at(const affine *f, int64_t n, int64_t c, int64_t p, bool with_dy,
                            float beta) {
  float value = f->gain[c] * (*at(f->x, n, c, p) - f->mean[c]) + f->shift[c];
  if (with_dy)
    value += f->dy_gain[c] * *at(f->dy, n, c, p);
  *at(f->out, n, c, p) = beta != 0 ? value + beta * *at(f->out, n, c, p) : value;
}

VECTORIZED static void apply(const block *k, const affine *restrict f) {
  bool with_dy = f->dy.data;
  float beta = f->beta;
  for (int64_t n = 0; n < k->batch; n++)
    if (k->channels_innermost)
      for (int64_t p = 0; p < k->area; p++)
        for (int64_t c = 0; c < k->channels; c++)
          apply_at(f, n, c, p, with_dy, beta);
    else
      for (int64_t p = 0; p < k->area; p++)
        apply_at(f, n, 0, p, with_dy, beta);
}

static const float ZEROS[BLOCK];

static void forward(const block *b) {
  const om_problem *problem = b->call->problem;
  affine f = {slab_of(b, "y"), slab_of(b, "x")};
  float count = (float)(b->batch * b->area), momentum = (float)om_real(problem, "momentum");
  sums of = {0};
  bool training = om_is_op(problem, "batchnorm.fwd");
  if (training) {
    of = sum_up(b, (deviations){f.x, f.x, ZEROS, ZEROS});
    for (int64_t c = 0; c < b->channels; c++)
      f.mean[c] = (float)(of.plain[c] / count);
    of = sum_up(b, (deviations){f.x, f.x, f.mean, f.mean});
  }
  for (int64_t c = 0; c < b->channels; c++) {
    float *running_mean = statistic(b, "running_mean", c),
          *running_var = statistic(b, "running_var", c);
    float squares = (float)of.products[c];
    float rstd =
        1 / sqrtf((training ? squares / count : *running_var) + (float)om_real(problem, "eps"));
    f.gain[c] = rstd * *statistic(b, "scale", c);
    f.shift[c] = *statistic(b, "shift", c);
    if (training) {
      *statistic(b, "mean", c) = f.mean[c];
      *statistic(b, "rstd", c) = rstd;
      *running_mean = (1 - momentum) * *running_mean + momentum * f.mean[c];
      *running_var = (1 - momentum) * *running_var + momentum * squares / (count - 1);
    } else {
      f.mean[c] = *running_mean;
    }
  }
  apply(b, &f);
}

static void backward(const block *b) {
  affine f = {slab_of(b, "dx"), slab_of(b, "x"), slab_of(b, "dy"),
              .beta = (float)om_real(b->call->problem, "beta")};
  float count = (float)(b->batch * b->area);
  for (int64_t c = 0; c < b->channels; c++)
    f.mean[c] = *statistic(b, "mean", c);
  sums of = sum_up(b, (deviations){f.dy, f.x, ZEROS, f.mean});
  for (int64_t c = 0; c < b->channels; c++) {
    float rstd = *statistic(b, "rstd", c), dscale = (float)of.products[c] * rstd;
    float dshift = (float)of.plain[c];
    *statistic(b, "dscale", c) = dscale;
    *statistic(b, "dshift", c) = dshift;
    f.dy_gain[c] = rstd * *statistic(b, "scale", c);
    f.gain[c] = -f.dy_gain[c] * rstd * dscale / count;
    f.shift[c] = -f.dy_gain[c] * dshift / count;
  }
  apply(b, &f);
}

static om_status run(const om_call *call, const offer *o, om_message *why) {
  (void)why;
  const om_tensor *x = om_tensor_named(call->problem, "x");
  int64_t channels = x->dims[1], area = om_element_count(x) / x->dims[0] / channels;
  bool innermost = channels > 1 && x->strides[1] == 1;
  int64_t width = innermost ? smaller(BLOCK, (channels / o->threads + 16) / 16 * 16) : 1;
  void (*pass)(const block *) = om_is_op(call->problem, "batchnorm.bwd") ? backward : forward;
#pragma omp parallel for num_threads(o->threads)
  for (int64_t first = 0; first < channels; first += width)
    pass(&(block){call, first, smaller(width, channels - first), x->dims[0], area, innermost});
  return OM_OK;
}

const algorithm f32_batchnorm = {"batchnorm.", 1, suits, run};
