#include "core/graph/formulas.h"

#include "core/base/text.h"

/* `carried` has the operands' errors. The others are in units of a rounding: the step's own, and
 * those of a function's approximation, which neighbours share. */
static estimate stepped(const arithmetic *m, estimate carried, double roundings, double bias) {
  double tiny = carried.value != 0 ? m->step.tiny : 0;
  if (!(fabs(carried.value) <= m->step.largest) || !(carried.own + carried.shared < INFINITY))
    return unknown(carried.value);
  return (estimate){carried.value, in_squares(carried.own, m->step.unit * roundings + tiny),
                    in_squares(carried.shared, m->step.unit * bias)};
}

/* For a step that is rounded correctly, and so not at all if its result fits. Otherwise a `floor`
 * after it could not be held to one side. */
static estimate rounded(const arithmetic *m, estimate carried) {
  double size = fabs(carried.value);
  bool fits = carried.own + carried.shared == 0 && size >= m->step.tiny &&
              size <= m->step.largest && constant(m, size).error == 0;
  return fits ? carried : stepped(m, carried, size, 0);
}

/* Of two operands, with these slopes. They may be one value, so their errors add up. */
static estimate sloping(double value, estimate a, double by_a, estimate b, double by_b) {
  return (estimate){value, by_a * a.own + by_b * b.own, by_a * a.shared + by_b * b.shared};
}

/* As a mask of the least number does to a score, in f32 and in f64 too. */
static bool absorbs(estimate huge, estimate other) {
  return om_is_huge(huge.value) && reach_of(huge) == 0 &&
         fabs(other.value) + reach_of(other) < 0x1p-60 * fabs(huge.value);
}

static estimate sum_rule(const arithmetic *m, const estimate *a) {
  if (absorbs(a[0], a[1]) || absorbs(a[1], a[0]))
    return fabs(a[0].value) > fabs(a[1].value) ? a[0] : a[1];
  estimate both = sloping(a[0].value + a[1].value, a[0], 1, a[1], 1);
  if (reach_of(both) > 0 || a[0].value == 0 || a[1].value == 0 || m->step.unit == 0)
    return rounded(m, both);
  /* A sum that fits with few bits to spare does so by luck, and might not in another grouping. */
  double bits = frexp(both.value, &(int){0}) / (8 * m->step.unit);
  return bits == floor(bits) ? rounded(m, both) : stepped(m, both, fabs(both.value), 0);
}

static estimate negation_rule(const arithmetic *m G_GNUC_UNUSED, const estimate *a) {
  return (estimate){-a->value, a->own, a->shared};
}

static estimate difference_rule(const arithmetic *m, const estimate *a) {
  return sum_rule(m, (estimate[]){a[0], negation_rule(m, a + 1)});
}

static estimate product_rule(const arithmetic *m, const estimate *a) {
  double value = a[0].value * a[1].value, by_first = fabs(a[1].value) + reach_of(a[1]);
  return rounded(m, sloping(value, a[0], by_first, a[1], fabs(a[0].value)));
}

static estimate quotient_rule(const arithmetic *m, const estimate *a) {
  double value = a[0].value / a[1].value, least = fabs(a[1].value) - reach_of(a[1]);
  if (!(least > 1 / m->step.largest)) /* a kernel may take the reciprocal first */
    return unknown(value);
  estimate carried = sloping(value, a[0], 1 / least, a[1], fabs(value) / least);
  return frexp(least, &(int){0}) == 0.5 ? rounded(m, carried)
                                        : stepped(m, carried, 2 * fabs(value), 0);
}

/* The errors of f(a), by how far f moves within those of `a`. It must rise, or else fall. */
static inline estimate through(const arithmetic *m, double (*f)(double), estimate a) {
  double value = f(a.value), reach = reach_of(a);
  if (reach == 0)
    return certain(value);
  double below = f(a.value - reach), above = f(a.value + reach);
  if (!(fabs(below) <= m->step.largest && fabs(above) <= m->step.largest))
    return unknown(value);
  double slope = fmax(fabs(below - value), fabs(above - value)) / reach;
  return (estimate){value, slope * a.own, slope * a.shared};
}

/* The biases below allow for fast-math versions, as those of bounded.h do. `share` is what an
 * error that `approximate` declares is multiplied by. */
