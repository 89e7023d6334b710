/* Binary and categorical cross-entropy. Each gives the mean loss and its gradient. */
#include "core/ops/catalogue.h"

static om_shape one(G_GNUC_UNUSED const om_case *c) {
  return (om_shape){1, {1}};
}

static om_shape rows(const om_case *c) {
  return (om_shape){1, {om_case_list(c, "x")[0]}};
}

static om_work work(const om_case *c) {
  return om_work_per_element(c, 8);
}

static bool takes_logits(const om_case *c) {
  return om_case_integer(c, "logits");
}

static bool takes_probabilities(const om_case *c) {
  return !takes_logits(c);
}

static const om_probe_rule bce_probes[] = {
    {OM_USUAL_INPUTS, {{"x", OM_UNIFORM(0, 1)}}, takes_probabilities},
    {"near 1", {{"x", OM_UNIFORM(0.999, 1)}}, takes_probabilities},
    {"at 0", {{"x", OM_CONSTANT(0)}}, takes_probabilities, .correlated = true},
    {"at 1", {{"x", OM_CONSTANT(1)}}, takes_probabilities, .correlated = true},
    {0},
};

static om_index_rule classes(const om_case *c) {
  return (om_index_rule){om_case_list(c, "x")[1], OM_AND_ALSO, om_case_integer(c, "ignore_index")};
}

static const om_axis_rule each_row = {"rows"}, each_class = {"classes"}, whole = {"means"};

static const om_key_rule logits = {
    "logits", OM_SWITCH_KEY, "0",
    "x holds logits; otherwise logs stop at -100, and the gradient's divisor at 1e-12"};
static const om_key_rule scores = {"x", OM_SHAPE_KEY, NULL, "NxC logits", {2, 2}};
static const om_key_rule ignore_index = {"ignore_index",
                                         OM_INTEGER_KEY,
                                         "-100",
                                         "rows with this target do not count",
                                         {-0x1p48, 0x1p48}};

#define LOSS                                                                                       \
  {"loss", OM_WRITE, .shape = one, .help = "the mean", .axes = {&whole}, .type = OM_WIDE_TYPE}

const om_op om_bce = {
    .name = "bce",
    .also_called = "bce_loss binary_cross_entropy",
    .summary = "binary cross-entropy and its gradient",
    .example = "bce x=8x784",
    .small_example = "bce x=5x16",
    .keys = OM_KEYS(&om_x_key, &logits),
    .tensors = OM_TENSORS({"x", OM_READ, "x", .finite = true},
                          {"target", OM_READ, "x", .usual = OM_UNIFORM(0, 1)}, LOSS,
                          {"dx", OM_WRITE, "x"}),
    .work = work,
    .axes = {&om_elements},
    .reductions =
        OM_REDUCTIONS({"target", OM_SUMMED, {&om_elements}, takes_probabilities, .given = {"x", 0}},
                      {"target", OM_SUMMED, {&om_elements}, takes_logits, .given = {"x", -1000}}),
    .probes = bce_probes,
};

const om_op om_cross_entropy = {
    .name = "cross_entropy",
    .also_called = "cross_entropy_loss nll_loss",
    .summary = "cross-entropy from logits, and its gradient",
    .example = "cross_entropy x=32x1000",
    .small_example = "cross_entropy x=5x16",
    .keys = OM_KEYS(&scores, &ignore_index),
    .tensors = OM_TENSORS({"x", OM_READ, "x"},
                          {"target", OM_READ, .shape = rows, .help = "each row's class",
                           .type = OM_INDEX_TYPE, .valid = classes, .axes = {&each_row}},
                          LOSS, {"dx", OM_WRITE, "x"}),
    .work = work,
    .axes = {&each_row, &each_class},
    .reductions =
        OM_REDUCTIONS({"x", OM_SOFTMAXED, {&each_class}}, {"target", OM_SUMMED, {&each_row}}),
};
