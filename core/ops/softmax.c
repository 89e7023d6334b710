/* Softmax and log-softmax along one axis. */
#include "core/ops/catalogue.h"
#include "core/ops/probes.h"

static om_work work(const om_case *c) {
  return om_work_per_element(c, 5, ~(1U << om_case_integer(c, "axis")));
}

static const om_key_rule axis = {"axis", OM_AXIS_KEY, "-1", "the one that it sums over"};
static const om_key_rule logarithm = {"log", OM_SWITCH_KEY, "0", "log-softmax"};

const om_op om_softmax_fwd = {
    .name = "softmax.fwd",
    .summary = "softmax",
    .example = "softmax.fwd x=32x1000",
    .keys = OM_KEYS(&om_x_key, &axis, &logarithm),
    .tensors = OM_TENSORS({"x", OM_READ, "x"}, {"y", OM_WRITE, "x"}),
    .work = work,
    .probes = om_logit_probes,
};

const om_op om_softmax_bwd = {
    .name = "softmax.bwd",
    .summary = "softmax's gradient, taking the y that it is given as exact",
    .example = "softmax.bwd x=32x1000 log=1",
    .keys = OM_KEYS(&om_x_key, &axis, &logarithm),
    .tensors = OM_TENSORS({"y", OM_READ, "x"}, {"dy", OM_READ, "x"},
                          {"dx", OM_WRITE, "x", .cancels = true}),
    .work = work,
    .probes = om_logit_probes,
    .forward = &om_softmax_fwd,
};
