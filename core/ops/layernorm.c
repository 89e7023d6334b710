/* Layer norm, and RMS norm, which is layer norm over the last axis with no mean and no shift. */
#include "core/ops/catalogue.h"

static int first_axis(const om_case *c) {
  return (int)om_case_number(c, "axis", om_case_value(c, "x")->count - 1);
}

static om_shape row_shape(const om_case *c) {
  om_shape x = om_case_shape(c, "x"), row = {x.rank - first_axis(c)};
  memcpy(row.dims, x.dims + first_axis(c), row.rank * sizeof *row.dims);
  return row;
}

static om_shape statistic_shape(const om_case *c) {
  om_shape shape = om_case_shape(c, "x");
  for (int axis = first_axis(c); axis < shape.rank; axis++)
    shape.dims[axis] = 1;
  return shape;
}

static om_work forward_work(const om_case *c) {
  return om_work_per_element(c, 8);
}

static om_work backward_work(const om_case *c) {
  return om_work_per_element(c, 12);
}

static const om_key_rule axis = {"axis", OM_AXIS_KEY, "-1",
                                 "it normalises over the axes from this one on"};
static const om_key_rule eps = {"eps", OM_REAL_KEY, "1e-5", "added to the variance", {0, 1e30}};
static const om_key_rule rms_eps = {
    "eps", OM_REAL_KEY, "1e-6", "added to the mean square", {0, 1e30}};

static const om_key_rule stats = {"stats", OM_SWITCH_KEY, "1",
                                  "whether it gives its statistics, as for training", .since = 2};

static const om_axis_rule features = {"features", OM_RUN_OF_AXES};

static const om_reduction_rule forward_reductions[] = {{"x", OM_NORMALISED, {&features}}, {0}};

/* The parameters' gradients sum over the rows, so the backward passes have no free axis. */
static const om_reduction_rule backward_reductions[] = {
    {"dy", OM_SUMMED, {&features}}, {"dy", OM_SUMMED, {&om_outer}}, {0}};

#define PARAMETER                                                                                  \
  .shape = row_shape, .help = "the normalised axes' shape", .axes = {&features},                   \
  .ignores_layout = true, .finite = true
#define STATISTIC                                                                                  \
  .shape = statistic_shape, .help = "x's shape with those axes 1", .type = OM_WIDE_TYPE,           \
  .ignores_layout = true

const om_op om_layernorm_fwd = {
    .name = "layernorm.fwd",
    .also_called = "ln lnorm layer_normalization",
    .summary = "layer norm; rstd is 1/sqrt(var + eps)",
    .example = "layernorm.fwd x=4x32x768",
    .small_example = "layernorm.fwd x=3x5x16",
    .keys = OM_KEYS(&om_x_key, &axis, &eps, &stats),
    .tensors = OM_TENSORS({"x", OM_READ, "x"}, {"scale", OM_READ, PARAMETER},
                          {"shift", OM_READ, PARAMETER}, {"y", OM_WRITE, "x"},
                          {"mean", OM_WRITE, STATISTIC, .only_with = "stats"},
                          {"rstd", OM_WRITE, STATISTIC, .only_with = "stats"}),
    .work = forward_work,
    .axes = {&om_outer, &features},
    .free = {&om_outer},
    .reductions = forward_reductions,
};

const om_op om_layernorm_bwd = {
    .name = "layernorm.bwd",
    .summary = "layer norm's gradients, taking the mean and rstd that it is given as exact",
    .example = "layernorm.bwd x=4x32x768",
    .small_example = "layernorm.bwd x=3x5x16",
    .keys = OM_KEYS(&om_x_key, &axis, &eps),
    .tensors = OM_TENSORS({"x", OM_READ, "x"}, {"dy", OM_READ, "x"}, {"scale", OM_READ, PARAMETER},
                          {"mean", OM_READ, STATISTIC}, {"rstd", OM_READ, STATISTIC},
                          {"dx", OM_WRITE, "x", .cancels = true},
                          {"dscale", OM_WRITE, PARAMETER, .cancels = true},
                          {"dshift", OM_WRITE, PARAMETER}),
    .work = backward_work,
    .axes = {&om_outer, &features},
    .reductions = backward_reductions,
    .forward = &om_layernorm_fwd,
};

const om_op om_rmsnorm_fwd = {
    .name = "rmsnorm.fwd",
    .summary = "RMS norm over the last axis; rstd is 1/sqrt(mean(x^2) + eps)",
    .example = "rmsnorm.fwd x=1x16x4096 dtype=bf16",
    .small_example = "rmsnorm.fwd x=3x5x16",
    .keys = OM_KEYS(&om_x_key, &rms_eps, &stats),
    .tensors = OM_TENSORS({"x", OM_READ, "x"}, {"scale", OM_READ, PARAMETER}, {"y", OM_WRITE, "x"},
                          {"rstd", OM_WRITE, STATISTIC, .only_with = "stats"}),
    .work = forward_work,
    .axes = {&om_outer, &features},
    .free = {&om_outer},
    .reductions = forward_reductions,
};

const om_op om_rmsnorm_bwd = {
    .name = "rmsnorm.bwd",
    .summary = "RMS norm's gradients, taking the rstd that it is given as exact",
    .example = "rmsnorm.bwd x=1x16x4096",
    .small_example = "rmsnorm.bwd x=3x5x16",
    .keys = OM_KEYS(&om_x_key, &rms_eps),
    .tensors = OM_TENSORS({"x", OM_READ, "x"}, {"dy", OM_READ, "x"}, {"scale", OM_READ, PARAMETER},
                          {"rstd", OM_READ, STATISTIC}, {"dx", OM_WRITE, "x"},
                          {"dscale", OM_WRITE, PARAMETER}),
    .work = backward_work,
    .axes = {&om_outer, &features},
    .reductions = backward_reductions,
    .forward = &om_rmsnorm_fwd,
};
