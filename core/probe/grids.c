#include "core/probe/grids.h"

#include "core/base/random.h"
#include "core/probe/narrowing.h"

double om_middle_code(const om_case *c, int factor) {
  const om_format *format = om_format_of(c->tensors[factor].dtype);
  int zero = om_case_grid(c, factor, OM_ZERO_POINT);
  if (zero < 0)
    return 0;
  const om_format *holder = om_format_of(c->tensors[zero].dtype);
  double middle = format->encoding == OM_UNSIGNED ? om_power_of_two(format->bits - 1) : 0;
  return CLAMP(middle, om_lowest(holder), om_largest(holder));
}

om_draw om_usual_grid(const om_case *c, int index) {
  int factor = om_case_tensor(c, c->rules[index]->of);
  const om_format *format = om_format_of(c->tensors[factor].dtype);
  double spread = format->precision ? 1 : om_power_of_two(format->bits - 2);
  if (c->rules[index]->role == OM_SCALE)
    return (om_draw){OM_DRAW_MAGNITUDES, -2 - log2(spread), 4, .positive = true};
  double middle = om_middle_code(c, factor);
  return (om_draw)OM_UNIFORM(middle - spread, middle + spread);
}

void om_draw_grids(const om_probe *probe, const om_case *c, uint64_t seed, const om_view *inputs) {
  for (int i = 0; i < c->tensor_count; i++) {
    if (!om_is_grid(c->rules[i]))
      continue;
    om_draw_into(&probe->draws[i], om_seed_for(seed, c->tensors[i].name), &inputs[i]);
    om_narrow(&inputs[i], probe->narrow);
    const om_tensor_axes *axes = &c->axes_of[om_case_tensor(c, c->rules[i]->of)];
    int64_t period[OM_VIEW_RANK];
    memcpy(period, inputs[i].dims, sizeof period);
    for (int part = 0; part < axes->count; part++) {
      int axis = axes->parts[part].axis;
      if (probe->period.count[axis] < c->axes[axis].extent)
        period[axes->parts[part].dimension] = 1;
    }
    om_view_repeat(&inputs[i], period);
  }
}
