#include "core/probe/probe.h"

#include "core/base/random.h"
#include "core/probe/products.h"
#include "core/probe/steer.h"

om_probe om_usual_probe(const om_case *c, const char *name) {
  om_probe probe = {name, .coverage = c->work.terms ? OM_SAMPLED : OM_WHOLE};
  for (int i = 0; i < c->tensor_count; i++) {
    const om_draw *usual = &c->rules[i]->usual;
    probe.draws[i] = usual->distribution == OM_DRAW_USUAL ? (om_draw)OM_NORMAL(0, 1) : *usual;
    /* Terms that repeat have errors that repeat. */
    probe.correlated |= om_tensor_overlaps(&c->tensors[i]);
  }
  return probe;
}

static om_probe from_rule(const om_case *c, const om_probe_rule *rule) {
  om_probe probe = om_usual_probe(c, rule->name);
  probe.correlated |= rule->correlated;
  for (size_t i = 0; i < G_N_ELEMENTS(rule->draws) && rule->draws[i].tensor; i++) {
    int index = om_case_tensor(c, rule->draws[i].tensor);
    if (index >= 0)
      probe.draws[index] = rule->draws[i].draw;
  }
  return probe;
}

GArray *om_probes_for(const om_case *c, bool large) {
  GArray *probes = g_array_new(FALSE, FALSE, sizeof(om_probe));
  if (c->work.terms)
    om_add_exact_probes(probes, c);
  om_probe probe = om_usual_probe(c, "random");
  probe.repeated = true;
  g_array_append_val(probes, probe);
  if (c->work.terms)
    om_add_hard_probes(probes, c, large);
  for (const om_probe_rule *rule = c->op->probes; rule && rule->name; rule++)
    if (!rule->types || rule->types & OM_TYPE_BIT(c->tensors[0].dtype)) {
      probe = from_rule(c, rule);
      g_array_append_val(probes, probe);
    }

  for (guint i = 0; i < probes->len; i++) {
    om_probe *each = &g_array_index(probes, om_probe, i);
    for (int t = 0; t < c->tensor_count; t++)
      each->nonfinite |= each->draws[t].specials != OM_ALL_FINITE;
    each->not_for |= each->nonfinite ? OM_DROPS_NAN : 0;
  }
  return probes;
}

void om_probe_draw(const om_probe *probe, const om_case *c, uint64_t seed, const om_view *inputs) {
  for (int i = 0; i < c->tensor_count; i++)
    if (c->tensors[i].access & OM_READ)
      om_draw_into(&probe->draws[i], om_seed_for(seed, c->tensors[i].name), &c->tensors[i],
                   inputs[i].data);
  if (probe->steered)
    om_steer(c, inputs);
}
