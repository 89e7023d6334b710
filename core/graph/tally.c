#include "core/graph/tally.h"

#include "core/reference/products.h"

void tally_add(tally *t, int lane, estimate term) {
  add_term(&t->sums, lane, term.value);
  carry(&t->errors[1], lane, term_errors_of(term), 1);
  t->oddities[1][lane] |= oddities_of(term);
}

void tally_merge(tally *t, const tally *part, double times) {
  partial_sums *s = &t->sums;
  const partial_sums *p = &part->sums;
  for (int lane = 0; lane < LANES; lane++) {
    double peak = times * fmax(p->farthest[lane], sqrt(p->squares[lane]));
    s->value[lane] += times * p->value[lane];
    s->magnitudes[lane] += times * p->magnitudes[lane];
    s->squares[lane] += times * p->squares[lane];
    s->farthest[lane] = fmax(fmax(s->farthest[lane], fabs(s->value[lane])), peak);
    s->terms[lane] += times * p->terms[lane];
    /* As in accumulate_part: a period's terms round the same way each time. */
    s->repeats[lane] += times * fmax(p->repeats[lane], times > 1 ? 2 * sqrt(p->terms[lane]) : 0);
    for (int side = 0; side < 2; side++) {
      carried_errors *to = &t->errors[side];
      const carried_errors *from = &part->errors[side];
      to->own_squares[lane] += times * times * from->own_squares[lane];
      to->shared_squares[lane] += times * times * from->shared_squares[lane];
      to->shift[lane] += times * from->shift[lane];
      to->factor[lane] += times * from->factor[lane];
      to->linear[lane] += times * from->linear[lane];
      t->oddities[side][lane] |= part->oddities[side][lane];
    }
  }
}

/* Equal terms round alike, however the inputs were drawn. */
static sum plain_sum(const tally *t, int lane) {
  const partial_sums *s = &t->sums;
  return (sum){.value = s->value[lane],
               .count = s->terms[lane],
               .squares = s->squares[lane],
               .farthest = s->farthest[lane],
               .drift =
                   (float)(LINED_UP * fmin(1, 2 * s->repeats[lane] / fmax(s->terms[lane], 1)))};
}

double tally_rounding(const arithmetic *m, const tally *t, int lane) {
  sum plain = plain_sum(t, lane);
  return m->accumulator.unit * sum_roundings(m, &plain) * sum_scale(&plain);
}

/* A kernel may skip a factor's zeros, or multiply NaN by them. */
static bool is_moot(const tally *t, int lane) {
  unsigned first = t->oddities[0][lane], second = t->oddities[1][lane];
  unsigned endless = HAS_NAN | HAS_INFINITY;
  return (first | second) & HAS_UNKNOWN || (first & HAS_ZERO && second & endless) ||
         (second & HAS_ZERO && first & endless) ||
         (isnan(t->sums.value[lane]) && !((first | second) & HAS_NAN));
}

estimate tally_total(const graph_step *s, const tally *t, int lane, bool multiplied) {
  const arithmetic *m = &s->arithmetic;
  sum plain = plain_sum(t, lane);
  if (is_moot(t, lane) || (isfinite(plain.value) && may_overflow(m, &plain)))
    return unknown(plain.value);
  if (!isfinite(plain.value)) /* as in evaluate_formula */
    return multiplied && isinf(plain.value) ? unknown(plain.value) : certain(plain.value);

  bool patterned = is_patterned(s->e->request->kind);
  estimate all = {plain.value};
  for (int side = 0; side < 2; side++) {
    estimate carried = carried_by(&t->errors[side], lane, patterned);
    all.own += carried.own;
    all.shared += carried.shared;
  }
  double magnitudes = multiplied ? t->sums.magnitudes[lane] : 0;
  double own = in_squares(tally_rounding(m, t, lane), m->accumulator.unit * magnitudes);
  own += plain.count > 0 ? m->accumulator.tiny + partials_error(m, &plain) : 0;
  own += m->step.unit > m->accumulator.unit ? m->step.unit * fabs(plain.value) : 0;
  bool is_cut = multiplied && (t->oddities[0][lane] | t->oddities[1][lane]) & HAS_LONG;
  if (is_cut && s->e->request->declared.flags & OM_TF32) { /* it may cut every factor down */
    own += TF32_UNIT * (patterned ? magnitudes : sqrt(plain.squares));
    all.shared += TF32_UNIT * fabs(plain.value);
  }
  all.own = in_squares(all.own, own);
  return all.own + all.shared < INFINITY ? all : unknown(plain.value);
}
