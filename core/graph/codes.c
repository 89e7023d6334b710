#include "core/graph/codes.h"

/* An f64 may be rounded to f32 first. */
static double reach_by_f32(estimate a) {
  return reach_of(a) + fabs(a.value - (float)a.value);
}

estimate om_within_range(int32_t dtype, estimate a) {
  const om_format *format = om_format_of(dtype);
  if (isnan(a.value))
    return format->precision && format->encoding != OM_ALL_FINITE ? a : unknown(0);
  double half_step =
      format->precision ? om_power_of_two(format->max_exponent - format->precision) : 0.5;
  double least =
      format->encoding == OM_POWERS ? 2 * om_lowest(format) : om_lowest(format) - half_step;
  double reach = reach_by_f32(a);
  return a.value - reach > least && a.value + reach < om_largest(format) + half_step
             ? a
             : unknown(a.value);
}

estimate om_rounded_to(int32_t dtype, estimate a) {
  a = om_within_range(dtype, a);
  if (is_unknown(a) || isnan(a.value))
    return a;
  double reach = reach_by_f32(a), nearest = om_round(dtype, a.value);
  double farthest =
      fmax(om_round(dtype, a.value + reach) - nearest, nearest - om_round(dtype, a.value - reach));
  /* It is off by nothing or by all of that, so half is its deviation. */
  return (estimate){nearest, farthest / 2, 0};
}
