/* Numbers with two error scales, whose bound stays tight through any number of steps.
 *
 * A sum averages out errors that differ from term to term, but not one that its terms have in
 * common, so the two kinds are kept apart. docs/verdicts.md has the rule. */
#pragma once

#include "core/reference/bounded.h"

typedef struct {
  double value;
  double own;    /* differs from element to element */
  double shared; /* neighbours may have it in common; infinite if the value is unspecified */
} estimate;

static inline estimate certain(double value) {
  return (estimate){value, 0, 0};
}

static inline estimate unknown(double value) {
  return (estimate){value, 0, INFINITY};
}

static inline bool is_unknown(estimate a) {
  return a.shared == INFINITY;
}

/* As join, for errors whose squares fit a double. */
static inline double in_squares(double a, double b) {
  return a == 0 ? b : b == 0 ? a : sqrt(a * a + b * b);
}

static inline double error_of(estimate a) {
  return in_squares(a.own, a.shared);
}

/* How far a right backend's value may be from it. */
static inline double reach_of(estimate a) {
  return OM_ERROR_SCALES * error_of(a);
}

/* Once it is broadcast. */
static inline estimate repeated(estimate a) {
  return (estimate){a.value, 0, error_of(a)};
}

/* A factor's errors, as a sum of products takes them. */
typedef struct {
  double own, shared, signed_shared;
} term_errors;

/* Equal values round alike, and any input may hold many. So this share of each own error is taken
 * for shared, which keeps the bound even if all of a sum's terms are off in the same way. */
#define MAY_REPEAT 0.5

static inline term_errors term_errors_of(estimate a) {
  double shared = in_squares(a.shared, MAY_REPEAT * a.own);
  return (term_errors){a.own, shared, copysign(shared, a.value)};
}

enum { LANES = 8 };

/* What one factor's errors have become, in several sums side by side. Starts as zeros. */
typedef struct {
  double own_squares[LANES], shared_squares[LANES];
  double shift[LANES], factor[LANES]; /* if all terms are off by one amount, or by one ratio */
  double linear[LANES];               /* if every error takes the worst sign */
} carried_errors;

static inline __attribute__((always_inline)) void carry(carried_errors *to, int lane,
                                                        term_errors errors, double weight) {
  double own = weight * errors.own, shared = weight * errors.shared;
  to->own_squares[lane] += own * own;
  to->shared_squares[lane] += shared * shared;
  to->shift[lane] += shared;
  to->factor[lane] += weight * errors.signed_shared;
  to->linear[lane] += fabs(shared);
}

/* Its value is 0. On inputs that are `patterned`, an error's sign may follow its weight's. */
static inline estimate carried_by(const carried_errors *errors, int lane, bool patterned) {
  double common = fmax(fabs(errors->shift[lane]), fabs(errors->factor[lane]));
  double shared =
      patterned ? errors->linear[lane] : fmax(sqrt(errors->shared_squares[lane]), common);
  /* The part of the own errors that was taken for shared counts only as far as it has lined up. */
  double own = sqrt(errors->own_squares[lane]), counted = MAY_REPEAT * own;
  return (estimate){0, own, sqrt(fabs((shared - counted) * (shared + counted)))};
}

static inline bool is_patterned(om_inputs kind) {
  return kind == OM_PATTERNED_INPUTS || kind == OM_EXTREME_INPUTS;
}
