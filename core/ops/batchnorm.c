/* Batch normalisation: training, inference and the backward pass. */
#include "core/ops/catalogue.h"
#include "core/reference/norm.h"

static om_shape channels(const om_case *c) {
  return (om_shape){1, {om_case_list(c, "x")[1]}};
}

static bool check_training(const om_case *c, GError **error) {
  om_shape x = om_case_shape(c, "x");
  return om_shape_count(x, 0) > x.dims[1] ||
         om_fail(error, "x has one value per channel, and a variance needs two");
}

static om_work work(const om_case *c) {
  om_shape x = om_case_shape(c, "x");
  double per_element = c->op == &om_batchnorm_infer ? 2 : 8;
  return (om_work){per_element * (double)om_shape_count(x, 0)};
}

typedef struct {
  int64_t batch, channels, area;
} extent;

static extent extent_of(const evaluation *e) {
  const om_tensor *x = om_tensor_named(e->problem, "x");
  return (extent){x->dims[0], x->dims[1], om_element_count(x) / x->dims[0] / x->dims[1]};
}

#define FOR_CHANNEL(i, size, channel)                                                              \
  for (int64_t n_ = 0; n_ < (size).batch; n_++)                                                    \
    for (int64_t i = (n_ * (size).channels + (channel)) * (size).area, end_ = (i) + (size).area;   \
         (i) < end_; (i)++)

static void normalize(const evaluation *e, int64_t channel, bounded mean, bounded rstd) {
  const arithmetic *m = &e->arithmetic;
  const double *x = input_named(e, "x");
  output y = output_named(e, "y");
  bounded gain = multiply(m, rstd, exact(input_named(e, "scale")[channel]));
  bounded shift = folded_shift(m, input_named(e, "shift")[channel], mean, gain);
  extent size = extent_of(e);
  FOR_CHANNEL (i, size, channel)
    put(&y, i, add(m, scaled_deviation(m, x[i], mean, gain), shift));
}

static void put_statistic(const evaluation *e, const char *name, int64_t channel, bounded value) {
  output out = output_named(e, name);
  put(&out, channel, value);
}

static void update_running(const evaluation *e, const char *name, int64_t channel, bounded value) {
  const arithmetic *m = &e->arithmetic;
  bounded momentum = key_named(e, "momentum");
  bounded kept = multiply(m, subtract(m, exact(1), momentum), exact(input_named(e, name)[channel]));
  put_statistic(e, name, channel, add(m, kept, multiply(m, momentum, value)));
}

static void evaluate_batchnorm_fwd(const evaluation *e) {
  const arithmetic *m = &e->arithmetic;
  const double *x = input_named(e, "x");
  extent size = extent_of(e);
  FOR_SHARE (e, channel, size.channels) {
    moments of = moments_of(
        e, (population){x + channel * size.area, size.batch, size.channels * size.area, size.area},
        true);
    normalize(e, channel, of.mean, of.rstd);
    put_statistic(e, "mean", channel, of.mean);
    put_statistic(e, "rstd", channel, of.rstd);
    update_running(e, "running_mean", channel, of.mean);
    update_running(e, "running_var", channel,
                   divide(m, of.squares, exact((double)(size.batch * size.area - 1))));
  }
}

static void evaluate_batchnorm_infer(const evaluation *e) {
  const double *mean = input_named(e, "running_mean"), *variance = input_named(e, "running_var");
  extent size = extent_of(e);
  FOR_SHARE (e, channel, size.channels)
    normalize(e, channel, exact(mean[channel]), reciprocal_root(e, exact(variance[channel])));
}

/* With h = (x - mean) * rstd:  dx = scale * rstd * (dy - mean(dy) - h * mean(dy * h)). */
static void evaluate_batchnorm_bwd(const evaluation *e) {
  const arithmetic *m = &e->arithmetic;
  const double *x = input_named(e, "x"), *dy = input_named(e, "dy");
  output dx = output_named(e, "dx");
  bounded beta = key_named(e, "beta");
  extent size = extent_of(e);
  FOR_SHARE (e, channel, size.channels) {
    bounded mean = exact(input_named(e, "mean")[channel]),
            rstd = exact(input_named(e, "rstd")[channel]);
    sum plain = {0}, weighted = {0};
    FOR_CHANNEL (i, size, channel) {
      bounded h = multiply(m, subtract(m, exact(x[i]), mean), rstd);
      accumulate(&plain, exact(dy[i]));
      accumulate(&weighted, multiply(m, exact(dy[i]), h));
    }
    put_statistic(e, "dshift", channel, total(m, &plain));
    put_statistic(e, "dscale", channel, total(m, &weighted));

    bounded gain = multiply(m, exact(input_named(e, "scale")[channel]), rstd);
    bounded mean_plain = average(m, &plain), mean_weighted = average(m, &weighted);
    FOR_CHANNEL (i, size, channel) {
      bounded h = multiply(m, subtract(m, exact(x[i]), mean), rstd);
      h.error += folded_shift(m, 0, mean, rstd).error;
      bounded rest =
          subtract(m, subtract(m, exact(dy[i]), mean_plain), multiply(m, h, mean_weighted));
      put(&dx, i, blend(e, &dx, i, beta, multiply(m, gain, rest)));
    }
  }
}

