#include "core/judge/compare.h"

#include <float.h>
#include <glib.h>

#include "core/base/parallel.h"
#include "core/reference/reference.h"

static inline double half_ulp(const om_format *format, double got, double value) {
  double larger = fabs(got) > fabs(value) ? got : value;
  return om_power_of_two(MIN(om_exponent(format, larger), format->max_exponent)) *
         (format->precision ? om_power_of_two(-format->precision) : 0);
}

static bool passes_where_not_finite(const om_standard *standard, double got, double value,
                                    double error) {
  if (isfinite(got))
    return false;
  if (standard->nan_may_spread || (!isfinite(value) && error > 0))
    return true;
  if (isnan(got) || isnan(value))
    return isnan(got) && isnan(value);
  double farthest = value + copysign(standard->exact ? 0 : OM_ERROR_SCALES * error, got);
  return om_round(standard->dtype, farthest) == got;
}

/* For a type of eight or four bits, whose steps are too coarse to be allowed for in halves: whether
 * some number within the bound rounds to it. Either neighbour is right at a tie. */
static bool is_a_rounding(const om_standard *standard, const om_format *format, double got,
                          double value, double error) {
  double reach = standard->exact ? 0 : OM_ERROR_SCALES * error + 0x1p-40 * fabs(value);
  reach = isfinite(value) ? reach : 0;
  double low = om_round(standard->dtype, value - reach),
         high = om_round(standard->dtype, value + reach);
  if (isnan(got) || isnan(value))
    return isnan(got) && (isnan(low) || isnan(high) || standard->nan_may_spread);
  if (format->encoding == OM_POWERS)
    low = value - reach < om_lowest(format) ? 0 : low;
  /* In a type with no infinity, NaN lies beyond both ends. */
  return got >= (isnan(low) ? copysign(INFINITY, value) : low) &&
         got <= (isnan(high) ? copysign(INFINITY, value) : high);
}

/* The share of the bound that the element uses: at most 1 if it passes, and NaN never. */
static inline double strict_ratio(const om_standard *standard, const om_format *format, double got,
                                  double value, double error) {
  if (error == INFINITY)
    return 0;
  if (format->bits <= 8)
    return is_a_rounding(standard, format, got, value, error) ? 0 : INFINITY;
  if (!isfinite(got) || !isfinite(value))
    return passes_where_not_finite(standard, got, value, error) ? 0 : INFINITY;
  if (standard->exact)
    return got == om_round(standard->dtype, value) ? 0 : INFINITY;
  double excess = fabs(got - value) - half_ulp(format, got, value);
  if (excess <= 0)
    return 0;
  return error > 0 ? excess / (OM_ERROR_SCALES * error) : INFINITY;
}

static double ratio_of(const om_standard *standard, const om_format *format, double got,
                       double value, double error) {
  double ratio = strict_ratio(standard, format, got, value, error);
  double largest = om_largest(format);
  bool saturates = standard->saturates && om_is_float(standard->dtype);
  if (ratio > 1 && saturates && got == copysign(largest, value) && fabs(value) > largest)
    return 0;
  for (unsigned type = OM_AS_F16; ratio > 1 && type <= OM_AS_BF16; type++) {
    om_standard narrow = *standard;
    narrow.dtype = type == OM_AS_F16 ? OM_F16 : OM_BF16;
    narrow.narrow = 0;
    if (standard->narrow & type && om_is_float(standard->dtype) && !om_is_narrow(standard->dtype) &&
        om_round(narrow.dtype, got) == got)
      ratio = ratio_of(&narrow, om_format_of(narrow.dtype), got, value, error);
  }
  return ratio;
}

bool om_passes(const om_standard *standard, double got, double value, double error) {
  return ratio_of(standard, om_format_of(standard->dtype), got, value, error) <= 1;
}

typedef struct {
  const om_standard *standard;
  const double *got, *values, *errors;
  GMutex lock;
  om_comparison all;
} comparing;

/* A shortcut with no branches for the usual block: the worst ratio if all its elements plainly
 * pass, and NaN if they need a closer look. */
OM_VECTORIZED static double plain_worst(const comparing *c, int64_t first, int64_t end) {
  const om_format format = *om_format_of(c->standard->dtype);
  const double *got = c->got, *values = c->values, *errors = c->errors;
  double worst = 0;
  int64_t doubts = 0;
  if (c->standard->exact || format.bits <= 8) {
    for (int64_t i = first; i < end; i++)
      doubts += got[i] != values[i];
    return doubts ? NAN : 0;
  }
#pragma omp simd reduction(max : worst) reduction(+ : doubts)
  for (int64_t i = first; i < end; i++) {
    double excess = fabs(got[i] - values[i]) - half_ulp(&format, got[i], values[i]);
    double allowed = OM_ERROR_SCALES * errors[i], ratio = excess / allowed;
    doubts += !(excess < allowed);
    worst = ratio > worst ? ratio : worst;
  }
  return doubts ? NAN : worst;
}

