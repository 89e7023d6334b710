#include "core/probe/planning.h"

#define CHEAP_PERIOD 0x1p17
#define LONG_PERIOD 0x1p22
#define COSTLY_PERIOD 0x1p23
#define LARGE_CASE 0x1p21

enum { SEVERAL_LINES = 3, BULKY_SHARE = 16 };

void om_add_probe(const om_planning *plan, const om_probe *probe) {
  if (probe->extreme && plan->c->op->derived)
    return;
  om_probe added = *probe;
  added.not_for |= probe->nonfinite ? OM_DROPS_NAN : 0;
  added.sampled = plan->full || probe->typical ? 0 : probe->sampled;
  g_array_append_vals(plan->probes, &added, 1);
}

unsigned om_inputs_of(const om_case *c) {
  unsigned inputs = 0;
  for (int i = 0; i < c->tensor_count; i++)
    inputs |= c->tensors[i].access & OM_READ && om_element_count(&c->tensors[i]) &&
                      !om_is_grid(c->rules[i])
                  ? 1U << i
                  : 0;
  return inputs & ~c->fixed;
}

bool om_is_large(const om_planning *plan) {
  om_tile whole = om_tile_whole(plan->c);
  return !plan->full && om_tile_cost(plan->c, &whole) > LARGE_CASE;
}

bool om_is_bulky(const om_case *c, int index) {
  for (int i = 0; i < c->tensor_count; i++)
    if (c->tensors[i].access & OM_READ &&
        om_element_count(&c->tensors[i]) / BULKY_SHARE > om_element_count(&c->tensors[index]))
      return false;
  return true;
}

bool om_can_repeat(const om_case *c) {
  for (int i = 0; i < c->tensor_count; i++) {
    om_tensor once = c->tensors[i];
    for (int axis = 0; axis < once.rank; axis++)
      once.dims[axis] = once.strides[axis] ? once.dims[axis] : 1;
    if (om_tensor_overlaps(&once))
      return false;
  }
  return true;
}

bool om_shorten_period(const om_case *c, om_tile *period, int64_t fewest) {
  int axis = om_tile_longest(c, period, om_repeating_axes(c) & ~om_fixed_axes(c));
  if (axis < 0 ||
      om_tile_cost(c, period) <= (period->count[axis] > fewest ? CHEAP_PERIOD : COSTLY_PERIOD))
    return false;
  period->count[axis] = period->count[axis] / 2 | 1;
  return true;
}

om_tile om_period_of(const om_planning *plan, int64_t fewest) {
  om_tile period = om_tile_whole(plan->c);
  while (plan->repeats && om_shorten_period(plan->c, &period, fewest))
    ;
  return period;
}

om_tile om_long_period(const om_planning *plan) {
  om_tile period = om_tile_whole(plan->c);
  while (plan->repeats && om_tile_cost(plan->c, &period) > LONG_PERIOD &&
         om_shorten_period(plan->c, &period, SEVERAL_LINES))
    ;
  return period;
}

om_probe om_periodic_probe(const om_planning *plan, const char *name) {
  om_probe probe = om_usual_probe(plan->c, name);
  probe.period = om_period_of(plan, SEVERAL_LINES);
  return probe;
}
