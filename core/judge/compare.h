/* The rule by which one element passes:  |y - r| <= ulp(max(|y|, |r|)) / 2 + 4 e,  where the
 * reference gives the value r and the error scale e. */
#pragma once

#include "core/tensor/view.h"

typedef struct om_standard {
  int32_t dtype;
  bool exact;          /* y must be r, rounded once */
  bool nan_may_spread; /* any element may be NaN or infinite, as after an FFT of one that was */
  bool saturates;      /* the largest number may stand for any beyond it */
  unsigned narrow;     /* OM_AS_F16, OM_AS_BF16: a number of that type need only be right as one */
} om_standard;

typedef struct om_comparison {
  int64_t wrong;       /* how many elements */
  int64_t first_wrong; /* if there is one */
  double worst_ratio;  /* of the error beyond the half ulp to 4 e, among those that pass */
} om_comparison;

bool om_passes(const om_standard *standard, double got, double value, double error);

om_comparison om_compare(const om_standard *standard, const double *got, const double *values,
                         const double *errors, int64_t count);

typedef enum {
  OM_ALL_ZERO,   /* or unspecified */
  OM_ZEROS_PASS, /* although the reference is not all zero: this proves nothing */
  OM_ZEROS_FAIL,
} om_power;

/* Whether the comparison could tell a backend that returned zeros. */
om_power om_power_of(const om_standard *standard, const double *values, const double *errors,
                     int64_t count);

/* Sums over a sample of an output's elements. Starts as zeros. */
typedef struct om_width {
  double count, allowed, squares;
  double unjudged; /* elements that may hold anything, which `count` leaves out */
  double excesses; /* squared: how far each element is beyond its half ulp */
} om_width;

void om_measure_width(om_width *width, const om_standard *standard, const double *got,
                      const double *values, const double *errors, int64_t count);

/* The mean error that is allowed, as a share of the values' root mean square; 0 if they are all 0.
 */
double om_width_of(const om_width *width);

/* The root mean square of those excesses, as the same share; NaN if there is nothing to tell by. */
double om_excess_of(const om_width *width);

/* How far it may be from the value. */
double om_allowance(const om_standard *standard, double got, double value, double error);

/* "is 3, expected 4 exactly". The caller frees it. */
char *om_describe_miss(const om_standard *standard, double got, double value, double error);
