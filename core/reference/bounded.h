/* Numbers that carry the scale of the error that a right backend may have made in reaching them.
 *
 * An op is written in its stable textbook form on this type, and its bound follows. Each step joins
 * the error carried in with its own rounding, as independent errors add. docs/verdicts.md has the
 * measurements behind the constants. */
#pragma once

#include <math.h>
#include <opmatch/elements.h>

#include "core/reference/reference.h"

typedef struct {
  double value, error; /* an infinite error leaves the value unspecified */
} bounded;

typedef struct {
  double unit;    /* half the gap between 1 and the next number */
  double tiny;    /* the error that is allowed near zero */
  double largest; /* past this, some order of the same steps overflows */
} rounding;

/* The share of a sum's rounding errors that line up, on patterned inputs and on random ones. */
#define LINED_UP (1.0 / 4)
#define SCATTERED (1.0 / 64)

/* What a backend is taken to compute in, given its tensors' types and what it declares. */
typedef struct {
  rounding accumulator; /* f32, or f64 for f64 */
  rounding step;        /* the same, unless intermediates are stored in a half type */
  rounding storage;     /* the working type */
  double drift;         /* the share of a sum's rounding errors that line up */
  double chain;         /* the most terms that one accumulator takes in a row */
  double partials;      /* how often a sum is stored in the working type on its way */
  double approximate;   /* an error scale that the functions have beyond their rounding */
  double logit_unit;    /* of a logit's rounding before the maximum is subtracted */
  /* Errors are then what the one worst step would cause, if it alone were rounded. */
  bool worst_step;
  om_format format; /* the narrow one that it would be rounded to */
} arithmetic;

static inline bounded exact(double value) {
  return (bounded){value, 0};
}

static inline bounded unspecified(double value) {
  return (bounded){value, INFINITY};
}

/* Whether a step that is stored needs no rounding. */
static inline bool is_storable(const arithmetic *m, double value) {
  return om_half_to_double(&m->format, om_half_from_double(&m->format, value)) == value;
}

/* A key's value, which a backend may hold as a float. */
static inline bounded constant(const arithmetic *m, double value) {
  bool fits = m->worst_step             ? is_storable(m, value)
              : m->step.unit <= 0x1p-24 ? (float)value == value
                                        : value == 0 || value == 1;
  return (bounded){value, fits ? 0 : m->step.unit * fabs(value)};
}

/* hypot, in a form that can be vectorised. */
static inline double join(double a, double b) {
  double size = fabs(a) + fabs(b), scale = size > 0x1p450    ? 0x1p-600
                                           : size < 0x1p-450 ? 0x1p600
                                                             : 1;
  double back = size > 0x1p450 ? 0x1p600 : size < 0x1p-450 ? 0x1p-600 : 1;
  return back * sqrt((a * scale) * (a * scale) + (b * scale) * (b * scale));
}

/* `inherited` is the operands' errors together, and `roundings` is in units of the step's. */
static inline bounded step(const arithmetic *m, double value, double inherited, double carried,
                           double roundings) {
  if (inherited == INFINITY)
    return unspecified(value);
  if (!(fabs(value) <= m->step.largest))
    return isfinite(value) ? unspecified(value) : exact(value);
  if (m->worst_step) {
    double own = m->step.unit * fabs(value) + m->step.tiny;
    return (bounded){value, carried > own                           ? carried
                            : carried == 0 && is_storable(m, value) ? 0
                                                                    : own};
  }
  return (bounded){value, join(carried, m->step.unit * roundings + m->step.tiny)};
}

/* A sum, as a step that may be stored. */
static inline bounded stored_sum(const arithmetic *m, double value, double error) {
  if (m->worst_step)
    return step(m, value, error, error, 0);
  return (bounded){value,
                   error + (m->step.unit > m->accumulator.unit ? m->step.unit * fabs(value) : 0)};
}

static inline bounded approximated(const arithmetic *m, bounded a, double share) {
  return (bounded){a.value, a.error + (isfinite(a.value) ? m->approximate * share : 0)};
}

static inline bounded add(const arithmetic *m, bounded a, bounded b) {
  double value = a.value + b.value;
  return step(m, value, a.error + b.error, a.error + b.error, fabs(value));
}

static inline bounded negate(bounded a) {
  return (bounded){-a.value, a.error};
}

static inline bounded subtract(const arithmetic *m, bounded a, bounded b) {
  return add(m, a, negate(b));
}

static inline bounded multiply(const arithmetic *m, bounded a, bounded b) {
  double value = a.value * b.value;
  double carried = fabs(a.value) * b.error + fabs(b.value) * a.error + a.error * b.error;
  return step(m, value, a.error + b.error, carried, fabs(value));
}

static inline bounded divide(const arithmetic *m, bounded a, bounded b) {
  double value = a.value / b.value;
  if (b.value == 0 && b.error > 0) /* a backend's divisor need not be quite 0 */
    return unspecified(value);
  return step(m, value, a.error + b.error, (a.error + fabs(value) * b.error) / fabs(b.value),
              2 * fabs(value));
}

static inline bounded square_root(const arithmetic *m, bounded a) {
  double value = sqrt(a.value);
  return step(m, value, a.error, fmin(a.error / (2 * value), sqrt(a.error)), 2 * value);
}

/* The library takes a slow path to report an underflow. */
static inline double quick_exp(double x) {
  return x < -746 ? 0 : exp(x);
}

