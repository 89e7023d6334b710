/* Softmax and log-softmax along one axis. */
#include "core/reference/softmax.h"
#include "core/ops/catalogue.h"

static om_work work(const om_case *c) {
  return om_work_per_element(c, 5);
}

static void evaluate_softmax_fwd(const evaluation *e) {
  const arithmetic *m = &e->arithmetic;
  const double *x = input_named(e, "x");
  output y = output_named(e, "y");
  lines l = lines_along(e, "y", om_integer(e->problem, "axis"));
  bool logs = om_integer(e->problem, "log");
  FOR_SHARE (e, line, l.count) {
    int64_t start = line_start(l, line);
    partition p = partition_of(m, x + start, l.length, l.step);
    bounded result = {0};
    for (int64_t i = 0, at = start; i < l.length; i++, at += l.step) {
      if (is_new_logit(x + start, i, l.step))
        result = logs ? log_probability(m, &p, x[at]) : probability(m, &p, x[at]);
      put(&y, at, result);
    }
  }
}

/* dx = y * (dy - sum(dy * y)), or for logs, dy - exp(y) * sum(dy). */
static void evaluate_softmax_bwd(const evaluation *e) {
  const arithmetic *m = &e->arithmetic;
  const double *y = input_named(e, "y"), *dy = input_named(e, "dy");
  output dx = output_named(e, "dx");
  lines l = lines_along(e, "y", om_integer(e->problem, "axis"));
  bool logs = om_integer(e->problem, "log");
  FOR_SHARE (e, line, l.count) {
    int64_t start = line_start(l, line), end = start + l.length * l.step;
    sum s = {0};
    for (int64_t i = start; i < end; i += l.step)
      accumulate(&s, logs ? exact(dy[i]) : multiply(m, exact(dy[i]), exact(y[i])));
    bounded all = total(m, &s);
    for (int64_t i = start; i < end; i += l.step)
      put(&dx, i,
          logs ? subtract(m, exact(dy[i]), multiply(m, exponential(m, exact(y[i])), all))
               : multiply(m, exact(y[i]), subtract(m, exact(dy[i]), all)));
  }
}

static const om_axis_rule classes = {"classes"};

static const om_key_rule axis = {"axis", OM_AXIS_KEY, "-1", "the one that it sums over"};
static const om_key_rule takes_log = {"log", OM_SWITCH_KEY, "0", "log-softmax"};

const om_op om_softmax_fwd = {
    .name = "softmax.fwd",
    .also_called = "log_softmax",
    .summary = "softmax",
    .example = "softmax.fwd x=32x1000",
    .small_example = "softmax.fwd x=3x5x16",
    .keys = OM_KEYS(&om_x_key, &axis, &takes_log),
    .tensors = OM_TENSORS({"x", OM_READ, "x"}, {"y", OM_WRITE, "x"}),
    .work = work,
    .axes = {&om_outer, &classes, &om_inner},
    .free = {&om_outer, &om_inner},
    .reductions = OM_REDUCTIONS({"x", OM_SOFTMAXED, {&classes}}),
    .reference = {evaluate_softmax_fwd},
};

const om_op om_softmax_bwd = {
    .name = "softmax.bwd",
    .summary = "softmax's gradient, taking the y that it is given as exact",
    .example = "softmax.bwd x=32x1000 log=1",
    .small_example = "softmax.bwd x=3x5x16",
    .keys = OM_KEYS(&om_x_key, &axis, &takes_log),
    .tensors = OM_TENSORS({"y", OM_READ, "x"}, {"dy", OM_READ, "x"},
                          {"dx", OM_WRITE, "x", .cancels = true}),
    .work = work,
    .axes = {&om_outer, &classes, &om_inner},
    .free = {&om_outer, &om_inner},
    .reductions = OM_REDUCTIONS({"dy", OM_SUMMED, {&classes}}),
    .forward = &om_softmax_fwd,
    .reference = {evaluate_softmax_bwd, .regroups = true},
};
