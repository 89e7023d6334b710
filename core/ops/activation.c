/* Activation functions. */
#include "core/base/text.h"
#include "core/ops/catalogue.h"

static bool is_leaky(const om_case *c) {
  return om_same(om_case_word(c, "fn"), "leaky_relu");
}

static om_work work(const om_case *c) {
  return om_work_per_element(c, 1, OM_EVERY_AXIS);
}

static const om_probe_rule probes[] = {
    {"small", {{"x", OM_NORMAL(0, 0.01)}}},
    {"wide", {{"x", OM_NORMAL(0, 4)}}},
    {"saturated", {{"x", OM_NORMAL(0, 40)}}},
    {"zeros", {{"x", OM_INTEGERS(3, 0.5)}}},
    OM_NAN_PROBE("x"),
    OM_INFINITY_PROBE("x"),
    {0},
};

static const char *const functions[] = {"relu", "leaky_relu", "sigmoid", "tanh",
                                        "gelu", "gelu_tanh",  "silu",    NULL};

static const om_key_rule fn = {"fn", OM_CHOICE_KEY, NULL, "the function", .choices = functions};
static const om_key_rule slope = {"slope", OM_REAL_KEY, "0.01", "of leaky_relu below 0",
                                  .matters = is_leaky};

const om_op om_act_fwd = {
    .name = "act.fwd",
    .summary = "an activation function",
    .example = "act.fwd x=32x3072 fn=gelu",
    .keys = OM_KEYS(&om_x_key, &fn, &slope, &om_inplace_key),
    .tensors = OM_TENSORS({"x", OM_READ, "x"}, {"y", OM_WRITE, "x", .in_place_with = "inplace"}),
    .work = work,
    .probes = probes,
};

const om_op om_act_bwd = {
    .name = "act.bwd",
    .summary = "an activation's gradient: from y for sigmoid and tanh, and from x for the rest",
    .example = "act.bwd x=32x3072 fn=leaky_relu slope=0.2",
    .keys = OM_KEYS(&om_x_key, &fn, &slope),
    .tensors = OM_TENSORS({"x", OM_READ, "x"}, {"y", OM_READ, "x"}, {"dy", OM_READ, "x"},
                          {"dx", OM_WRITE, "x"}),
    .work = work,
    .probes = probes,
    .forward = &om_act_fwd,
};