/* These allow for fast-math versions, whose errors are absolute or grow with the argument. */
static inline __attribute__((always_inline)) bounded exponential_by(double (*exp_of)(double),
                                                                    const arithmetic *m,
                                                                    bounded a) {
  double value = exp_of(a.value), carried = value * a.error;
  if (a.error > 1.0 / 64) { /* too large for the slope to tell */
    double farthest = exp_of(a.value + OM_ERROR_SCALES * a.error);
    if (farthest > m->step.largest)
      return unspecified(value);
    carried = (farthest - value) / OM_ERROR_SCALES;
  }
  return approximated(
      m, step(m, value, a.error, carried, value == 0 ? 0 : (2 + fabs(a.value)) * value), value);
}

static inline bounded exponential(const arithmetic *m, bounded a) {
  return exponential_by(quick_exp, m, a);
}

static inline bounded logarithm(const arithmetic *m, bounded a) {
  double value = log(a.value);
  return approximated(m, step(m, value, a.error, a.error / a.value, 2 * fabs(value) + 2), 1);
}

static inline bounded hyperbolic_tangent(const arithmetic *m, bounded a) {
  double value = tanh(a.value);
  return approximated(m, step(m, value, a.error, (1 - value * value) * a.error, 2), 1);
}

static inline bounded error_function(const arithmetic *m, bounded a) {
  return approximated(
      m, step(m, erf(a.value), a.error, M_2_SQRTPI * exp(-a.value * a.value) * a.error, 4), 1);
}

static inline bounded sigmoid(const arithmetic *m, bounded a) {
  bounded small = exponential(m, (bounded){-fabs(a.value), a.error});
  return approximated(m, divide(m, a.value >= 0 ? exact(1) : small, add(m, exact(1), small)), 1);
}

/* NaN wins. */
static inline bounded maximum(bounded a, bounded b) {
  return isnan(a.value) || a.value >= b.value ? a : b;
}

/* Starts as zeros. */
typedef struct om_sum {
  double value, count;
  double zeros;             /* of those terms; adding one never rounds */
  double carried;           /* the terms' errors */
  double squares, farthest; /* of the terms, and the largest magnitude that the sum has had */
  bool unspecified;
  bool has_fractions; /* for total_of_exact */
  /* These two are for a sum that comes in parts. */
  bool loose;  /* as in an evaluation */
  float drift; /* at least this share of its errors line up, since its terms repeat */
} sum;

static inline void accumulate(sum *s, bounded term) {
  s->value += term.value;
  s->count += 1;
  s->zeros += term.value == 0;
  s->carried += term.error;
  s->squares += term.value * term.value;
  s->farthest = fabs(s->value) > s->farthest ? fabs(s->value) : s->farthest;
}

/* How large the partial sums of any sensible order get. */
static inline double sum_scale(const sum *s) {
  return fmax(isfinite(s->squares) ? sqrt(s->squares) : 0, s->farthest);
}

/* Adds a part's terms so many times. Within a binade a term then rounds the same way each time, and
 * an accumulator whose step fits the period may take just one term, over and over. */
static inline void accumulate_part(sum *s, const sum *part, double times) {
  s->value += times * part->value;
  s->count += times * part->count;
  s->zeros += times * part->zeros;
  s->carried += times * part->carried;
  s->squares += times * part->squares;
  s->farthest = fmax(fmax(s->farthest, fabs(s->value)), times * sum_scale(part));
  s->unspecified |= part->unspecified;
  s->loose |= part->loose;
  s->has_fractions |= part->has_fractions;
  if (times > 1 && part->count > part->zeros)
    s->drift = (float)fmax(s->drift, fmin(LINED_UP, 1 / sqrt(part->count - part->zeros)));
}

/* How many roundings at that scale add up along one accumulator: a random walk, plus those that
 * line up. A longer sum is done in parts, and those are summed in turn. */
static inline double sum_roundings(const arithmetic *m, const sum *s) {
  double terms = s->count - s->zeros;
  double steps = terms > m->chain ? m->chain + terms / m->chain : terms;
  return sqrt(steps) / 2 + (m->drift > s->drift ? m->drift : s->drift) * steps;
}

/* Whether a partial sum may be too large for where it is kept. */
static inline bool may_overflow(const arithmetic *m, const sum *s) {
  return sum_scale(s) > m->accumulator.largest ||
         (m->partials > 0 && 4 * sum_scale(s) > m->storage.largest);
}

/* The error of storing partial sums in the working type. */
static inline double partials_error(const arithmetic *m, const sum *s) {
  return m->storage.unit * sqrt(m->partials) * sum_scale(s) / 2 + m->partials * m->storage.tiny / 4;
}

static inline bounded total(const arithmetic *m, const sum *s) {
  if (s->unspecified || s->carried == INFINITY)
    return unspecified(s->value);
  if (!isfinite(s->value))
    return (bounded){s->value, s->loose};
  if (may_overflow(m, s))
    return unspecified(s->value);
  double own = m->accumulator.unit * sum_roundings(m, s) * sum_scale(s) + m->accumulator.tiny;
  return stored_sum(m, s->value, join(s->carried, own) + partials_error(m, s));
}

/* For a plain sum of exact terms. If they are small integers it is exact in any order, and then one
 * missing term shows however long it is. */
static inline bounded total_of_exact(const arithmetic *m, const sum *s) {
  bool narrow = m->partials > 0 || m->step.unit > m->accumulator.unit;
  return !s->has_fractions && !narrow && !s->unspecified && s->squares <= 0x1p24 ? exact(s->value)
                                                                                 : total(m, s);
}

static inline bounded average(const arithmetic *m, const sum *s) {
  return divide(m, total(m, s), exact(s->count));
}
