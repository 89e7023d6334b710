/* Batch norm, with the variance taken in a second pass. */
#include <math.h>

#include "plugins/cpu_ref/kernels/kernels.h"
#include "plugins/cpu_ref/loops/map.h"

/* out = gain * (x - mean) + shift + dy_gain * dy + beta * out, where the last two may be absent. */
typedef struct {
  job *j;
  om_tensor each_channel; /* of floats, which broadcasts to x */
  float *mean, *gain, *shift, *dy_gain, count;
} channels;

/* Room for a tensor that has a number for each channel, with its values if it is an input. */
static float *read_floats(const channels *c, const char *name) {
  const om_tensor *t = tensor_named(c->j, name);
  float *all = take_piece(&c->j->workspace, t->dims[0], sizeof *all);
  if (all && t->access & OM_READ)
    vectors->load(
        all, 0, &(tile){t->dtype, data_named(c->j, name), 0, t->strides[0], t->dims[0], .rows = 1});
  return all;
}

static void write_floats(const channels *c, const char *name, const float *all) {
  const om_tensor *t = tensor_named(c->j, name);
  if (all)
    vectors->store(
        &(tile){t->dtype, data_named(c->j, name), 0, t->strides[0], t->dims[0], .rows = 1}, all, 0);
}

static int64_t count_of(const channels *c) {
  return is_rehearsal(c->j) ? 0 : c->each_channel.dims[1];
}

static void add_sums(const channels *c, map *m) {
  om_tensor sums = dense_like(c->each_channel, OM_F64);
  add_operand(&m->o, &sums, SUMMED, NULL);
}

/* Runs the statement for each element `i` of a tile, whose channel is `c` past that of the tile's
 * first. One channel mostly lasts for a row, or else the channels lie along it. */
#define EACH_WITH_CHANNEL(channels, statement)                                                     \
  for (int64_t row = 0, columns = (channels)->columns; row < (channels)->rows; row++) {            \
    int64_t start = row * columns, first = row * (channels)->row_step;                             \
    if ((channels)->step)                                                                          \
      _Pragma("omp simd") for (int64_t i = start; i < start + columns; i++) {                      \
        int64_t c = first + i - start;                                                             \
        statement;                                                                                 \
      }                                                                                            \
    if (!(channels)->step)                                                                         \
      _Pragma("omp simd") for (int64_t i = start; i < start + columns; i++) {                      \
        int64_t c = first;                                                                         \
        statement;                                                                                 \
      }                                                                                            \
  }

enum { X, MEAN, DY, PRODUCTS, PLAIN };

VECTORIZED static void multiply_deviations(const turn *t) {
  const float *x = t->at[X], *mean = t->at[MEAN], *dy = t->at[DY];
  float *products = t->at[PRODUCTS], *plain = t->at[PLAIN];
  const tile each = t->tiles[MEAN];
  if (dy) {
    EACH_WITH_CHANNEL(&each, (products[i] = (x[i] - mean[c]) * dy[i], plain[i] = dy[i]));
  } else {
    EACH_WITH_CHANNEL(&each, products[i] = (x[i] - mean[c]) * (x[i] - mean[c]));
  }
}

/* Of x - mean times dy, and of dy; or with no dy, of its square. */
static void sum_products(const channels *c, map *m) {
  *m = (map){.kernel = multiply_deviations};
  NAME_OPERANDS(&m->o, c->j, "x");
  add_operand(&m->o, &c->each_channel, UNMOVED, c->mean);
  NAME_OPERANDS(&m->o, c->j, "dy");
  add_sums(c, m);
  if (tensor_named(c->j, "dy"))
    add_sums(c, m);
  run_map(c->j, m);
}

