#include "core/probe/together.h"

#include "core/definition/expansion.h"

static const struct {
  const char *name;
  om_draw draw;
  bool correlated;
} JOINT[] = {
    {"all terms 0", OM_CONSTANT(0), true},
    /* With variances on either side of a usual epsilon. */
    {"small terms", OM_NORMAL(0, 0.003)},
    {"tiny terms", OM_NORMAL(0, 0.0003)},
    {"large terms", OM_NORMAL(0, 12)},
    {"huge terms", OM_NORMAL(0, 150)},
    {"terms with a mean", OM_NORMAL(24, 1)},
    {"terms with a large mean", OM_NORMAL(1280, 1), true},
    {"whole terms", OM_INTEGERS(2, 0.7), true},
};

static bool takes_any_value(const om_planning *plan, int index) {
  return plan->inputs >> index & 1 && om_domain_of(plan->c, index) == OM_ANY_SIGN;
}

/* TF32 holds these as they are, so a product of them may lose nothing to it. */
static void add_short_values(const om_planning *plan) {
  enum { STEPS = 16 };
  om_probe probe = om_periodic_probe(plan, "short values");
  for (int i = 0; i < plan->c->tensor_count; i++) {
    double step = exp2(rint(log2(probe.draws[i].scale))) * 2 / STEPS;
    if (takes_any_value(plan, i))
      probe.draws[i] = (om_draw){OM_DRAW_LATTICE, step, step, .choices = STEPS, .density = 1};
  }
  probe.only_for = OM_TF32;
  om_add_probe(plan, &probe);
}

void om_add_joint_probes(const om_planning *plan) {
  const om_case *c = plan->c;
  for (size_t j = 0; j < G_N_ELEMENTS(JOINT); j++) {
    om_probe probe = om_periodic_probe(plan, JOINT[j].name);
    bool first = true;
    for (int i = 0; i < c->tensor_count; i++)
      if (takes_any_value(plan, i) && (first || om_expansion_input(c->expansion, i)->is_term)) {
        probe.draws[i] = JOINT[j].draw;
        first = false;
      }
    probe.correlated |= JOINT[j].correlated;
    probe.not_for = OM_LIMITED_RANGE;
    if (!first)
      om_add_probe(plan, &probe);
  }
  add_short_values(plan);
}
