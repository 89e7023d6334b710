/* Reading and writing one element of any type as a double. A plugin may use it, and need not. */
#ifndef OPMATCH_ELEMENTS_H
#define OPMATCH_ELEMENTS_H

#include <math.h>

#include "problem.h"

typedef enum om_encoding {
  OM_IEEE = 1,    /* floats whose top exponent holds the infinities and NaN */
  OM_NO_INFINITY, /* floats in which only a magnitude of all ones is NaN */
  OM_ALL_FINITE,  /* floats with neither */
  OM_SIGNED,      /* integers in two's complement */
  OM_UNSIGNED,
  OM_POWERS /* of two, with no sign and no zero; all ones is NaN */
} om_encoding;

typedef struct om_format {
  const char *name; /* as a case spells it */
  int size;         /* bytes; 0 for a type that is packed two to a byte */
  int precision;    /* significand bits, the hidden one included; 0 for integers */
  int max_exponent; /* of the largest finite number */
  int min_exponent; /* of the smallest normal one */
  int bits;
  om_encoding encoding;
  const char *also_called; /* other libraries' names for it, with spaces between */
} om_format;

/* The types are numbered from 1 with no gaps. The name is NULL for any other number. */
static inline const om_format *om_format_of(int32_t dtype) {
  static const om_format formats[] = {
      /* name, size, precision, max_exponent, min_exponent, bits, encoding, also_called */
      {NULL, 0, 0, 0, 0, 0, OM_IEEE, NULL},
      {"f64", 8, 53, 1023, -1022, 64, OM_IEEE, "float64 fp64 double"},
      {"f32", 4, 24, 127, -126, 32, OM_IEEE, "float32 fp32 float single"},
      {"f16", 2, 11, 15, -14, 16, OM_IEEE, "float16 fp16 half"},
      {"bf16", 2, 8, 127, -126, 16, OM_IEEE, "bfloat16"},
      {"i64", 8, 0, 0, 0, 64, OM_SIGNED, "int64"},
      {"i32", 4, 0, 0, 0, 32, OM_SIGNED, "int32"},
      {"e4m3", 1, 4, 8, -6, 8, OM_NO_INFINITY, "float8_e4m3fn e4m3fn f8_e4m3 fp8"},
      {"e5m2", 1, 3, 15, -14, 8, OM_IEEE, "float8_e5m2 f8_e5m2 bf8"},
      {"e2m1", 0, 2, 2, 0, 4, OM_ALL_FINITE, "float4_e2m1fn f4_e2m1 f4 fp4"},
      {"e8m0", 1, 1, 127, -127, 8, OM_POWERS, "float8_e8m0fnu f8_e8m0 ue8m0"},
      {"i8", 1, 0, 0, 0, 8, OM_SIGNED, "int8 s8"},
      {"u8", 1, 0, 0, 0, 8, OM_UNSIGNED, "uint8"},
      {"i4", 0, 0, 0, 0, 4, OM_SIGNED, "int4 s4"},
      {"u4", 0, 0, 0, 0, 4, OM_UNSIGNED, "uint4"},
  };
  return &formats[(uint32_t)dtype < sizeof formats / sizeof *formats ? dtype : 0];
}

static inline int om_is_float(int32_t dtype) {
  return om_format_of(dtype)->precision > 0;
}

/* A float of fewer bits than f32, which kernels store but do not compute in. */
static inline int om_is_narrow(int32_t dtype) {
  return om_is_float(dtype) && om_format_of(dtype)->bits < 32;
}

/* A type of eight or four bits. */
static inline int om_is_small(int32_t dtype) {
  return om_format_of(dtype)->name && om_format_of(dtype)->bits <= 8;
}

/* A float that overflows on numbers of ordinary size, as f16 does. */
static inline int om_has_short_range(int32_t dtype) {
  return om_is_float(dtype) && om_format_of(dtype)->max_exponent < 127;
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
  int exponent = (int)(bits >> 52 & 0x7ff) - 1023;
  return exponent < format->min_exponent ? format->min_exponent : exponent;
}

/* The largest finite number. */
static inline double om_largest(const om_format *format) {
  if (!format->precision)
    return om_power_of_two(format->bits - (format->encoding == OM_SIGNED)) - 1;
  int spare_codes = format->encoding == OM_NO_INFINITY ? 2 : 1;
  return (2 - spare_codes * om_power_of_two(1 - format->precision)) *
         om_power_of_two(format->max_exponent);
}

/* The lowest finite number. */
static inline double om_lowest(const om_format *format) {
  return format->encoding == OM_UNSIGNED ? 0
         : format->encoding == OM_POWERS ? om_power_of_two(format->min_exponent)
                                         : -om_largest(format) - (format->encoding == OM_SIGNED);
}