static void compare_range(int64_t first, int64_t end, void *data) {
  enum { BLOCK = 256 };
  comparing *c = data;
  const om_standard standard = *c->standard;
  const om_format *format = om_format_of(standard.dtype);
  om_comparison mine = {0, INT64_MAX};
  for (int64_t block = first; block < end; block += BLOCK) {
    int64_t block_end = MIN(block + BLOCK, end);
    double worst = plain_worst(c, block, block_end);
    mine.worst_ratio = fmax(mine.worst_ratio, worst);
    for (int64_t i = block; isnan(worst) && i < block_end; i++) {
      double ratio = ratio_of(&standard, format, c->got[i], c->values[i], c->errors[i]);
      if (ratio <= 1)
        mine.worst_ratio = MAX(mine.worst_ratio, ratio);
      else if (mine.wrong++ == 0)
        mine.first_wrong = i;
    }
  }
  g_mutex_lock(&c->lock);
  c->all = (om_comparison){c->all.wrong + mine.wrong, MIN(c->all.first_wrong, mine.first_wrong),
                           MAX(c->all.worst_ratio, mine.worst_ratio)};
  g_mutex_unlock(&c->lock);
}

om_comparison om_compare(const om_standard *standard, const double *got, const double *values,
                         const double *errors, int64_t count) {
  comparing c = {standard, got, values, errors, .all = {0, INT64_MAX}};
  g_mutex_init(&c.lock);
  om_parallel(count, 1 << 15, compare_range, &c);
  g_mutex_clear(&c.lock);
  return c.all;
}

om_power om_power_of(const om_standard *standard, const double *values, const double *errors,
                     int64_t count) {
  om_power power = OM_ALL_ZERO;
  for (int64_t i = 0; i < count; i++) {
    if (!isfinite(values[i]) || errors[i] == INFINITY || om_round(standard->dtype, values[i]) == 0)
      continue;
    if (strict_ratio(standard, om_format_of(standard->dtype), 0, values[i], errors[i]) > 1)
      return OM_ZEROS_FAIL;
    power = OM_ZEROS_PASS;
  }
  return power;
}

void om_measure_width(om_width *width, const om_standard *standard, const double *got,
                      const double *values, const double *errors, int64_t count) {
  enum { SAMPLE = 4096 };
  for (int64_t i = 0; !standard->exact && i < count; i += count / SAMPLE | 1)
    if (isfinite(values[i] * values[i]) && isfinite(errors[i])) {
      width->count++;
      width->allowed +=
          half_ulp(om_format_of(standard->dtype), 0, values[i]) + OM_ERROR_SCALES * errors[i];
      double excess =
          fabs(got[i] - values[i]) - half_ulp(om_format_of(standard->dtype), 0, values[i]);
      width->excesses += isnan(excess) ? INFINITY : excess > 0 ? excess * excess : 0;
      width->squares += values[i] * values[i];
    } else {
      width->unjudged += errors[i] == INFINITY;
    }
}

double om_width_of(const om_width *width) {
  return width->squares > 0 ? fmin(width->allowed / sqrt(width->count * width->squares), DBL_MAX)
                            : 0;
}

double om_excess_of(const om_width *width) {
  return width->squares > 0 ? sqrt(width->excesses / width->squares) : NAN;
}

double om_allowance(const om_standard *standard, double got, double value, double error) {
  if (standard->exact || !isfinite(value))
    return 0;
  return half_ulp(om_format_of(standard->dtype), isfinite(got) ? got : 0, value) +
         OM_ERROR_SCALES * error;
}

char *om_describe_miss(const om_standard *standard, double got, double value, double error) {
  int32_t dtype = standard->dtype;
  g_autofree char *came = om_format_element(dtype, got);
  g_autofree char *expected =
      om_format_element(dtype, standard->exact ? om_round(dtype, value) : value);
  if (isnan(got))
    return g_strdup_printf("is NaN, expected %s", expected);
  if (standard->exact || !isfinite(value))
    return g_strdup_printf("is %s, expected %s, with no error allowed", came, expected);
  if (om_is_small(dtype))
    return g_strdup_printf("is %s, expected %.6g rounded to %s", came, value,
                           om_format_of(dtype)->name);
  double allowed = om_allowance(standard, got, value, error);
  int digits = (int)CLAMP(2 - floor(log10(fabs(fabs(got - value) / allowed - 1))), 3, 9);
  return g_strdup_printf("is %s, expected %s, off by %.*g with %.*g allowed", came, expected,
                         digits, fabs(got - value), digits, allowed);
}