static estimate approximately(const arithmetic *m, estimate carried, double bias, double share) {
  return stepped(m, carried, 0, bias + m->approximate * share / m->step.unit);
}

static estimate exp_rule(const arithmetic *m, const estimate *a) {
  estimate y = through(m, quick_exp, *a);
  return approximately(m, y, (2 + fabs(a->value)) * y.value, y.value);
}

static estimate expm1_rule(const arithmetic *m, const estimate *a) {
  estimate y = through(m, expm1, *a);
  return approximately(m, y, (2 + fmax(a->value, 0)) * fabs(y.value), 1 + y.value);
}

static estimate log_rule(const arithmetic *m, const estimate *a) {
  estimate y = through(m, log, *a);
  return approximately(m, y, 2 * fabs(y.value) + 2, 1);
}

static estimate log1p_rule(const arithmetic *m, const estimate *a) {
  estimate y = through(m, log1p, *a);
  return approximately(m, y, 2 * fabs(y.value) + 2, 1);
}

static estimate tanh_rule(const arithmetic *m, const estimate *a) {
  return approximately(m, through(m, tanh, *a), 2, 1);
}

static estimate erf_rule(const arithmetic *m, const estimate *a) {
  return approximately(m, through(m, erf, *a), 4, 1);
}

static double logistic(double x) {
  return 1 / (1 + quick_exp(-x));
}

static estimate sigmoid_rule(const arithmetic *m, const estimate *a) {
  estimate y = through(m, logistic, *a);
  return approximately(m, y, (4 + fabs(a->value) * (1 - y.value)) * y.value, 1);
}

static estimate sin_rule(const arithmetic *m, const estimate *a) {
  return approximately(m, (estimate){sin(a->value), a->own, a->shared}, 2 + fabs(a->value), 1);
}

static estimate cos_rule(const arithmetic *m, const estimate *a) {
  return approximately(m, (estimate){cos(a->value), a->own, a->shared}, 2 + fabs(a->value), 1);
}

static estimate sqrt_rule(const arithmetic *m, const estimate *a) {
  estimate y = through(m, sqrt, *a);
  return stepped(m, y, 0, 2 * y.value);
}

static double inverse_root(double x) {
  return 1 / sqrt(x);
}

static estimate rsqrt_rule(const arithmetic *m, const estimate *a) {
  estimate y = through(m, inverse_root, *a);
  return stepped(m, y, 0, 3 * y.value);
}

static estimate power_rule(const arithmetic *m, const estimate *a) {
  double base = a[0].value, power = a[1].value, value = pow(base, power), slopes[2] = {0};
  if (fabs(base) <= reach_of(a[0]) && power <= 0)
    return unknown(value);
  for (int i = 0; i < 2; i++)
    for (int side = -1; side <= 1 && reach_of(a[i]) > 0; side += 2) {
      double step = side * reach_of(a[i]), moved = pow(base + !i * step, power + i * step);
      if (!(fabs(moved) <= m->step.largest))
        return unknown(value);
      slopes[i] = fmax(slopes[i], fabs((moved - value) / step));
    }
  double bias = value == 0 ? 0 : (2 + fabs(power) * (2 + fabs(log(fabs(base))))) * fabs(value);
  return approximately(m, sloping(value, a[0], slopes[0], a[1], slopes[1]), bias, fabs(value));
}

static estimate abs_rule(const arithmetic *m G_GNUC_UNUSED, const estimate *a) {
  return (estimate){fabs(a->value), a->own, a->shared};
}

/* Whether a right backend may find them in either order. */
static bool are_close(const estimate *a) {
  return fabs(a[0].value - a[1].value) < reach_of(a[0]) + reach_of(a[1]);
}

/* NaN wins. */
static estimate maximum_rule(const arithmetic *m G_GNUC_UNUSED, const estimate *a) {
  estimate winner = isnan(a[0].value) || a[0].value >= a[1].value ? a[0] : a[1];
  return are_close(a)
             ? (estimate){winner.value, fmax(a[0].own, a[1].own), fmax(a[0].shared, a[1].shared)}
             : winner;
}

