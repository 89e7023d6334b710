#include "core/reference/attention.h"

static int64_t last_size(const evaluation *e, const char *name) {
  const om_tensor *tensor = om_tensor_named(e->problem, name);
  return tensor->dims[tensor->rank - 1];
}

attention attention_new(const evaluation *e, int64_t most_keys) {
  const arithmetic *m = &e->arithmetic;
  int64_t depth = last_size(e, "k"), width = last_size(e, "v");
  rounding stored = rounding_of(om_tensor_named(e->problem, "v")->dtype);
  return (attention){
      .e = e,
      .depth = depth,
      .width = width,
      .window = om_integer(e->problem, "window"),
      .causal = om_integer(e->problem, "causal"),
      .at_end = strcmp(om_word(e->problem, "align"), "end") == 0,
      .scale = key_named(e, "scale"),
      .softcap = key_named(e, "softcap"),
      .stored = !m->worst_step && stored.unit > m->accumulator.unit ? stored : (rounding){0},
      .cut = m->accumulator.unit + (narrows_factors(e) ? TF32_UNIT : 0),
      .factors = zeroed(MAX(depth, width), sizeof(bounded)),
      .scores = zeroed(most_keys, sizeof(bounded)),
      .weights = zeroed(most_keys, sizeof(estimate)),
      .values = mixture_new(e, width),
  };
}

void attention_clear(attention *a) {
  g_free(a->factors);
  g_free(a->scores);
  g_free(a->weights);
  mixture_clear(&a->values);
}

void count_spoilt_keys(const attention *a, const key_head *keys) {
  keys->spoilt[0] = 0;
  for (int64_t j = 0; j < keys->length; j++)
    keys->spoilt[j + 1] = keys->spoilt[j] + !(om_all_finite(keys->k + j * a->depth, a->depth) &&
                                              om_all_finite(keys->v + j * a->width, a->width));
}

/* The first query's place among the keys. */
static int64_t shift_of(const attention *a, const key_head *keys) {
  return a->at_end ? keys->length - keys->queries : 0;
}

places keys_seen_by(const attention *a, const key_head *keys, int64_t place) {
  if (!a->causal)
    return (places){0, keys->length};
  int64_t end = place + shift_of(a, keys) + 1;
  return (places){a->window ? CLAMP(end - a->window, 0, keys->length) : 0,
                  CLAMP(end, 0, keys->length)};
}

places queries_that_see(const attention *a, const key_head *keys, int64_t key) {
  if (!a->causal || key >= keys->length)
    return (places){0, key < keys->length ? keys->queries : 0};
  int64_t first = key - shift_of(a, keys);
  return (places){CLAMP(first, 0, keys->queries),
                  a->window ? CLAMP(first + a->window, 0, keys->queries) : keys->queries};
}

void multiply_rows(const attention *a, const double *one, const double *rows, int64_t length,
                   int64_t count, bounded *results) {
  for (int64_t d = 0; d < length; d++) /* as total_of_products wants them */
    a->factors[d] = (bounded){one[d], fabs(one[d])};
  for (int64_t first = 0; first < count; first += ROWS_AT_ONCE) {
    sum sums[ROWS_AT_ONCE] = {0};
    int64_t some = MIN(ROWS_AT_ONCE, count - first);
    add_weighted_to((neighbours){sums, some, 1, length}, rows + first * length, 1, a->factors,
                    length);
    for (const sum *s = sums; s < sums + some; s++)
      *results++ = total_of_products(a->e, s, sum_roundings(&a->e->arithmetic, s) * sum_scale(s));
  }
}

bounded capped_score(const attention *a, bounded product, bounded *slope) {
  const arithmetic *m = &a->e->arithmetic;
  bounded score = multiply(m, a->scale, product);
  if (a->softcap.value == 0) {
    if (slope)
      *slope = exact(1);
    return score;
  }
  bounded ratio = divide(m, score, a->softcap), flat = hyperbolic_tangent(m, ratio);
  if (ratio.error > 1.0 / 64 && ratio.error < INFINITY) { /* too large for the slope to tell */
    double nearer = tanh(fabs(ratio.value) - OM_ERROR_SCALES * ratio.error);
    flat.error += (fabs(flat.value) - nearer) / OM_ERROR_SCALES;
  }
  if (slope)
    *slope = subtract(m, exact(1), multiply(m, flat, flat));
  return multiply(m, a->softcap, flat);
}

