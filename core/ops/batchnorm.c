/* Batch normalisation: training, inference and the backward pass. */
#include "core/ops/catalogue.h"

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

static const om_key_rule x = {
    "x", OM_SHAPE_KEY, NULL, "NxC and any spatial axes", {2, OM_MAX_RANK}};
static const om_key_rule eps = {"eps", OM_REAL_KEY, "1e-5", "added to the variance", {0, 1e30}};
static const om_key_rule momentum = {
    "momentum", OM_REAL_KEY, "0.1", "the batch's weight in the running statistics", {0, 1}};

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
};