static const om_key_rule x = {"x", OM_SHAPE_KEY, NULL, "NxC and any spatial axes",
                              .range = {2, OM_MAX_RANK}};
static const om_key_rule eps = {"eps", OM_REAL_KEY, "1e-5", "added to the variance",
                                .range = {0, 1e30}};
static const om_key_rule momentum = {"momentum", OM_REAL_KEY, "0.1",
                                     "the batch's weight in the running statistics",
                                     .range = {0, 1}};

#define LIKE_X .shaped_by = "x", .axes = {&om_batch, &om_channels, &om_positions}
#define PER_CHANNEL .shape = channels, .type = OM_WIDE_TYPE, .axes = {&om_channels}, .finite = true

const om_op om_batchnorm_fwd = {
    .name = "batchnorm.fwd",
    .also_called = "bn bnorm batch_normalization",
    .summary = "batch norm in training; rstd is 1/sqrt(var + eps), and running_var is unbiased",
    .example = "batchnorm.fwd x=8x64x56x56",
    .small_example = "batchnorm.fwd x=3x8x5x8",
    .keys = OM_KEYS(&x, &eps, &momentum),
    .tensors = OM_TENSORS(
        {"x", OM_READ, LIKE_X}, {"scale", OM_READ, PER_CHANNEL}, {"shift", OM_READ, PER_CHANNEL},
        {"running_mean", OM_READ | OM_WRITE, PER_CHANNEL},
        {"running_var", OM_READ | OM_WRITE, PER_CHANNEL, .usual = OM_UNIFORM(0.1, 2)},
        {"y", OM_WRITE, LIKE_X}, {"mean", OM_WRITE, PER_CHANNEL}, {"rstd", OM_WRITE, PER_CHANNEL}),
    .check = check_training,
    .work = work,
    .free = {&om_channels},
    .reductions = OM_REDUCTIONS({"x", OM_NORMALISED, {&om_batch, &om_positions}}),
    .reference = {evaluate_batchnorm_fwd, .regroups = true},
};

const om_op om_batchnorm_infer = {
    .name = "batchnorm.infer",
    .also_called = "batchnorm.inference batchnorm.eval",
    .summary = "batch norm with the running statistics",
    .example = "batchnorm.infer x=1x64x56x56 layout=nhwc",
    .small_example = "batchnorm.infer x=3x8x5x8",
    .keys = OM_KEYS(&x, &eps),
    .tensors = OM_TENSORS({"x", OM_READ, LIKE_X}, {"scale", OM_READ, PER_CHANNEL},
                          {"shift", OM_READ, PER_CHANNEL}, {"running_mean", OM_READ, PER_CHANNEL},
                          {"running_var", OM_READ, PER_CHANNEL, .usual = OM_UNIFORM(0.1, 2)},
                          {"y", OM_WRITE, LIKE_X}),
    .work = work,
    .free = {&om_batch, &om_channels, &om_positions},
    .reference = {evaluate_batchnorm_infer},
};

const om_op om_batchnorm_bwd = {
    .name = "batchnorm.bwd",
    .summary = "batch norm's gradients, taking the mean and rstd that it is given as exact",
    .example = "batchnorm.bwd x=8x64x56x56",
    .small_example = "batchnorm.bwd x=3x8x5x8",
    .keys = OM_KEYS(&x, &eps, &om_beta_key),
    .tensors = OM_TENSORS(
        {"x", OM_READ, LIKE_X}, {"dy", OM_READ, LIKE_X}, {"scale", OM_READ, PER_CHANNEL},
        {"mean", OM_READ, PER_CHANNEL}, {"rstd", OM_READ, PER_CHANNEL},
        {"dx", OM_WRITE, LIKE_X, .read_with = "beta", .cancels = true},
        {"dscale", OM_WRITE, PER_CHANNEL, .cancels = true}, {"dshift", OM_WRITE, PER_CHANNEL}),
    .work = work,
    .free = {&om_channels},
    .reductions = OM_REDUCTIONS({"dy", OM_SUMMED, {&om_batch, &om_positions}}),
    .forward = &om_batchnorm_fwd,
    .reference = {evaluate_batchnorm_bwd, .regroups = true},
};
