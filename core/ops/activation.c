/* Activation functions. */
#include "core/base/text.h"
#include "core/ops/catalogue.h"

static bool is_leaky(const om_case *c) {
  return om_same(om_case_word(c, "fn"), "leaky_relu");
}

static om_work work(const om_case *c) {
  return om_work_per_element(c, 1);
}

static const char *const functions[] = {"relu", "leaky_relu", "sigmoid", "tanh",
                                        "gelu", "gelu_tanh",  "silu",    NULL};

static const om_key_rule fn = {"fn", OM_CHOICE_KEY, NULL, "the function", .choices = functions};
static const om_key_rule slope = {"slope", OM_REAL_KEY, "0.01", "of leaky_relu below 0",
                                  .matters = is_leaky};

const om_op om_act_fwd = {
    .name = "act.fwd",
    .also_called = "activation eltwise",
    .summary = "an activation function",
    .example = "act.fwd x=32x3072 fn=gelu",
    .small_example = "act.fwd x=3x5x16 fn=silu",
    .keys = OM_KEYS(&om_x_key, &fn, &slope, &om_inplace_key),
    .tensors = OM_TENSORS({"x", OM_READ, "x"}, {"y", OM_WRITE, "x", .in_place_with = "inplace"}),
    .work = work,
    .axes = {&om_elements},
    .free = {&om_elements},
};

const om_op om_act_bwd = {
    .name = "act.bwd",
    .also_called = "activation.bwd",
    .summary = "an activation's gradient: from y for sigmoid and tanh, and from x for the rest",
    .example = "act.bwd x=32x3072 fn=leaky_relu slope=0.2",
    .small_example = "act.bwd x=3x5x16 fn=silu",
    .keys = OM_KEYS(&om_x_key, &fn, &slope),
    .tensors = OM_TENSORS({"x", OM_READ, "x"}, {"y", OM_READ, "x"}, {"dy", OM_READ, "x"},
                          {"dx", OM_WRITE, "x"}),
    .work = work,
    .axes = {&om_elements},
    .free = {&om_elements},
    .forward = &om_act_fwd,
};
