#include "core/reference/norm.h"

#include <float.h>

#define FOR_EACH(x, values)                                                                        \
  for (int64_t run_ = 0; run_ < (values).runs; run_++)                                             \
    for (const double *(x) = (values).first + run_ * (values).step, *end_ = (x) + (values).length; \
         (x) < end_; (x)++)

/* On varied values, a sum of any length errs no more than this many terms are allowed to. */
enum { CHAIN_OF_VARIED_VALUES = 4096 };

/* The error of the mean that the deviations are taken from. Any slack here lets a one-pass variance
 * through, so a recording's lines are taken for constants only as far as their values repeat. */
static double error_of_centre(const evaluation *e, population values, const sum *all) {
  arithmetic m = e->arithmetic;
  if (e->request->kind == OM_UNKNOWN_INPUTS) {
    double repeats = 0, last = NAN;
    FOR_EACH (x, values) {
      repeats += *x == last;
      last = *x;
    }
    m.drift = fmin(m.drift, SCATTERED + LINED_UP * repeats / all->count);
  }
  if (m.drift < 2 * SCATTERED)
    m.chain = CHAIN_OF_VARIED_VALUES;
  return average(&m, all).error;
}

/* Values with few bits, or in a pattern, have few distinct squares, whose roundings can line up.
 * This is how far one f32 accumulator really drifts on them, with or without fused multiplication.
 */
static double drift_of_squares(const arithmetic *m, population values, double centre) {
  float plain = 0, fused = 0;
  double truth = 0, terms = 0, drift = 0;
  FOR_EACH (x, values) {
    double deviation = (float)(*x - (float)centre), square = deviation * deviation;
    plain += (float)square;
    fused = (float)(fused + square);
    truth += square;
    if (++terms >= m->chain) {
      drift += fmax(fabs(plain - truth), fabs(fused - truth));
      truth = terms = plain = fused = 0;
    }
  }
  drift += fmax(fabs(plain - truth), fabs(fused - truth));
  return isfinite(drift) ? drift : 0;
}

moments moments_of(const evaluation *e, population values, bool centred) {
  const arithmetic *m = &e->arithmetic;
  sum all = {0}, squares = {0};
  FOR_EACH (x, values)
    accumulate(&all, exact(*x));
  moments found = {centred ? average(m, &all) : exact(0)};
  bounded centre = {found.mean.value,
                    isfinite(found.mean.value) ? m->step.unit * fabs(found.mean.value) : 0};
  FOR_EACH (x, values) {
    bounded deviation = centred ? subtract(m, exact(*x), centre) : exact(*x);
    accumulate(&squares, multiply(m, deviation, deviation));
  }
  found.squares = total(m, &squares);
  if (m->accumulator.unit == FLT_EPSILON / 2 && isfinite(found.squares.value))
    found.squares.error = fmax(found.squares.error, drift_of_squares(m, values, centre.value) / 2);

  /* The deviations sum to 0, so an error in their centre adds only its square to each of theirs. In
   * Welford's method that error differs from one to the next, and so adds a random walk too. */
  double shift = centred ? error_of_centre(e, values, &all) : 0;
  if (isfinite(found.squares.value))
    found.squares.error +=
        OM_ERROR_SCALES * shift * shift * all.count + 2 * shift * sqrt(found.squares.value);
  found.rstd = reciprocal_root(e, divide(m, found.squares, exact(all.count)));

  /* By an infinity, some kernels have a variance of NaN and others an infinite one. */
  bool has_nan = false;
  if (!isfinite(found.squares.value)) {
    FOR_EACH (x, values)
      has_nan |= isnan(*x);
    found.rstd = has_nan ? found.rstd : unspecified(found.rstd.value);
  }
  return found;
}
