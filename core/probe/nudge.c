#include "core/probe/nudge.h"

#include "core/base/random.h"
#include "core/case/case.h"
#include "core/probe/narrowing.h"
#include "core/probe/planning.h"

unsigned om_inputs_to_nudge(const om_case *c, bool full) {
  g_autoptr(om_case) forward = c->op->forward ? om_case_forward(c) : NULL;
  bool large = om_is_large(&(om_planning){.c = c, .full = full});
  unsigned inputs = om_inputs_of(c);
  for (int i = 0; i < c->tensor_count; i++)
    if (om_holds_indices(c->rules[i]) || (large && !om_is_bulky(c, i)) ||
        (forward && om_case_tensor(forward, c->tensors[i].name) >= 0))
      inputs &= ~(1U << i);
  return inputs;
}

/* Large enough to show in a long sum, and to win a maximum or a minimum. */
static double new_value(const om_case *c, int index, double old, uint64_t seed) {
  double jitter = 1 + (double)om_random_below(seed, OM_MAX_AXES, 128) / 128;
  if (om_domain_of(c, index) == OM_PROBABILITIES)
    return old < 0.5 ? 1 - jitter / 8 : jitter / 8;
  om_draw usual = c->rules[index]->usual;
  if (om_domain_of(c, index) == OM_INTERVAL)
    return usual.base +
           usual.scale * (old < usual.base + usual.scale / 2 ? 1 - jitter / 8 : jitter / 8);
  om_reduction reductions[OM_MAX_REDUCTIONS];
  om_reduction_kind kind =
      om_case_reductions(c, reductions) ? reductions[0].rule->kind : OM_NOT_REDUCED;
  double size =
      fmin(4 * sqrt((double)om_element_count(&c->tensors[index])), kind == OM_SOFTMAXED ? 16 : 512);
  return (kind == OM_MINIMISED && om_domain_of(c, index) == OM_ANY_SIGN ? -size : size) * jitter;
}

om_probe om_nudge(const om_case *c, int index, uint64_t seed, unsigned narrow, bool changes,
                  const om_view *input, om_tile *tile) {
  om_view view = om_view_by_axes(c, index, input);
  int64_t offset = 0;
  *tile = om_period_of(&(om_planning){.c = c, .repeats = true}, 1);
  for (int axis = 0; axis < c->axis_count; axis++) {
    /* A cache's key is most likely made from the ends. */
    int64_t size = view.dims[axis],
            at = size > 2 ? 1 + om_random_below(seed, axis, size - 2) : size - 1;
    offset += at * view.strides[axis];
    tile->first[axis] = MIN(at, c->axes[axis].extent - tile->count[axis]);
  }
  double old = om_load(view.dtype, view.data, offset), new = new_value(c, index, old, seed);
  if (om_is_small(view.dtype)) { /* the end of its range that is farther off */
    const om_format *format = om_format_of(view.dtype);
    double high = fmin(om_largest(format), 256), low = fmax(om_lowest(format), -256);
    new = high - old > old - low ? high : low;
  }
  om_store(view.dtype, view.data, offset, changes ? om_narrowed(new, narrow) : old);
  g_autofree char *name = g_strdup_printf("one element of %s changed", c->tensors[index].name);
  om_probe probe = om_usual_probe(c, name);
  probe.narrow = narrow;
  probe.correlated = true; /* a sum with one huge term loses the small ones */
  return probe;
}
