#include "core/probe/battery.h"

#include "core/base/text.h"
#include "core/case/case.h"
#include "core/probe/lines.h"
#include "core/probe/products.h"
#include "core/probe/samples.h"
#include "core/probe/specials.h"
#include "core/probe/together.h"
#include "core/probe/values.h"

static void add_own_probes(const om_planning *plan) {
  for (const om_probe_rule *rule = plan->c->op->probes; rule && rule->name; rule++) {
    om_probe probe = om_periodic_probe(plan, rule->name);
    probe.sampled = 0; /* the bound may be tight on these alone */
    if (!om_same(rule->name, OM_USUAL_INPUTS) && om_probe_apply(&probe, rule, plan->c))
      om_add_probe(plan, &probe);
  }
}

static void add_hard_probes(const om_planning *plan) {
  if (plan->c->work.terms) {
    om_add_real_product_probes(plan);
  } else {
    om_add_line_probes(plan);
    om_add_value_probes(plan);
  }
  if (plan->c->expansion)
    om_add_joint_probes(plan);
  add_own_probes(plan);
  om_add_special_probes(plan);
}

/* A bit for each input of `c` that the other case has a tensor like. */
static unsigned shared_inputs(const om_case *c, const om_case *other) {
  unsigned shared = 0;
  for (int i = 0; i < c->tensor_count; i++)
    shared |= om_case_tensor(other, c->tensors[i].name) >= 0 ? 1U << i : 0;
  return shared;
}

/* What a forward pass reads, the backward pass gets directly or through that pass's results. */
static void add_backward_probes(om_planning plan) {
  const om_case *c = plan.c;
  g_autoptr(om_case) forward = om_case_forward(c);
  plan.inputs &= ~shared_inputs(c, forward);
  add_hard_probes(&plan);

  guint first = plan.probes->len;
  plan.c = forward;
  plan.inputs = om_inputs_of(forward) & (shared_inputs(forward, c) | 1);
  plan.for_backward = true;
  add_hard_probes(&plan);
  for (guint i = first; i < plan.probes->len; i++) {
    om_probe *probe = &g_array_index(plan.probes, om_probe, i);
    probe->on_forward = true;
    probe->period = om_tile_carried(forward, &probe->period, c);
    probe->sampled &= om_cut_axes(c);
    probe->exact = c->op->exact ? ~0U : 0;
    probe->correlated |= om_case_broadcasts(c);
  }
}

/* Where the reference cannot afford all of a case, one probe judges every element and another tells
 * the lines apart. In a sum of products, the exact probes mostly do that. */
static void add_random_probes(const om_planning *plan) {
  const om_case *c = plan->c;
  om_probe random = om_usual_probe(c, "random"), distinct = om_usual_probe(c, "distinct lines");
  /* Samples would redraw a broadcast input under the results of each other's forward pass. */
  bool shares_inputs = om_case_broadcasts(c) || c->op->broadcasts;
  distinct.sampled = c->op->forward && shares_inputs ? 0 : om_repeating_axes(c) | c->placed;
  distinct.redraws_samples = true;
  distinct.backdrop = om_periodic_probe(plan, "").period;
  random.typical = true;
  bool samples = om_samples(c, &distinct, 0, (om_tile[OM_SAMPLES]){0});
  if (c->work.terms && om_is_large(plan))
    random.period = distinct.backdrop;
  else if (samples)
    random.period = om_long_period(plan);
  om_add_probe(plan, &random);
  bool has_grids = om_case_role(c, OM_SCALE) >= 0 || om_case_role(c, OM_ZERO_POINT) >= 0;
  if (om_tile_is_whole(c, &random.period) ||
      (c->work.terms && om_exact_probes_have_addends(plan) && !has_grids))
    return;
  if (!samples)
    distinct = om_usual_probe(c, distinct.name);
  om_add_probe(plan, &distinct);
}

GArray *om_probes_for(const om_case *c, bool full, uint64_t seed) {
  om_planning plan = {
      g_array_new(FALSE, FALSE, sizeof(om_probe)), c,           om_inputs_of(c), .full = full,
      .repeats = !full && om_can_repeat(c),        .seed = seed};
  if (c->work.terms)
    om_add_exact_probes(&plan);
  add_random_probes(&plan);
  if (c->op->forward)
    add_backward_probes(plan);
  else
    add_hard_probes(&plan);
  return plan.probes;
}
