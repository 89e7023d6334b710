#include "core/ops/probes.h"

static bool is_backward(const om_case *c) {
  return c->op->forward;
}

const om_probe_rule om_norm_probes[] = {
    {"positive", {{"x", OM_UNIFORM(0, 1)}, {"dy", OM_UNIFORM(0, 1)}}},
    {"large mean", {{"x", OM_NORMAL(1000, 1)}}, om_holds_large_means},
    {"large mean", {{"x", OM_NORMAL(64, 1)}}, om_lacks_large_means},
    {"small variance", {{"x", OM_NORMAL(0, 0.003)}, {"running_var", OM_UNIFORM(1e-6, 2e-5)}}},
    {"constant", {{"x", OM_CONSTANT(1.7)}}, .correlated = true},
    OM_NAN_PROBE("x"),
    OM_INFINITY_PROBE("x"),
    {"NaN in dy", {{"dy", {OM_DRAW_NORMAL, 0, 1, OM_WITH_NAN}}}, is_backward},
    {0},
};

static bool holds_huge_offsets(const om_case *c) {
  return om_format_of(c->dtype)->precision >= om_format_of(OM_F32)->precision &&
         om_format_of(c->tensors[0].dtype)->size > 2;
}

const om_probe_rule om_logit_probes[] = {
    {"wide", {{"x", OM_NORMAL(0, 4)}, {"dy", OM_UNIFORM(0, 1)}}},
    {"saturated", {{"x", OM_NORMAL(0, 20)}}},
    /* An offset leaves a narrow type few values, and terms that repeat have errors that repeat. */
    {"large offset", {{"x", OM_NORMAL(200, 10)}}, .correlated = true},
    {"negative offset", {{"x", OM_NORMAL(-200, 1)}}, .correlated = true},
    {"huge offset", {{"x", OM_NORMAL(1e7, 4)}}, holds_huge_offsets, .correlated = true},
    {"constant", {{"x", OM_CONSTANT(1.7)}, {"targets", OM_FEW_INDICES(2)}}, .correlated = true},
    {"masked", {{"x", {OM_DRAW_NORMAL, 0, 1, OM_WITH_MASKS}}}},
    OM_NAN_PROBE("x"),
    {0},
};

const om_probe_rule om_reduction_probes[] = {
    {"integers", {{"x", OM_INTEGERS(1, 1)}}},
    {"positive", {{"x", OM_UNIFORM(500, 1500)}}},
    {"negative", {{"x", OM_UNIFORM(-1, -0.01)}}},
    {"constant", {{"x", OM_CONSTANT(0.1)}}, .correlated = true},
    OM_NAN_PROBE("x"),
    {"all NaN", {{"x", {OM_DRAW_UNIFORM, NAN, 0, OM_WITH_NAN}}}},
    OM_INFINITY_PROBE("x"),
    {0},
};
