#include "core/probe/probe.h"

#include "core/base/random.h"
#include "core/base/text.h"
#include "core/probe/indices.h"
#include "core/probe/products.h"
#include "core/probe/steer.h"

static bool suits(const om_probe_rule *rule, const om_case *c) {
  return !rule->suits || rule->suits(c);
}

static void apply(om_probe *probe, const om_probe_rule *rule, const om_case *c) {
  probe->correlated |= rule->correlated;
  for (size_t i = 0; i < G_N_ELEMENTS(rule->draws) && rule->draws[i].tensor; i++) {
    int index = om_case_tensor(c, rule->draws[i].tensor);
    if (index >= 0)
      probe->draws[index] = rule->draws[i].draw;
    /* Even if it goes only to the forward pass. */
    probe->nonfinite |= rule->draws[i].draw.specials != OM_ALL_FINITE;
  }
}

om_probe om_usual_probe(const om_case *c, const char *name) {
  om_probe probe = {name, .exact = c->op->exact ? ~0U : 0,
                    .coverage = c->work.terms ? OM_SAMPLED : OM_WHOLE};
  for (int i = 0; i < c->tensor_count; i++) {
    const om_draw *usual = &c->rules[i]->usual;
    probe.draws[i] = usual->distribution == OM_DRAW_USUAL ? (om_draw)OM_NORMAL(0, 1) : *usual;
  }
  probe.correlated = om_case_broadcasts(c); /* terms that repeat have errors that repeat */
  for (const om_probe_rule *rule = c->op->probes; rule && rule->name; rule++)
    if (om_same(rule->name, OM_USUAL_INPUTS) && suits(rule, c))
      apply(&probe, rule, c);
  return probe;
}

om_probe om_probe_from_rule(const om_case *c, const om_probe_rule *rule) {
  om_probe probe = om_usual_probe(c, rule ? rule->name : NULL);
  probe.rule = rule;
  if (rule)
    apply(&probe, rule, c);
  return probe;
}

GArray *om_probes_for(const om_case *c, bool large) {
  GArray *probes = g_array_new(FALSE, FALSE, sizeof(om_probe));
  if (c->work.terms)
    om_add_exact_probes(probes, c, large);
  om_probe probe = om_usual_probe(c, "random");
  probe.repeated = true;
  g_array_append_val(probes, probe);
  if (c->work.terms)
    om_add_hard_probes(probes, c, large);
  for (const om_probe_rule *rule = c->op->probes; rule && rule->name; rule++)
    if (!om_same(rule->name, OM_USUAL_INPUTS) && suits(rule, c)) {
      probe = om_probe_from_rule(c, rule);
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

void om_probe_draw_one(const om_probe *probe, const om_case *c, int index, uint64_t seed,
                       void *data) {
  const om_tensor *tensor = &c->tensors[index];
  seed = om_seed_for(seed, tensor->name);
  if (c->rules[index]->valid)
    om_draw_indices(c->rules[index]->valid(c), probe->draws[index].choices, seed, tensor, data);
  else
    om_draw_into(&probe->draws[index], seed, tensor, data);
}

void om_probe_draw(const om_probe *probe, const om_case *c, uint64_t seed, const om_view *inputs) {
  for (int i = 0; i < c->tensor_count; i++)
    if (c->tensors[i].access & OM_READ)
      om_probe_draw_one(probe, c, i, seed, inputs[i].data);
  if (probe->steered)
    om_steer(c, inputs);
}
