#include "core/probe/values.h"

#include "core/case/case.h"
#include "core/probe/lines.h"

/* Right kernels may flush f32's subnormals, and need some room below its largest number. */
enum { FARTHEST_EXPONENT = 118 };

typedef struct {
  const char *name;
  int least, most; /* exponents */
} span;

static const span SMALL = {"small", -14, -2}, WIDE = {"wide", -1, 7}, LARGE = {"large", 4, 20},
                  RANGE = {"range", -FARTHEST_EXPONENT, FARTHEST_EXPONENT};

/* Leaves the draw alone if the input cannot hold such values. */
static void draw_within(om_draw *draw, const span *s, const om_case *c, int index) {
  const om_format *format = om_format_of(c->tensors[index].dtype);
  om_domain domain = om_domain_of(c, index);
  int least = MAX(s->least, format->min_exponent + 1 - format->precision);
  int most = MIN(s->most, domain == OM_PROBABILITIES ? 0 : format->max_exponent + 1);
  if (most - least > 1) {
    *draw = (om_draw)OM_MAGNITUDES(least, most);
    draw->positive = domain != OM_ANY_SIGN;
  }
}

static void add_span(const om_planning *plan, const char *name, const span *s, unsigned inputs) {
  om_probe probe = om_periodic_probe(plan, name);
  probe.extreme = s == &LARGE || s == &RANGE;
  probe.not_for = OM_LIMITED_RANGE;
  probe.correlated = true; /* a sum loses its small terms, all in one direction */
  for (int i = 0; i < plan->c->tensor_count; i++)
    if (inputs >> i & 1)
      draw_within(&probe.draws[i], s, plan->c, i);
  om_add_probe(plan, &probe);
}

/* A dead channel, a scale that starts at 0, or the gradient of a row that was not used. */
static void add_zeros(const om_planning *plan, const char *name, unsigned inputs) {
  om_probe probe = om_periodic_probe(plan, name);
  for (int i = 0; i < plan->c->tensor_count; i++)
    if (inputs >> i & 1)
      probe.draws[i] = (om_draw)OM_CONSTANT(0);
  probe.correlated = true;
  om_add_probe(plan, &probe);
}

static void add_end_indices(const om_planning *plan, int index) {
  om_probe probe = om_periodic_probe(plan, "first and last indices");
  probe.draws[index] = (om_draw)OM_FEW_INDICES(2);
  if (!om_valid_indices(plan->c, index).distinct)
    om_add_probe(plan, &probe);
}

static void add_every_code(const om_planning *plan) {
  om_probe probe = om_periodic_probe(plan, "every code");
  probe.turns = 0;
  probe.extreme = true;
  for (int i = 0; i < plan->c->tensor_count; i++)
    if (plan->inputs >> i & 1 && om_is_small(plan->c->tensors[i].dtype) &&
        om_domain_of(plan->c, i) == OM_ANY_SIGN) {
      probe.draws[i] = (om_draw){OM_DRAW_CODES};
      probe.turns =
          MAX(probe.turns, om_turns_for_every_code(om_element_count(&plan->c->tensors[i])));
    }
  if (probe.turns)
    om_add_probe(plan, &probe);
}

void om_add_value_probes(const om_planning *plan) {
  const om_case *c = plan->c;
  /* In a defined op, any steps may come before a reduction. */
  unsigned levelled = c->expansion ? 0 : om_levelled_inputs(c), inputs = plan->inputs & ~levelled;
  unsigned zeroed = 0;
  add_every_code(plan);
  for (int i = 0; i < c->tensor_count; i++)
    if (inputs >> i & 1 && om_holds_indices(c->rules[i])) {
      add_end_indices(plan, i);
      inputs &= ~(1U << i);
    } else if (om_domain_of(c, i) == OM_INTERVAL) {
      inputs &= ~(1U << i);
    } else if (inputs >> i & 1 && (i > 0 || c->expansion) && om_domain_of(c, i) != OM_POSITIVE &&
               (!om_is_large(plan) || om_is_bulky(c, i))) {
      g_autofree char *name = g_strdup_printf("%s is 0", c->tensors[i].name);
      add_zeros(plan, name, 1U << i);
      zeroed |= 1U << i;
    }
  if (c->expansion && __builtin_popcount(zeroed) > 1) /* where only an epsilon prevents 0 / 0 */
    add_zeros(plan, "inputs are 0", zeroed);
  if (!inputs)
    return;
  add_span(plan, LARGE.name, &LARGE, inputs);
  if (levelled) /* these are only a reduction's parameters */
    return;
  if (!c->op->exact) {
    add_span(plan, SMALL.name, &SMALL, inputs);
    add_span(plan, WIDE.name, &WIDE, inputs);
  }
  /* One input at a time, or it would depend on the order of a product whether it overflows. */
  for (int i = 0; i < c->tensor_count; i++)
    if (inputs >> i & 1 && (!om_is_large(plan) || om_is_bulky(c, i))) {
      g_autofree char *name = g_strdup_printf("%s of %s", RANGE.name, c->tensors[i].name);
      add_span(plan, name, &RANGE, 1U << i);
    }
  if (inputs & 1 && om_domain_of(c, 0) == OM_ANY_SIGN) {
    om_probe probe = om_periodic_probe(plan, "zeros");
    probe.draws[0] = (om_draw)OM_INTEGERS(3, 0.5);
    probe.correlated = true;
    om_add_probe(plan, &probe);
  }
}
