/* Sums whose terms have errors, several side by side. */
#pragma once

#include "core/graph/step.h"

/* What some of a factor's values are, a bit each. */
enum { HAS_ZERO = 1, HAS_NAN = 2, HAS_INFINITY = 4, HAS_UNKNOWN = 8, HAS_LONG = 16 };

/* Whether TF32 may hold less of it than there is. */
static inline bool is_long(estimate a) {
  uint64_t bits;
  memcpy(&bits, &a.value, sizeof bits);
  return bits << 22 || a.own + a.shared > 0;
}

static inline unsigned oddities_of(estimate a) {
  return (fabs(a.value) <= OM_ERROR_SCALES * (a.own + a.shared) ? HAS_ZERO : 0) |
         (isnan(a.value) ? HAS_NAN : 0) | (isinf(a.value) ? HAS_INFINITY : 0) |
         (is_unknown(a) ? HAS_UNKNOWN : 0) | (is_long(a) ? HAS_LONG : 0);
}

typedef struct {
  double value[LANES], magnitudes[LANES], squares[LANES], farthest[LANES];
  double terms[LANES];                /* that are not 0 */
  double repeats[LANES], last[LANES]; /* of those, how many equal the one before; and that one */
} partial_sums;

/* Starts as zeros. */
typedef struct tally {
  partial_sums sums;
  carried_errors errors[2]; /* of each factor */
  unsigned oddities[2][LANES];
} tally;

static inline __attribute__((always_inline)) void add_term(partial_sums *s, int lane, double term) {
  s->value[lane] += term;
  s->magnitudes[lane] += fabs(term);
  s->squares[lane] += term * term;
  s->farthest[lane] =
      fabs(s->value[lane]) > s->farthest[lane] ? fabs(s->value[lane]) : s->farthest[lane];
  s->terms[lane] += term != 0 ? 1.0 : 0.0;
  s->repeats[lane] += term != 0 && term == s->last[lane] ? 1.0 : 0.0;
  s->last[lane] = term != 0 ? term : s->last[lane];
}

/* For a plain sum. */
void tally_add(tally *t, int lane, estimate term);

/* Adds all of a part's terms so many times. */
void tally_merge(tally *t, const tally *part, double times);

/* The error scale of adding the terms up. */
double tally_rounding(const arithmetic *m, const tally *t, int lane);

/* `multiplied` says that the terms are products, which round too. */
estimate tally_total(const graph_step *s, const tally *t, int lane, bool multiplied);
