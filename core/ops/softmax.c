/* Softmax and log-softmax along one axis. */
#include "core/ops/catalogue.h"

static om_work work(const om_case *c) {
  return om_work_per_element(c, 5);
}

static const om_axis_rule classes = {"classes"};

static const om_key_rule axis = {"axis", OM_AXIS_KEY, "-1", "the one that it sums over"};
static const om_key_rule logarithm = {"log", OM_SWITCH_KEY, "0", "log-softmax"};

const om_op om_softmax_fwd = {
    .name = "softmax.fwd",
    .also_called = "log_softmax",
    .summary = "softmax",
    .example = "softmax.fwd x=32x1000",
    .small_example = "softmax.fwd x=3x5x16",
    .keys = OM_KEYS(&om_x_key, &axis, &logarithm),
    .tensors = OM_TENSORS({"x", OM_READ, "x"}, {"y", OM_WRITE, "x"}),
    .work = work,
    .axes = {&om_outer, &classes, &om_inner},
    .free = {&om_outer, &om_inner},
    .reductions = OM_REDUCTIONS({"x", OM_SOFTMAXED, {&classes}}),
};

const om_op om_softmax_bwd = {
    .name = "softmax.bwd",
    .summary = "softmax's gradient, taking the y that it is given as exact",
    .example = "softmax.bwd x=32x1000 log=1",
    .small_example = "softmax.bwd x=3x5x16",
    .keys = OM_KEYS(&om_x_key, &axis, &logarithm),
    .tensors = OM_TENSORS({"y", OM_READ, "x"}, {"dy", OM_READ, "x"},
                          {"dx", OM_WRITE, "x", .cancels = true}),
    .work = work,
    .axes = {&om_outer, &classes, &om_inner},
    .free = {&om_outer, &om_inner},
    .reductions = OM_REDUCTIONS({"dy", OM_SUMMED, {&classes}}),
    .forward = &om_softmax_fwd,
};
