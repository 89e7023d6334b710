/* Activation functions. */
#include "core/base/text.h"
#include "core/ops/catalogue.h"
#include "core/reference/evaluation.h"

static bool is_leaky(const om_case *c) {
  return om_same(om_case_word(c, "fn"), "leaky_relu");
}

static om_work work(const om_case *c) {
  return om_work_per_element(c, 1);
}

typedef struct {
  const arithmetic *m;
  bounded x, y, slope; /* y only for a derivative */
} argument;

static bounded relu(const argument *a) {
  return maximum(a->x, exact(0));
}

static bounded relu_slope(const argument *a) {
  return exact(a->x.value > 0);
}

static bounded leaky_relu(const argument *a) {
  return a->x.value > 0 ? a->x : multiply(a->m, a->x, a->slope);
}

static bounded leaky_relu_slope(const argument *a) {
  return a->x.value > 0 ? exact(1) : a->slope;
}

static bounded logistic(const argument *a) {
  return sigmoid(a->m, a->x);
}

static bounded logistic_slope(const argument *a) {
  return multiply(a->m, a->y, subtract(a->m, exact(1), a->y));
}

static bounded hyperbolic(const argument *a) {
  return hyperbolic_tangent(a->m, a->x);
}

static bounded one_less_square(const arithmetic *m, bounded t) {
  return subtract(m, exact(1), multiply(m, t, t));
}

static bounded hyperbolic_slope(const argument *a) {
  return one_less_square(a->m, a->y);
}

static bounded times(const arithmetic *m, double factor, bounded a) {
  return multiply(m, constant(m, factor), a);
}

/* From the range of tanh or erf to that of a probability. */
static bounded to_unit_range(const arithmetic *m, bounded t) {
  return times(m, 0.5, add(m, exact(1), t));
}

static bounded normal_below(const argument *a) {
  return to_unit_range(a->m, error_function(a->m, times(a->m, M_SQRT1_2, a->x)));
}

static bounded gelu(const argument *a) {
  return multiply(a->m, a->x, normal_below(a));
}

static bounded gelu_slope(const argument *a) {
  const arithmetic *m = a->m;
  bounded density =
      times(m, M_2_SQRTPI * M_SQRT1_2 / 2, exponential(m, times(m, -0.5, multiply(m, a->x, a->x))));
  return add(m, normal_below(a), multiply(m, a->x, density));
}

/* sqrt(2/pi) * (1 + weight * 0.044715 * x^2) */
static bounded cubic_factor(const argument *a, double weight) {
  const arithmetic *m = a->m;
  return times(m, M_2_SQRTPI * M_SQRT1_2,
               add(m, exact(1), times(m, weight * 0.044715, multiply(m, a->x, a->x))));
}

static bounded cubic_tanh(const argument *a) {
  return hyperbolic_tangent(a->m, multiply(a->m, a->x, cubic_factor(a, 1)));
}

static bounded gelu_tanh(const argument *a) {
  return multiply(a->m, a->x, to_unit_range(a->m, cubic_tanh(a)));
}

static bounded gelu_tanh_slope(const argument *a) {
  const arithmetic *m = a->m;
  bounded t = cubic_tanh(a), inner = multiply(m, one_less_square(m, t), cubic_factor(a, 3));
  return add(m, to_unit_range(m, t), multiply(m, times(m, 0.5, a->x), inner));
}

static bounded silu(const argument *a) {
  return multiply(a->m, a->x, logistic(a));
}

static bounded silu_slope(const argument *a) {
  const arithmetic *m = a->m;
  bounded s = logistic(a);
  return multiply(m, s, add(m, exact(1), multiply(m, a->x, subtract(m, exact(1), s))));
}

typedef struct {
  const char *name;
  bounded (*value)(const argument *a), (*slope)(const argument *a);
  bool piecewise;
} activation;

static const activation *activation_of(const evaluation *e) {
  static const activation all[] = {
      {"relu", relu, relu_slope, true},
      {"leaky_relu", leaky_relu, leaky_relu_slope, true},
      {"sigmoid", logistic, logistic_slope},
      {"tanh", hyperbolic, hyperbolic_slope},
      {"gelu", gelu, gelu_slope},
      {"gelu_tanh", gelu_tanh, gelu_tanh_slope},
      {"silu", silu, silu_slope},
  };
  const activation *found = all;
  while (strcmp(found->name, om_word(e->problem, "fn")) != 0)
    found++;
  return found;
}

/* Where the formula multiplies an infinite x by 0, NaN and the limit are both right. */
static bounded unless_indeterminate(bounded result, double x) {
  return isinf(x) && isnan(result.value) ? unspecified(result.value) : result;
}

static void evaluate_act_fwd(const evaluation *e) {
  const activation *f = activation_of(e);
  const double *x = input_named(e, "x");
  output y = output_named(e, "y");
  bounded slope = key_named(e, "slope");
  int64_t count = om_element_count(y.tensor);
  FOR_SHARE (e, i, count)
    put(&y, i,
        unless_indeterminate(f->value(&(argument){&e->arithmetic, exact(x[i]), .slope = slope}),
                             x[i]));
}

static void evaluate_act_bwd(const evaluation *e) {
  const activation *f = activation_of(e);
  const double *x = input_named(e, "x"), *y = input_named(e, "y"), *dy = input_named(e, "dy");
  output dx = output_named(e, "dx");
  bounded key = key_named(e, "slope");
  int64_t count = om_element_count(dx.tensor);
  FOR_SHARE (e, i, count) {
    bounded slope = f->slope(&(argument){&e->arithmetic, exact(x[i]), exact(y[i]), key});
    bounded result = unless_indeterminate(multiply(&e->arithmetic, exact(dy[i]), slope), x[i]);
    /* Kernels differ on which piece NaN is in, and on whether they select a 0 or multiply by it. */
    bool moot = f->piecewise && (isnan(x[i]) || (slope.value == 0 && !isfinite(dy[i])));
    put(&dx, i, moot ? unspecified(result.value) : result);
  }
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
    .reference = {evaluate_act_fwd},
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
    .reference = {evaluate_act_bwd},
};
