/* Binary and categorical cross-entropy. Each gives the mean loss and its gradient. */
#include "core/ops/catalogue.h"
#include "core/reference/softmax.h"

static om_shape one(G_GNUC_UNUSED const om_case *c) {
  return (om_shape){1, {1}};
}

static om_shape rows_shape(const om_case *c) {
  return (om_shape){1, {om_case_list(c, "x")[0]}};
}

static om_work work(const om_case *c) {
  return om_work_per_element(c, 8);
}

typedef struct {
  bounded loss, slope;
} cost;

static cost cost_of_probability(const arithmetic *m, bounded x, bounded target) {
  bounded rest = subtract(m, exact(1), x), floor = exact(-100);
  bounded hit = multiply(m, target, maximum(logarithm(m, x), floor));
  bounded miss = multiply(m, subtract(m, exact(1), target), maximum(logarithm(m, rest), floor));
  /* PyTorch holds this floor as a float in every type. */
  bounded divisor =
      maximum(multiply(m, x, rest), (bounded){1e-12, 1e-12 * fmax(m->step.unit, 0x1p-24)});
  return (cost){negate(add(m, hit, miss)), divide(m, subtract(m, x, target), divisor)};
}

/* (1 - target) * x + max(-x, 0) + log(1 + exp(-|x|)) */
static cost cost_of_logit(const arithmetic *m, bounded x, bounded target) {
  bounded tail = logarithm(m, add(m, exact(1), exponential(m, exact(-fabs(x.value)))));
  bounded linear =
      add(m, multiply(m, subtract(m, exact(1), target), x), maximum(negate(x), exact(0)));
  return (cost){add(m, linear, tail), subtract(m, sigmoid(m, x), target)};
}

/* Leaves out those whose target is `ignored`. */
static void put_mean(const evaluation *e, const bounded *losses, int64_t count, double ignored) {
  output loss = output_named(e, "loss");
  wait_for_team(e->me);
  if (!works_alone(e) || !loss.values)
    return;
  const double *target = input_named(e, "target");
  sum s = {0};
  for (int64_t i = 0; i < count; i++)
    if (target[i] != ignored)
      accumulate(&s, losses[i]);
  const sum *all = carried_on(&loss, 0, &s);
  put(&loss, 0, all->count > 0 ? average(&e->arithmetic, all) : exact(NAN));
}

static void evaluate_bce(const evaluation *e) {
  const arithmetic *m = &e->arithmetic;
  const double *x = input_named(e, "x"), *target = input_named(e, "target");
  output dx = output_named(e, "dx");
  int64_t count = om_element_count(dx.tensor);
  bool logits = om_integer(e->problem, "logits");
  bounded terms = exact(fmax((double)count, e->request->terms));
  bounded *losses = team_zeroed(e->me, count, sizeof *losses);
  FOR_SHARE (e, i, count) {
    cost c = (logits ? cost_of_logit : cost_of_probability)(m, exact(x[i]), exact(target[i]));
    losses[i] = c.loss;
    if (dx.values)
      put(&dx, i, divide(m, c.slope, terms));
  }
  put_mean(e, losses, count, NAN);
  team_free(e->me, losses);
}

static void evaluate_cross_entropy(const evaluation *e) {
  const arithmetic *m = &e->arithmetic;
  const double *x = input_named(e, "x"), *target = input_named(e, "target");
  output dx = output_named(e, "dx");
  int64_t rows = dx.tensor->dims[0], classes = dx.tensor->dims[1], counted = 0;
  double ignored = (double)om_integer(e->problem, "ignore_index");
  for (int64_t row = 0; row < rows; row++)
    counted += target[row] != ignored;
  bounded terms = exact(fmax((double)counted, e->request->terms));
  bounded *losses = team_zeroed(e->me, rows, sizeof *losses);
  const double *last = NULL; /* the logits of `p` */
  partition p = {0};
  FOR_SHARE (e, row, rows) {
    const double *logits = x + row * classes;
    if (!dx.values && target[row] == ignored)
      continue;
    if (!last || memcmp(last, logits, classes * sizeof *logits) != 0)
      p = partition_of(m, last = logits, classes, 1);
    /* A kernel may skip an ignored row, or multiply its NaN by 0. */
    bounded slope = isnan(p.total.value) ? unspecified(0) : exact(0);
    for (int64_t i = 0; dx.values && i < classes; i++) {
      bool hit = (double)i == target[row], after_hit = (double)(i - 1) == target[row];
      if (target[row] != ignored && (is_new_logit(logits, i, 1) || hit || after_hit))
        slope =
            divide(m, subtract(m, probability_by_logarithm(m, &p, logits[i]), exact(hit)), terms);
      put(&dx, row * classes + i, slope);
    }
    if (target[row] != ignored)
      losses[row] = negate(log_probability(m, &p, logits[(int64_t)target[row]]));
  }
  put_mean(e, losses, rows, ignored);
  team_free(e->me, losses);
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
static const om_key_rule scores = {"x", OM_SHAPE_KEY, NULL, "NxC logits", .range = {2, 2}};
static const om_key_rule ignore_index = {"ignore_index", OM_INTEGER_KEY, "-100",
                                         "rows with this target do not count",
                                         .range = {-0x1p48, 0x1p48}};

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
    .summed = {&om_elements},
    .reductions =
        OM_REDUCTIONS({"target", OM_SUMMED, {&om_elements}, takes_probabilities, .given = {"x", 0}},
                      {"target", OM_SUMMED, {&om_elements}, takes_logits, .given = {"x", -1000}}),
    .probes = bce_probes,
    .reference = {evaluate_bce},
};

const om_op om_cross_entropy = {
    .name = "cross_entropy",
    .also_called = "cross_entropy_loss nll_loss",
    .summary = "cross-entropy from logits, and its gradient",
    .example = "cross_entropy x=32x1000",
    .small_example = "cross_entropy x=5x16",
    .keys = OM_KEYS(&scores, &ignore_index),
    .tensors = OM_TENSORS({"x", OM_READ, "x"},
                          {"target", OM_READ, .shape = rows_shape, .help = "each row's class",
                           .type = OM_INDEX_TYPE, .valid = classes, .axes = {&each_row}},
                          LOSS, {"dx", OM_WRITE, "x"}),
    .work = work,
    .axes = {&each_row, &each_class},
    .summed = {&each_row},
    .reductions =
        OM_REDUCTIONS({"x", OM_SOFTMAXED, {&each_class}}, {"target", OM_SUMMED, {&each_row}}),
    .reference = {evaluate_cross_entropy},
};