static estimate minimum_rule(const arithmetic *m, const estimate *a) {
  estimate most = maximum_rule(m, (estimate[]){negation_rule(m, a), negation_rule(m, a + 1)});
  return negation_rule(m, &most);
}

/* A step that may have gone another way has an own error of the whole jump, which a sum of many
 * such steps still covers. */
static estimate decided(bool truth, const estimate *a) {
  return (estimate){truth, are_close(a), 0};
}

static estimate less_rule(const arithmetic *m G_GNUC_UNUSED, const estimate *a) {
  return decided(a[0].value < a[1].value, a);
}

static estimate at_most_rule(const arithmetic *m G_GNUC_UNUSED, const estimate *a) {
  return decided(a[0].value <= a[1].value, a);
}

static estimate equal_rule(const arithmetic *m G_GNUC_UNUSED, const estimate *a) {
  return decided(a[0].value == a[1].value, a);
}

static estimate unequal_rule(const arithmetic *m G_GNUC_UNUSED, const estimate *a) {
  return decided(a[0].value != a[1].value, a);
}

/* At a tie, libraries give the gradient to one side, or to the other, or half to each. */
static estimate wins_rule(const arithmetic *m G_GNUC_UNUSED, const estimate *a) {
  return a[0].value == a[1].value ? (estimate){0.5, 0.5, 0} : decided(a[0].value > a[1].value, a);
}

static estimate where_rule(const arithmetic *m G_GNUC_UNUSED, const estimate *a) {
  estimate taken = a[0].value != 0 ? a[1] : a[2];
  if (!is_unknown(a[0]) && !are_close((estimate[]){a[0], certain(0)}))
    return taken;
  double jump = fabs(a[1].value - a[2].value);
  return is_unknown(a[0]) || !isfinite(jump)
             ? unknown(taken.value)
             : (estimate){taken.value, jump + fmax(a[1].own, a[2].own),
                          fmax(a[1].shared, a[2].shared)};
}

static estimate in_steps(double (*f)(double), estimate a) {
  return (estimate){f(a.value), f(a.value + reach_of(a)) - f(a.value - reach_of(a)), 0};
}

static estimate floor_rule(const arithmetic *m G_GNUC_UNUSED, const estimate *a) {
  return in_steps(floor, *a);
}

static estimate round_rule(const arithmetic *m G_GNUC_UNUSED, const estimate *a) {
  return in_steps(rint, *a);
}

static estimate trunc_rule(const arithmetic *m G_GNUC_UNUSED, const estimate *a) {
  return in_steps(trunc, *a);
}

static estimate floordiv_rule(const arithmetic *m, const estimate *a) {
  estimate quotient = quotient_rule(m, a);
  return is_unknown(quotient) ? unknown(floor(quotient.value)) : in_steps(floor, quotient);
}

static estimate detach_rule(const arithmetic *m G_GNUC_UNUSED, const estimate *a) {
  return *a;
}

/* What a softmax subtracts. Any number near it would do, so its errors do not count. */
static estimate peak_rule(const arithmetic *m, const estimate *a) {
  return (estimate){a->value, 0, isfinite(a->value) ? 2 * m->logit_unit * fabs(a->value) : 0};
}