static void train(channels *c) {
  job *j = c->j;
  map m = {0};
  NAME_OPERANDS(&m.o, j, "x");
  add_sums(c, &m);
  run_map(j, &m);
  c->mean = read_floats(c, "mean");
  for (int64_t i = 0; i < count_of(c); i++)
    c->mean[i] = (float)(((double *)m.o.data[1])[i] / c->count);
  sum_products(c, &m);
  float *rstd = read_floats(c, "rstd"), *means = read_floats(c, "running_mean"),
        *variances = read_floats(c, "running_var");
  float momentum = real_named(j, "momentum"), eps = real_named(j, "eps");
  for (int64_t i = 0; i < count_of(c); i++) {
    float squares = (float)((double *)m.o.data[PRODUCTS])[i];
    rstd[i] = 1 / sqrtf(squares / c->count + eps);
    c->gain[i] *= rstd[i];
    means[i] = (1 - momentum) * means[i] + momentum * c->mean[i];
    variances[i] = (1 - momentum) * variances[i] + momentum * squares / (c->count - 1);
  }
  c->shift = read_floats(c, "shift");
  write_floats(c, "mean", c->mean);
  write_floats(c, "rstd", rstd);
  write_floats(c, "running_mean", means);
  write_floats(c, "running_var", variances);
}

static void infer(channels *c) {
  float eps = real_named(c->j, "eps"), *variances = read_floats(c, "running_var");
  c->mean = read_floats(c, "running_mean");
  c->shift = read_floats(c, "shift");
  for (int64_t i = 0; i < count_of(c); i++)
    c->gain[i] *= 1 / sqrtf(variances[i] + eps);
}

static void differentiate(channels *c) {
  float *rstd = read_floats(c, "rstd"), *dscale = read_floats(c, "dscale"),
        *dshift = read_floats(c, "dshift");
  c->mean = read_floats(c, "mean");
  c->shift = read_floats(c, "dshift");
  c->dy_gain = read_floats(c, "scale");
  map m;
  sum_products(c, &m);
  for (int64_t i = 0; i < count_of(c); i++) {
    dscale[i] = (float)((double *)m.o.data[PRODUCTS])[i] * rstd[i];
    dshift[i] = (float)((double *)m.o.data[PLAIN])[i];
    c->dy_gain[i] *= rstd[i];
    c->gain[i] = -c->dy_gain[i] * rstd[i] * dscale[i] / c->count;
    c->shift[i] = -c->dy_gain[i] * dshift[i] / c->count;
  }
  write_floats(c, "dscale", dscale);
  write_floats(c, "dshift", dshift);
}

VECTORIZED static void apply(const turn *t) {
  float *out = t->at[0], beta = *(const float *)t->constants;
  const float *x = t->at[1], *dy = t->at[2], *mean = t->at[3], *gain = t->at[4], *shift = t->at[5],
              *dy_gain = t->at[6];
  const tile each = t->tiles[3];
  if (!dy) {
    EACH_WITH_CHANNEL(&each, out[i] = gain[c] * (x[i] - mean[c]) + shift[c]);
  } else if (beta == 0) {
    EACH_WITH_CHANNEL(&each, out[i] = gain[c] * (x[i] - mean[c]) + shift[c] + dy_gain[c] * dy[i]);
  } else {
    EACH_WITH_CHANNEL(&each, out[i] = gain[c] * (x[i] - mean[c]) + shift[c] + dy_gain[c] * dy[i] +
                                      beta * out[i]);
  }
}

bool normalize_batch(job *j) {
  const om_tensor *x = tensor_named(j, "x");
  channels c = {j, {.dtype = OM_F32, .rank = x->rank, .strides = {0, 1}}};
  for (int axis = 0; axis < x->rank; axis++)
    c.each_channel.dims[axis] = axis == 1 ? x->dims[1] : 1;
  int64_t values = om_element_count(x) / x->dims[1];
  c.count = (float)values;
  c.gain = read_floats(&c, "scale");
  bool is_backward = tensor_named(j, "dy");
  (is_backward ? differentiate : tensor_named(j, "mean") ? train : infer)(&c);
  map m = {.kernel = apply, .constants = &(float){real_named(j, "beta")}};
  NAME_OPERANDS(&m.o, j, is_backward ? "dx" : "y", "x", "dy");
  float *const each[] = {c.mean, c.gain, c.shift, c.dy_gain};
  for (int i = 0; i < 3 + is_backward; i++)
    add_operand(&m.o, &c.each_channel, UNMOVED, each[i]);
  run_map(j, &m);
  return true;
}