/* This and the next are for signed floats of 16 bits or fewer. */
static inline double om_half_to_double(const om_format *format, uint16_t bits) {
  int fraction_bits = format->precision - 1, sign = (1 << format->bits) / 2;
  int hidden = (1 << format->precision) / 2, fraction = bits & (hidden - 1);
  int field = (bits & (sign - 1)) * 2 >> format->precision;
  int exponent = (field ? field - 1 : 0) + format->min_exponent;
  double magnitude =
      (field ? hidden + fraction : fraction) * om_power_of_two(exponent - fraction_bits);
  if (magnitude > om_largest(format))
    magnitude = fraction ? NAN : INFINITY;
  return copysign(magnitude, bits & sign ? -1 : 1);
}

/* Rounds once, to nearest even; going through float would round twice. What overflows becomes
 * infinity, or else NaN, or else the largest number. It has no branches, so that a loop over it can
 * be vectorised. */
static inline uint16_t om_half_from_double(const om_format *format, double value) {
  int fraction_bits = format->precision - 1, hidden = (1 << format->precision) / 2;
  double limit = om_largest(format) + (format->encoding != OM_ALL_FINITE) *
                                          om_power_of_two(format->max_exponent - fraction_bits);
  double magnitude = fabs(value) < limit ? fabs(value) : limit;
  int exponent = om_exponent(format, magnitude);
  /* A carry out of the fraction raises the exponent. */
  int bits = (exponent - format->min_exponent) * hidden +
             (int)rint(magnitude * om_power_of_two(fraction_bits - exponent));
  int quiet = isnan(value) ? hidden / 2 : 0;
  return (uint16_t)(bits | quiet | (copysign(1, value) < 0 ? (1 << format->bits) / 2 : 0));
}

/* The next four are for types of 16, 8 or 4 bits. An element's code is its bits. */
static inline double om_value_of_code(const om_format *format, int code) {
  if (format->encoding == OM_POWERS)
    return code == 255 ? NAN : om_power_of_two(code + format->min_exponent);
  if (format->precision > 0)
    return om_half_to_double(format, (uint16_t)code);
  return format->encoding == OM_SIGNED ? code - (code >> (format->bits - 1) << format->bits) : code;
}

/* An integer saturates, and NaN gives its lowest. A power of two is the nearest to the magnitude,
 * and the larger at a tie. */
static inline int om_code_of_value(const om_format *format, double value) {
  if (format->encoding == OM_POWERS) {
    int exponent = om_exponent(format, value);
    exponent += fabs(value) >= 1.5 * om_power_of_two(exponent);
    return exponent > format->max_exponent ? 255 : exponent - format->min_exponent;
  }
  if (format->precision > 0)
    return om_half_from_double(format, value);
  double lowest = om_lowest(format), largest = om_largest(format);
  return (int)rint(value > largest  ? largest
                   : value > lowest ? value
                                    : lowest) &
         ((1 << format->bits) - 1);
}

static inline double om_load_small(const om_format *format, const void *data, int64_t offset) {
  const uint8_t *bytes = (const uint8_t *)data;
  return om_value_of_code(format, format->bits == 16  ? ((const uint16_t *)data)[offset]
                                  : format->bits == 8 ? bytes[offset]
                                                      : bytes[offset / 2] >> (offset & 1) * 4 & 15);
}

static inline void om_store_small(const om_format *format, void *data, int64_t offset,
                                  double value) {
  uint8_t *bytes = (uint8_t *)data;
  int code = om_code_of_value(format, value);
  if (format->bits == 16)
    ((uint16_t *)data)[offset] = (uint16_t)code;
  else if (format->bits == 8)
    bytes[offset] = (uint8_t)code;
  else
    bytes[offset / 2] = (uint8_t)(offset & 1 ? (bytes[offset / 2] & 15) | code << 4
                                             : (bytes[offset / 2] & 0xf0) | code);
}

/* `offset` is in elements. */
static inline double om_load(int32_t dtype, const void *data, int64_t offset) {
  switch (dtype) {
  case OM_F64:
    return ((const double *)data)[offset];
  case OM_F32:
    return ((const float *)data)[offset];
  case OM_I64:
    return (double)((const int64_t *)data)[offset];
  case OM_I32:
    return ((const int32_t *)data)[offset];
  default:
    return om_format_of(dtype)->name ? om_load_small(om_format_of(dtype), data, offset) : NAN;
  }
}

/* Rounds to nearest even. A value for i64 or i32 must be a whole number that fits. */
static inline void om_store(int32_t dtype, void *data, int64_t offset, double value) {
  switch (dtype) {
  case OM_F64:
    ((double *)data)[offset] = value;
    break;
  case OM_F32:
    ((float *)data)[offset] = (float)value;
    break;
  case OM_I64:
    ((int64_t *)data)[offset] = (int64_t)value;
    break;
  case OM_I32:
    ((int32_t *)data)[offset] = (int32_t)value;
    break;
  default:
    if (om_format_of(dtype)->name)
      om_store_small(om_format_of(dtype), data, offset, value);
  }
}

/* The nearest value that the type holds. */
static inline double om_round(int32_t dtype, double value) {
  if (om_is_narrow(dtype) || om_is_small(dtype))
    return om_value_of_code(om_format_of(dtype), om_code_of_value(om_format_of(dtype), value));
  return dtype == OM_F32 ? (float)value : value;
}

#endif