static const om_formula formulas[] = {
    {"add", 2, OM_KEEPS_INTEGERS, sum_rule},
    {"sub", 2, OM_KEEPS_INTEGERS, difference_rule},
    {"mul", 2, OM_KEEPS_INTEGERS, product_rule},
    {"div", 2, OM_GIVES_REALS, quotient_rule},
    {"floordiv", 2, OM_KEEPS_INTEGERS, floordiv_rule},
    {"pow", 2, OM_GIVES_REALS, power_rule},
    {"neg", 1, OM_SELECTS, negation_rule},
    {"abs", 1, OM_SELECTS, abs_rule},
    {"maximum", 2, OM_SELECTS, maximum_rule},
    {"minimum", 2, OM_SELECTS, minimum_rule},
    {"where", 3, OM_SELECTS, where_rule},
    {"detach", 1, OM_SELECTS, detach_rule},
    {"peak", 1, OM_SELECTS, peak_rule},
    {"exp", 1, OM_GIVES_REALS, exp_rule},
    {"expm1", 1, OM_GIVES_REALS, expm1_rule},
    {"log", 1, OM_GIVES_REALS, log_rule},
    {"log1p", 1, OM_GIVES_REALS, log1p_rule},
    {"sqrt", 1, OM_GIVES_REALS, sqrt_rule},
    {"rsqrt", 1, OM_GIVES_REALS, rsqrt_rule},
    {"tanh", 1, OM_GIVES_REALS, tanh_rule},
    {"erf", 1, OM_GIVES_REALS, erf_rule},
    {"sigmoid", 1, OM_GIVES_REALS, sigmoid_rule},
    {"sin", 1, OM_GIVES_REALS, sin_rule},
    {"cos", 1, OM_GIVES_REALS, cos_rule},
    {"floor", 1, OM_KEEPS_INTEGERS, floor_rule},
    {"round", 1, OM_KEEPS_INTEGERS, round_rule},
    {"trunc", 1, OM_KEEPS_INTEGERS, trunc_rule},
    {"lt", 2, OM_GIVES_TRUTH, less_rule},
    {"le", 2, OM_GIVES_TRUTH, at_most_rule},
    {"eq", 2, OM_GIVES_TRUTH, equal_rule},
    {"ne", 2, OM_GIVES_TRUTH, unequal_rule},
    {"wins", 2, OM_GIVES_REALS, wins_rule},
};

const om_formula *om_formula_named(const char *name) {
  for (size_t i = 0; i < G_N_ELEMENTS(formulas); i++)
    if (om_same(formulas[i].name, name))
      return &formulas[i];
  return NULL;
}

/* NaN spreads, and an infinity goes on as one. Right kernels differ on the rest: a product with 0
 * or a term beside a mask may be skipped, and Inf - Inf depends on how the steps are grouped. */
static estimate beyond_numbers(const om_formula *formula, double value, const estimate *a) {
  bool nan = false, infinite = false, may_be_zero = false;
  for (int i = 0; i < formula->operands; i++) {
    nan |= isnan(a[i].value);
    infinite |= isinf(a[i].value) != 0;
    may_be_zero |= fabs(a[i].value) <= reach_of(a[i]);
  }
  bool adds = formula->rule == sum_rule || formula->rule == difference_rule;
  if (formula->rule == exp_rule && value == 0)
    return certain(0);
  if (isfinite(value) || (nan && infinite) || (isnan(value) && !nan) || (may_be_zero && !adds))
    return unknown(value);
  return certain(value);
}

estimate om_formula_apply(const om_formula *formula, const arithmetic *m,
                          const estimate *operands) {
  estimate result = formula->rule(m, operands);
  bool finite = true;
  for (int i = 0; formula->rule != where_rule && i < formula->operands; i++) {
    if (is_unknown(operands[i]))
      return unknown(result.value);
    finite &= isfinite(operands[i].value) != 0;
  }
  return finite || formula->kind >= OM_SELECTS ? result
                                               : beyond_numbers(formula, result.value, operands);
}

/* 0 if the value needs no rounding, and infinite if it may overflow. */
static double storing_error(int32_t dtype, estimate a) {
  const om_format *format = om_format_of(dtype);
  double farthest = fabs(a.value) + OM_ERROR_SCALES * (a.own + a.shared);
  if (!isfinite(a.value) || (a.own + a.shared == 0 && om_round(dtype, a.value) == a.value))
    return 0;
  return farthest > om_largest(format) && isinf(om_round(dtype, farthest))
             ? INFINITY
             : om_power_of_two(om_exponent(format, farthest) - format->precision);
}

estimate om_maybe_stored(int32_t dtype, estimate a) {
  if (!om_is_float(dtype))
    return fabs(a.value) + reach_of(a) <= 0x1p53 ? a : unknown(0);
  double error = storing_error(dtype, a);
  return error == INFINITY ? unknown(a.value)
                           : (estimate){a.value, in_squares(a.own, error), a.shared};
}

/* So many stored steps, whichever they are, do no more harm than that many times the worst one. */
estimate om_among_stored(int32_t dtype, double steps, estimate a) {
  double error = storing_error(dtype, a);
  return error == INFINITY ? unknown(a.value)
                           : (estimate){a.value, fmax(a.own, steps * error / 2), a.shared};
}