estimate as_factor(const attention *a, bounded weight) {
  double size = fabs(weight.value);
  if (weight.error == INFINITY)
    return unknown(weight.value);
  return (estimate){weight.value, size * a->stored.unit + fmin(size, a->stored.tiny),
                    weight.error + size * a->cut};
}

/* What became of the keys that the additive mask hides. */
typedef struct {
  int64_t count;
  bool by_number; /* some only by a very low one */
  bool spoilt;    /* some could bring NaN into the answer */
} hidden_keys;

static hidden_keys score_keys(const attention *a, const key_head *keys, const query *q,
                              places seen) {
  hidden_keys hidden = {0};
  multiply_rows(a, q->q, keys->k + seen.first * a->depth, a->depth, seen.end - seen.first,
                a->scores + seen.first);
  for (int64_t j = seen.first; j < seen.end; j++) {
    bounded score = capped_score(a, a->scores[j], NULL);
    double mask = q->mask ? q->mask[j * q->mask_step] : 0;
    if (hides(a, mask)) {
      hidden.count++;
      hidden.by_number |= mask > -INFINITY;
      hidden.spoilt |= keys->spoilt[j + 1] > keys->spoilt[j] || score.error == INFINITY;
      score = exact(-INFINITY);
    } else if (mask != 0) {
      score = add(&a->e->arithmetic, score, exact(mask));
    }
    a->scores[j] = score;
  }
  return hidden;
}

typedef struct {
  bounded total, lse;
} denominator;

static denominator weigh_keys(const attention *a, const query *q, places seen) {
  const arithmetic *m = &a->e->arithmetic;
  /* Whatever the peak's error, the quotient cancels it. */
  bounded peak = exact(q->sink ? *q->sink : -INFINITY);
  for (int64_t j = seen.first; j < seen.end; j++)
    peak = maximum(peak, exact(a->scores[j].value));
  sum all = {0};
  double rounded = 0;
  if (q->sink)
    accumulate(&all, exponential(m, subtract(m, exact(*q->sink), peak)));
  for (int64_t j = seen.first; j < seen.end; j++) {
    bounded weight = exponential(m, subtract(m, a->scores[j], peak));
    accumulate(&all, weight);
    a->weights[j] = as_factor(a, weight);
    rounded += a->weights[j].own;
  }
  /* Some kernels add up the weights once they are rounded. The values' bound has room for that. */
  bounded plain = total(m, &all), either = {plain.value, plain.error + rounded / OM_ERROR_SCALES};
  bounded lse = add(m, peak, logarithm(m, either));
  /* Others keep the peak in base 2. */
  lse.error += isfinite(lse.value) ? m->accumulator.unit * fabs(peak.value) : 0;
  return (denominator){plain, lse};
}

void attend(attention *a, const key_head *keys, const query *q, const output *y, const output *lse,
            int64_t row) {
  places seen = keys_seen_by(a, keys, q->place);
  hidden_keys hidden = score_keys(a, keys, q, seen);
  bool empty = hidden.count == seen.end - seen.first;
  bool moot = hidden.spoilt || misses_spoilt_key(keys, seen) ||
              (empty && (hidden.by_number || !om_all_finite(q->q, a->depth) ||
                         (q->sink && !(*q->sink < INFINITY))));
  denominator below = weigh_keys(a, q, seen);
  mixture_start(&a->values);
  mixture_add(&a->values, a->weights + seen.first, keys->v + seen.first * a->width,
              seen.end - seen.first);
  for (int64_t d = 0; d < a->width; d++) {
    bounded answer =
        empty ? exact(0) : divide(&a->e->arithmetic, mixture_total(&a->values, d), below.total);
    put(y, row * a->width + d, moot ? unspecified(answer.value) : answer);
  }
  /* With nothing to add up, libraries give -Inf, +Inf or 0. */
  if (empty && (!q->sink || *q->sink == -INFINITY))
    below.lse = unspecified(-INFINITY);
  if (lse->tensor)
    put(lse, row, moot ? unspecified(below.lse.value) : below.lse);
}
