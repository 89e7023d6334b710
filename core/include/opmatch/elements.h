/* Reading and writing one element of any type as a double. A plugin may use it, and need not. */
#ifndef OPMATCH_ELEMENTS_H
#define OPMATCH_ELEMENTS_H

#include <math.h>

#include "problem.h"

typedef struct om_format {
  const char *name; /* as a case spells it */
  int size;         /* bytes */
  int precision;    /* significand bits, the hidden one included; 0 for integers */
  int max_exponent; /* of the largest finite number; that of the smallest normal one is 1 - this */
} om_format;

/* The name is NULL for a type that this header does not know. */
static inline const om_format *om_format_of(int32_t dtype) {
  static const om_format formats[] = {
      {NULL, 0, 0, 0},     {"f64", 8, 53, 1023}, {"f32", 4, 24, 127}, {"f16", 2, 11, 15},
      {"bf16", 2, 8, 127}, {"i64", 8, 0, 0},     {"i32", 4, 0, 0},
  };
  return &formats[dtype >= OM_F64 && dtype <= OM_I32 ? dtype : 0];
}

static inline double om_double_from_bits(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* For exponents of normal doubles. */
static inline double om_power_of_two(int exponent) {
  return om_double_from_bits((uint64_t)(exponent + 1023) << 52);
}

/* The exponent under which a floating-point format stores the value. */
static inline int om_exponent(const om_format *format, double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  int exponent = (int)(bits >> 52 & 0x7ff) - 1023, least = 1 - format->max_exponent;
  return exponent < least ? least : exponent;
}

static inline double om_half_to_double(const om_format *format, uint16_t bits) {
  int fraction_bits = format->precision - 1, field = (bits & 0x7fff) >> fraction_bits;
  int hidden = 1 << fraction_bits, fraction = bits & (hidden - 1);
  double magnitude = (field ? hidden + fraction : fraction) *
                     om_power_of_two((field ? field : 1) - format->max_exponent - fraction_bits);
  if (field > 2 * format->max_exponent)
    magnitude = fraction ? NAN : INFINITY;
  return copysign(magnitude, bits & 0x8000 ? -1 : 1);
}

/* Rounds once, to nearest even; going through float would round twice. It has no branches, so that
 * a loop over it can be vectorised. */
static inline uint16_t om_half_from_double(const om_format *format, double value) {
  int fraction_bits = format->precision - 1, beyond = format->max_exponent + 1;
  double limit = om_power_of_two(beyond), magnitude = fabs(value) < limit ? fabs(value) : limit;
  int exponent = om_exponent(format, magnitude);
  /* A carry out of the fraction raises the exponent, and `limit` comes out as infinity. */
  int bits = ((exponent + format->max_exponent - 1) << fraction_bits) +
             (int)rint(magnitude * om_power_of_two(fraction_bits - exponent));
  int quiet = isnan(value) ? 1 << (fraction_bits - 1) : 0;
  return (uint16_t)(bits | quiet | (copysign(1, value) < 0 ? 0x8000 : 0));
}

/* `offset` is in elements. */
static inline double om_load(int32_t dtype, const void *data, int64_t offset) {
  switch (dtype) {
  case OM_F64:
    return ((const double *)data)[offset];
  case OM_F32:
    return ((const float *)data)[offset];
  case OM_F16:
  case OM_BF16:
    return om_half_to_double(om_format_of(dtype), ((const uint16_t *)data)[offset]);
  case OM_I64:
    return (double)((const int64_t *)data)[offset];
  case OM_I32:
    return ((const int32_t *)data)[offset];
  default:
    return NAN;
  }
}

/* Rounds to nearest even. A value for an integer type must fit it. */
static inline void om_store(int32_t dtype, void *data, int64_t offset, double value) {
  switch (dtype) {
  case OM_F64:
    ((double *)data)[offset] = value;
    break;
  case OM_F32:
    ((float *)data)[offset] = (float)value;
    break;
  case OM_F16:
  case OM_BF16:
    ((uint16_t *)data)[offset] = om_half_from_double(om_format_of(dtype), value);
    break;
  case OM_I64:
    ((int64_t *)data)[offset] = (int64_t)value;
    break;
  case OM_I32:
    ((int32_t *)data)[offset] = (int32_t)value;
    break;
  default:
    break;
  }
}

/* The nearest value that the type holds. */
static inline double om_round(int32_t dtype, double value) {
  if (dtype == OM_F16 || dtype == OM_BF16)
    return om_half_to_double(om_format_of(dtype), om_half_from_double(om_format_of(dtype), value));
  return dtype == OM_F32 ? (float)value : value;
}

#endif
