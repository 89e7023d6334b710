#include "tests/plugins/code_faults.h"

#include <stdlib.h>

#include "tests/plugins/operands.h"

/* A factor of an unbatched product. Row `outer` holds the terms of one row of a or column of b. */
typedef struct {
  operand codes, scale, zero;
  int along; /* the axis of the terms */
  int64_t rows, terms;
  float *values; /* without their scales */
} factor;

static double in_grid(const factor *f, operand grid, int64_t outer, int64_t term, double absent) {
  if (!grid.data)
    return absent;
  int64_t at[2];
  at[f->along] = term * grid.tensor->dims[f->along] / f->terms;
  at[!f->along] = outer * grid.tensor->dims[!f->along] / f->rows;
  return get(grid, at[0] * grid.tensor->dims[1] + at[1]);
}

static double read_code(operand codes, int64_t offset, fault_function *bug) {
  int32_t dtype = codes.tensor->dtype;
  bool packed = dtype == OM_I4 || dtype == OM_U4 || dtype == OM_E2M1;
  double value = om_load(dtype, codes.data, offset ^ (bug == swaps_nibbles && packed));
  if (dtype == OM_E4M3 && bug == reads_fnuz)
    return value / 2;
  if (dtype == OM_E4M3 && bug == stops_at_240)
    return fabs(value) > 240 ? copysign(240, value) : value;
  bool subnormal = om_format_of(dtype)->size <= 1 && om_format_of(dtype)->precision &&
                   fabs(value) < ldexp(1, om_format_of(dtype)->min_exponent);
  return bug == flushes_subnormals && subnormal ? 0 : value;
}

static factor decoded(const turn *t, const char *const names[3], int along, fault_function *bug) {
  factor f = {named(t, names[0]), optional(t, names[1]), optional(t, names[2]), along};
  const om_tensor *tensor = f.codes.tensor;
  f.rows = tensor->dims[!along], f.terms = tensor->dims[along];
  f.values = malloc(sizeof(float) * (size_t)f.codes.count);
  for (int64_t outer = 0; f.values && outer < f.rows; outer++)
    for (int64_t term = 0; term < f.terms; term++) {
      int64_t offset = outer * tensor->strides[!along] + term * tensor->strides[along];
      bool shifts = bug == shifts_zero_point && f.zero.data;
      f.values[outer * f.terms + term] =
          (float)(read_code(f.codes, offset, bug) - in_grid(&f, f.zero, outer, term, 0) - shifts);
    }
  return f;
}

/* Hopper's fp8 units align 32 products and the sum so far to the largest, and keep 13 bits after
 * its first. */
static float short_sum(const float *a, const float *b, int64_t count) {
  enum { GROUP = 32, KEPT = 13 };
  double total = 0;
  for (int64_t first = 0; first < count; first += GROUP) {
    int64_t end = first + GROUP < count ? first + GROUP : count;
    double largest = fabs(total), plain = total;
    for (int64_t k = first; k < end; k++)
      largest = fmax(largest, fabsf(a[k] * b[k])), plain += a[k] * b[k];
    if (!isfinite(plain) || largest == 0) {
      total = plain;
      continue;
    }
    double unit = ldexp(1, ilogb(largest) - KEPT), units = trunc(total / unit);
    for (int64_t k = first; k < end; k++)
      units += trunc(a[k] * b[k] / unit);
    double coarse = fabs(units) > 1 << KEPT ? ldexp(1, ilogb(units) - KEPT) : 1;
    total = trunc(units / coarse) * coarse * unit;
  }
  return (float)total;
}

static float plain_sum(const float *a, const float *b, int64_t count) {
  float total = 0;
#pragma omp simd reduction(+ : total)
  for (int64_t k = 0; k < count; k++)
    total += a[k] * b[k];
  return total;
}

static int64_t block_of(const factor *f) {
  return f->terms / (f->scale.data ? f->scale.tensor->dims[f->along] : 1);
}

static float one_output(const factor *a, const factor *b, int64_t row, int64_t column,
                        fault_function *bug) {
  int64_t step = block_of(a) < block_of(b) ? block_of(a) : block_of(b);
  step = bug == promotes_every_128 && step > 128 ? 128 : step;
  bool is_short = bug == sums_in_14_bits || bug == promotes_every_128;
  float total = 0;
  for (int64_t first = 0; first < a->terms; first += step) {
    /* The bug is slight: the last block alone has its neighbour's scale. */
    int64_t at = bug == takes_next_scale && first && first + step == a->terms ? first - 1 : first;
    total += (is_short ? short_sum : plain_sum)(a->values + row * a->terms + first,
                                                b->values + column * b->terms + first, step) *
             (float)(in_grid(a, a->scale, row, first, 1) * in_grid(b, b->scale, column, at, 1));
  }
  return total;
}

static om_status multiply(const turn *t, fault_function *bug) {
  factor a = decoded(t, (const char *[]){"a", "a_scale", "a_zero"}, 1, bug),
         b = decoded(t, (const char *[]){"b", "b_scale", "b_zero"}, 0, bug);
  operand c = named(t, "c");
  bool has_room = a.values && b.values;
  for (int64_t i = 0; has_room && i < c.count; i++)
    set(c, i, one_output(&a, &b, i / b.rows, i % b.rows, bug));
  free(a.values), free(b.values);
  return has_room ? OM_OK : om_say(t->why, OM_FAILED, "out of memory");
}

#define PRODUCT(name)                                                                              \
  om_status name(const turn *t) {                                                                  \
    return multiply(t, name);                                                                      \
  }

PRODUCT(decodes_and_multiplies)
PRODUCT(sums_in_14_bits)
PRODUCT(promotes_every_128)
PRODUCT(takes_next_scale)
PRODUCT(swaps_nibbles)
PRODUCT(shifts_zero_point)
PRODUCT(reads_fnuz)
PRODUCT(stops_at_240)
PRODUCT(flushes_subnormals)

/* For quantize to a byte, with one scale that is given. */
om_status wraps_cast(const turn *t) {
  operand x = named(t, "x"), y = named(t, "y");
  float scale = (float)get(named(t, "scale"), 0);
  om_status status = run_wrapped(t, t->call);
  for (int64_t i = 0; i < x.count; i++) {
    float code = nearbyintf((float)get(x, i) / scale);
    if (fabsf(code) < 0x1p31F)
      ((uint8_t *)y.data)[om_element_offset(y.tensor, i)] = (uint8_t)(int32_t)code;
  }
  return status;
}
