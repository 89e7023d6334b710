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

/* For each channel, the sums of a - a0 and of (a - a0) * (b - b0). */
VECTORIZED static void sum_up(const block *k, slab a, const float *a0, slab b, const float *b0,
                              float *restrict plain, float *restrict products) {
  for (int64_t c = 0; c < k->channels; c++)
    plain[c] = products[c] = 0;
  for (int64_t n = 0; n < k->batch; n++)
    if (k->channels_innermost) {
      for (int64_t p = 0; p < k->area; p++)
        for (int64_t c = 0; c < k->channels; c++) {
          float value = *at(a, n, c, p) - a0[c];
          plain[c] += value;
          products[c] += value * (*at(b, n, c, p) - b0[c]);
        }
    } else {
      float sum = 0, product = 0;
#pragma omp simd reduction(+ : sum, product)
      for (int64_t p = 0; p < k->area; p++) {
        float value = *at(a, n, 0, p) - a0[0];
        sum += value;
        product += value * (*at(b, n, 0, p) - b0[0]);
      }
      plain[0] += sum;
      products[0] += product;
    }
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
  float sums[BLOCK], squares[BLOCK];
  bool training = om_is_op(problem, "batchnorm.fwd");
  if (training) {
    sum_up(b, f.x, ZEROS, f.x, ZEROS, sums, squares);
    for (int64_t c = 0; c < b->channels; c++)
      f.mean[c] = sums[c] / count;
    sum_up(b, f.x, f.mean, f.x, f.mean, sums, squares);
  }
  for (int64_t c = 0; c < b->channels; c++) {
    float *running_mean = statistic(b, "running_mean", c),
          *running_var = statistic(b, "running_var", c);
    float rstd =
        1 / sqrtf((training ? squares[c] / count : *running_var) + (float)om_real(problem, "eps"));
    f.gain[c] = rstd * *statistic(b, "scale", c);
    f.shift[c] = *statistic(b, "shift", c);
    if (training) {
      *statistic(b, "mean", c) = f.mean[c];
      *statistic(b, "rstd", c) = rstd;
      *running_mean = (1 - momentum) * *running_mean + momentum * f.mean[c];
      *running_var = (1 - momentum) * *running_var + momentum * squares[c] / (count - 1);
    } else {
      f.mean[c] = *running_mean;
    }
  }
  apply(b, &f);
}

static void backward(const block *b) {
  affine f = {slab_of(b, "dx"), slab_of(b, "x"), slab_of(b, "dy"),
              .beta = (float)om_real(b->call->problem, "beta")};
  float count = (float)(b->batch * b->area), sums[BLOCK], products[BLOCK];
  for (int64_t c = 0; c < b->channels; c++)
    f.mean[c] = *statistic(b, "mean", c);
  sum_up(b, f.dy, ZEROS, f.x, f.mean, sums, products);
  for (int64_t c = 0; c < b->channels; c++) {
    float rstd = *statistic(b, "rstd", c), dscale = products[c] * rstd;
    *statistic(b, "dscale", c) = dscale;
    *statistic(b, "dshift", c) = sums[c];
    f.dy_gain[c] = rstd * *statistic(b, "scale", c);
    f.gain[c] = -f.dy_gain[c] * rstd * dscale / count;
    f.shift[c] = -f.dy_gain[c] * sums[c] / count;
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
