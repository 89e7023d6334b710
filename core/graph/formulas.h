/* The element-wise steps of a graph: each one's value, and what it does to errors. */
#pragma once

#include "core/reference/estimate.h"

typedef enum {
  OM_GIVES_REALS,
  OM_KEEPS_INTEGERS, /* whole numbers give a whole number, exactly */
  OM_SELECTS,        /* that, and it gives an operand or its opposite, which needs no rounding */
  OM_GIVES_TRUTH,    /* 0 or 1 */
} om_formula_kind;

typedef struct om_formula {
  const char *name;
  int operands;
  om_formula_kind kind;
  estimate (*rule)(const arithmetic *m, const estimate *operands);
} om_formula;

/* So large that adding an ordinary number to it changes nothing. */
static inline bool om_is_huge(double value) {
  return fabs(value) >= 0x1p100 && isfinite(value);
}

/* NULL if there is none. */
const om_formula *om_formula_named(const char *name);

/* The same as its rule, but that it sees to operands that are unspecified or not finite. */
estimate om_formula_apply(const om_formula *formula, const arithmetic *m, const estimate *operands);

/* The value, which may have been rounded to that type. */
estimate om_maybe_stored(int32_t dtype, estimate a);

/* The same under `rounds`, where it may be one of so many steps that are stored. */
estimate om_among_stored(int32_t dtype, double steps, estimate a);
