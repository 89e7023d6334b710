#include "core/probe/probe.h"

#include "core/base/random.h"
#include "core/base/text.h"
#include "core/case/case.h"
#include "core/definition/expansion.h"
#include "core/probe/grids.h"
#include "core/probe/indices.h"
#include "core/probe/narrowing.h"

bool om_probe_apply(om_probe *probe, const om_probe_rule *rule, const om_case *c) {
  if (rule->suits && !rule->suits(c))
    return false;
  probe->correlated |= rule->correlated;
  probe->nonfinite |= rule->nonfinite;
  probe->adjust = rule->adjust;
  for (size_t i = 0; i < G_N_ELEMENTS(rule->draws) && rule->draws[i].tensor; i++) {
    int index = om_case_tensor(c, rule->draws[i].tensor);
    if (index >= 0)
      probe->draws[index] = rule->draws[i].draw;
  }
  return true;
}

om_axis_set om_fixed_axes(const om_case *c) {
  om_axis_set axes = 0;
  for (int i = 0; i < c->tensor_count; i++)
    axes |= c->fixed >> i & 1 ? c->axes_of[i].set : 0;
  return axes;
}

/* Codes use all of their range, but for floats that have room for a bell. */
static om_draw in_type(om_draw bell, int32_t dtype) {
  return dtype == OM_I32    ? (om_draw)OM_INTEGERS(1000, 1)
         : dtype == OM_E8M0 ? (om_draw)OM_MAGNITUDES(-2, 2)
         : om_is_small(dtype) && (om_is_packed(dtype) || !om_is_float(dtype))
             ? (om_draw){OM_DRAW_CODES}
             : bell;
}

om_probe om_usual_probe(const om_case *c, const char *name) {
  om_probe probe = {.turns = 1,
                    .period = om_tile_whole(c),
                    .sampled = c->placed | (c->free & om_fixed_axes(c)),
                    .exact = c->op->exact ? ~0U : 0};
  g_strlcpy(probe.name, name, sizeof probe.name);
  for (int i = 0; i < c->tensor_count; i++) {
    const om_draw *usual = &c->rules[i]->usual;
    double deviation = c->expansion ? om_expansion_input(c->expansion, i)->deviation : 1;
    probe.draws[i] =
        usual->distribution == OM_DRAW_USUAL ? (om_draw)OM_NORMAL(0, deviation) : *usual;
    if (om_is_grid(c->rules[i]))
      probe.draws[i] = om_usual_grid(c, i);
    else if (usual->distribution == OM_DRAW_USUAL && !om_holds_indices(c->rules[i]))
      probe.draws[i] = in_type(probe.draws[i], c->tensors[i].dtype);
  }
  probe.correlated = om_case_broadcasts(c); /* terms that repeat have errors that repeat */
  for (const om_probe_rule *rule = c->op->probes; rule && rule->name; rule++)
    if (om_same(rule->name, OM_USUAL_INPUTS))
      om_probe_apply(&probe, rule, c);
  return probe;
}

om_domain om_domain_of(const om_case *c, int index) {
  om_draw usual = om_usual_probe(c, "").draws[index];
  return om_holds_indices(c->rules[index])       ? OM_INDICES
         : c->rules[index]->domain               ? c->rules[index]->domain
         : usual.distribution != OM_DRAW_UNIFORM ? OM_ANY_SIGN
         : usual.base + usual.scale == 1         ? OM_PROBABILITIES
                                                 : OM_NOT_NEGATIVE;
}

static uint64_t bits_of(om_special_value value, const om_format *format) {
  uint64_t sign = (uint64_t)om_power_of_two(8 * format->size - 1),
           fraction = (uint64_t)om_power_of_two(format->precision - 1) - 1;
  uint64_t infinity = (sign - 1) & ~fraction;
  const uint64_t bits[] = {
      [OM_QUIET_NAN] = infinity | (fraction + 1) / 2, [OM_FULL_NAN] = infinity | fraction,
      [OM_NEGATIVE_NAN] = sign | infinity | fraction, [OM_PLUS_INFINITY] = infinity,
      [OM_MINUS_INFINITY] = sign | infinity,
  };
  return format->encoding == OM_IEEE                                 ? bits[value]
         : format->encoding == OM_POWERS || value == OM_NEGATIVE_NAN ? 0xff
                                                                     : 0x7f;
}

/* Of the element with this number among those along some axes, where the last axis counts fastest.
 */
static int64_t offset_along(const om_view *view, om_axis_set axes, int64_t number) {
  int64_t offset = 0;
  for (int axis = view->rank - 1; axis >= 0; axis--)
    if (axes >> axis & 1) {
      offset += number % view->dims[axis] * view->strides[axis];
      number /= view->dims[axis];
    }
  return offset;
}

static void put_specials(const om_specials *specials, const om_case *c, const om_view *input) {
  om_view view = om_view_by_axes(c, specials->tensor, input);
  const om_format *format = om_format_of(view.dtype);
  for (int i = 0; i < specials->count; i++) {
    int64_t offset = offset_along(&view, specials->apart, specials->each[i].line) +
                     offset_along(&view, ~specials->apart, specials->each[i].place);
    memcpy(view.data + offset * format->size, &(uint64_t){bits_of(specials->each[i].value, format)},
           format->size);
  }
}

void om_probe_draw(const om_probe *probe, int turn, const om_case *c, uint64_t seed,
                   const om_view *inputs) {
  for (int i = 0; i < c->tensor_count; i++) {
    if (!(c->tensors[i].access & OM_READ) || !inputs[i].data || om_is_grid(c->rules[i]))
      continue;
    uint64_t its_seed = om_seed_for(seed, c->tensors[i].name);
    if (om_holds_indices(c->rules[i])) {
      om_index_rule rule = om_valid_indices(c, i);
      rule.twist = probe->ignores_none && rule.twist == OM_AND_ALSO ? OM_JUST_THOSE : rule.twist;
      om_draw_indices(rule, probe->draws[i].choices, its_seed, &inputs[i]);
    } else {
      om_draw_into(&probe->draws[i], its_seed, &inputs[i]);
    }
    om_shape_lines(&probe->shapings[i], turn, c, i, its_seed, &inputs[i]);
  }
  if (probe->specials.count)
    put_specials(&probe->specials, c, &inputs[probe->specials.tensor]);
  if (probe->adjust)
    probe->adjust(c, inputs);
  for (int i = 0; i < c->tensor_count; i++)
    if (c->tensors[i].access & OM_READ && inputs[i].data && !om_is_grid(c->rules[i]))
      om_narrow(&inputs[i], probe->narrow);
}
