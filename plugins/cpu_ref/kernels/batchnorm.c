/* Batch norm, with the variance taken in a second pass. */
#include <math.h>
#include <opmatch/elements.h>

#include "plugins/cpu_ref/kernels/kernels.h"
#include "plugins/cpu_ref/loops/map.h"

/* out = gain * (x - mean) + shift + dy_gain * dy + beta * out, where the last two may be absent. */
typedef struct {
  job *j;
  om_tensor each_channel; /* of floats, which broadcasts to x */
  float *mean, *gain, *shift, *dy_gain, count;
} channels;

static float get(const job *j, const char *name, int64_t channel) {
  const om_tensor *t = tensor_named(j, name);
  return (float)om_load(t->dtype, data_named(j, name), channel * t->strides[0]);
}

static void set(const job *j, const char *name, int64_t channel, float value) {
  const om_tensor *t = tensor_named(j, name);
  om_store(t->dtype, data_named(j, name), channel * t->strides[0], value);
}

static int64_t count_of(const channels *c) {
  return is_rehearsal(c->j) ? 0 : c->each_channel.dims[1];
}

static void add_sums(const channels *c, map *m) {
  om_tensor sums = dense_like(c->each_channel, OM_F64);
  add_operand(&m->o, &sums, SUMMED, NULL);
}

enum { X, MEAN, DY, PRODUCTS, PLAIN };

VECTORIZED static void multiply_deviations(const turn *t) {
  const float *x = t->at[X], *mean = t->at[MEAN], *dy = t->at[DY];
  float *products = t->at[PRODUCTS], *plain = t->at[PLAIN];
  if (dy)
    EACH (i, t)
      products[i] = (x[i] - mean[i]) * dy[i], plain[i] = dy[i];
  else
    EACH (i, t)
      products[i] = (x[i] - mean[i]) * (x[i] - mean[i]);
}

/* Of x - mean times dy, and of dy; or with no dy, of its square. */
static void sum_products(const channels *c, map *m) {
  *m = (map){.kernel = multiply_deviations};
  NAME_OPERANDS(&m->o, c->j, "x");
  add_operand(&m->o, &c->each_channel, OM_READ, c->mean);
  NAME_OPERANDS(&m->o, c->j, "dy");
  add_sums(c, m);
  if (tensor_named(c->j, "dy"))
    add_sums(c, m);
  run_map(c->j, m);
}

static void set_gain(const channels *c, int64_t i, float rstd) {
  c->gain[i] = rstd * get(c->j, "scale", i);
  c->shift[i] = get(c->j, "shift", i);
}

static void train(const channels *c) {
  job *j = c->j;
  map m = {0};
  NAME_OPERANDS(&m.o, j, "x");
  add_sums(c, &m);
  run_map(j, &m);
  for (int64_t i = 0; i < count_of(c); i++)
    c->mean[i] = (float)(((double *)m.o.data[1])[i] / c->count);
  sum_products(c, &m);
  float momentum = real_named(j, "momentum"), eps = real_named(j, "eps");
  for (int64_t i = 0; i < count_of(c); i++) {
    float squares = (float)((double *)m.o.data[PRODUCTS])[i];
    float rstd = 1 / sqrtf(squares / c->count + eps);
    set_gain(c, i, rstd);
    set(j, "mean", i, c->mean[i]);
    set(j, "rstd", i, rstd);
    set(j, "running_mean", i, (1 - momentum) * get(j, "running_mean", i) + momentum * c->mean[i]);
    set(j, "running_var", i,
        (1 - momentum) * get(j, "running_var", i) + momentum * squares / (c->count - 1));
  }
}

static void infer(const channels *c) {
  float eps = real_named(c->j, "eps");
  for (int64_t i = 0; i < count_of(c); i++) {
    c->mean[i] = get(c->j, "running_mean", i);
    set_gain(c, i, 1 / sqrtf(get(c->j, "running_var", i) + eps));
  }
}

static void differentiate(const channels *c) {
  job *j = c->j;
  for (int64_t i = 0; i < count_of(c); i++)
    c->mean[i] = get(j, "mean", i);
  map m;
  sum_products(c, &m);
  for (int64_t i = 0; i < count_of(c); i++) {
    float rstd = get(j, "rstd", i), dscale = (float)((double *)m.o.data[PRODUCTS])[i] * rstd;
    float dshift = (float)((double *)m.o.data[PLAIN])[i];
    set(j, "dscale", i, dscale);
    set(j, "dshift", i, dshift);
    c->dy_gain[i] = rstd * get(j, "scale", i);
    c->gain[i] = -c->dy_gain[i] * rstd * dscale / c->count;
    c->shift[i] = -c->dy_gain[i] * dshift / c->count;
  }
}

VECTORIZED static void apply(const turn *t) {
  float *out = t->at[0], beta = *(const float *)t->constants;
  const float *x = t->at[1], *dy = t->at[2], *mean = t->at[3], *gain = t->at[4], *shift = t->at[5],
              *dy_gain = t->at[6];
  if (!dy)
    EACH (i, t)
      out[i] = gain[i] * (x[i] - mean[i]) + shift[i];
  else
    EACH (i, t)
      out[i] = gain[i] * (x[i] - mean[i]) + shift[i] + dy_gain[i] * dy[i] +
               (beta != 0 ? beta * out[i] : 0);
}

bool normalize_batch(job *j) {
  const om_tensor *x = tensor_named(j, "x");
  channels c = {j, {.dtype = OM_F32, .rank = x->rank, .strides = {0, 1}}};
  for (int axis = 0; axis < x->rank; axis++)
    c.each_channel.dims[axis] = axis == 1 ? x->dims[1] : 1;
  int64_t values = om_element_count(x) / x->dims[1];
  c.count = (float)values;
  bool is_backward = tensor_named(j, "dy");
  map m = {.kernel = apply, .constants = &(float){real_named(j, "beta")}};
  NAME_OPERANDS(&m.o, j, is_backward ? "dx" : "y", "x", "dy");
  float **const each[] = {&c.mean, &c.gain, &c.shift, &c.dy_gain};
  for (int i = 0; i < 3 + is_backward; i++) {
    *each[i] = take_piece(&j->workspace, x->dims[1], sizeof(float));
    add_operand(&m.o, &c.each_channel, OM_READ, *each[i]);
  }
  (is_backward ? differentiate : tensor_named(j, "mean") ? train : infer)(&c);
  run_map(j, &m);
  return true;
}
