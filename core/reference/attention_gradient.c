/* Attention's gradients. With weights P = exp(scores - lse), dP = dy v' and each row's mean
 * D = sum(dy * y):
 *
 *     dS = P (dP - D)      dq = scale dS k      dk = scale dS' q      dv = P' dy
 *
 * One pass goes by queries and another by keys, so that no matrix of scores is stored. */
#include "core/reference/attention_batched.h"

/* A kernel may take its lse and D from the forward pass, or find them anew. */
typedef struct {
  query is;
  double lse, lse_error;
  bounded mean; /* D */
  bool spoilt;  /* its inputs hold NaN */
  bool faint;   /* a number, and not -Inf, hides its last key */
} query_row;

typedef struct {
  attention a;
  const double *y, *dy;
  query_row *rows; /* which the team shares */
  int64_t queries, sharing;
  bool masks; /* some query does not see some key */
  bounded *products;
  estimate *slopes;
  mixture depths;
} gradients;

static double mask_of(const query_row *row, int64_t key) {
  return row->is.mask ? row->is.mask[key * row->is.mask_step] : 0;
}

typedef struct {
  bounded weight, cap_slope;
} pair;

static pair pair_of(const attention *a, const query_row *row, int64_t key, bounded product) {
  const arithmetic *m = &a->e->arithmetic;
  double mask = mask_of(row, key);
  if (hides(a, mask))
    return (pair){product.error == INFINITY ? unspecified(0) : exact(0), exact(0)};
  pair p;
  bounded score = capped_score(a, product, &p.cap_slope);
  score = mask != 0 ? add(m, score, exact(mask)) : score;
  p.weight = exponential(m, subtract(m, score, (bounded){row->lse, row->lse_error}));
  return p;
}

/* An element of dS, as it enters its products. */
static estimate slope_of(const attention *a, const query_row *row, pair p, bounded dp) {
  const arithmetic *m = &a->e->arithmetic;
  bounded excess = subtract(m, dp, row->mean), slope = multiply(m, p.weight, excess);
  slope = a->softcap.value != 0 ? multiply(m, slope, p.cap_slope) : slope;
  /* It may be scaled before it is rounded, and be made from a weight that was. */
  double scale = fabs(a->scale.value), size = fabs(slope.value);
  if (a->stored.unit && size * fmax(scale, 1) > m->storage.largest && isfinite(size))
    return unknown(slope.value);
  estimate factor = as_factor(a, slope);
  factor.own += fmin(size, a->stored.tiny / scale) +
                fmin(p.weight.value, a->stored.tiny) * fabs(excess.value);
  return factor;
}

/* What storing y can have done to D: as errors usually add up, or as these ones really have. */
static double error_of_stored_y(const gradients *g, int64_t index, double exact_mean,
                                double given_mean) {
  const attention *a = &g->a;
  rounding stored = rounding_of(om_tensor_named(a->e->problem, "y")->dtype);
  double squares = 0, most = 0, unit = fmax(stored.unit, a->stored.unit);
  for (int64_t d = index * a->width; d < (index + 1) * a->width; d++) {
    double error = fabs(g->dy[d]) * (unit * fabs(g->y[d]) + stored.tiny);
    squares = join(squares, error);
    most += error;
  }
  return fmax(squares, fmin(fabs(exact_mean - given_mean), most) / OM_ERROR_SCALES);
}

/* Leaves the row's products with the keys in `scores`, and its dP in `products`. */
static void study_row(gradients *g, const key_head *keys, int64_t index, places seen) {
  attention *a = &g->a;
  const arithmetic *m = &a->e->arithmetic;
  const double *y = g->y + index * a->width, *dy = g->dy + index * a->width;
  query_row *row = &g->rows[index];
  int64_t count = seen.end - seen.first, hidden = 0;
  multiply_rows(a, row->is.q, keys->k + seen.first * a->depth, a->depth, count,
                a->scores + seen.first);
  multiply_rows(a, dy, keys->v + seen.first * a->width, a->width, count, g->products + seen.first);
  multiply_rows(a, dy, y, a->width, 1, &row->mean);
  sum weights = {0}, mean = {0};
  bool by_number = false;
  for (int64_t j = seen.first; j < seen.end; j++) {
    hidden += hides(a, mask_of(row, j));
    by_number |= hides(a, mask_of(row, j)) && mask_of(row, j) > -INFINITY;
    bounded weight = pair_of(a, row, j, a->scores[j]).weight;
    accumulate(&weights, weight);
    accumulate(&mean, multiply(m, weight, g->products[j]));
  }
  bool empty = hidden == count;
  row->faint = empty && by_number;
  row->spoilt = !om_all_finite(row->is.q, a->depth) || !om_all_finite(y, a->width) ||
                !om_all_finite(dy, a->width) || (!empty && !isfinite(row->lse)) ||
                (row->is.sink && isnan(*row->is.sink));
  if (empty || row->spoilt)
    return;
  double own = (m->step.unit + m->accumulator.unit) * (fabs(row->lse) + 1) + m->approximate;
  row->lse_error = total(m, &weights).error + own;
  bounded anew = total(m, &mean);
  row->mean.error = fmax(row->mean.error, anew.error + fabs(anew.value) * row->lse_error) +
                    (m->worst_step ? 0 : error_of_stored_y(g, index, anew.value, row->mean.value));
}

static void put_dq(gradients *g, const key_head *keys, int64_t index) {
  attention *a = &g->a;
  const evaluation *e = a->e;
  query_row *row = &g->rows[index];
  *row = (query_row){query_at(a, index), input_named(e, "lse")[index]};
  places seen = keys_seen_by(a, keys, row->is.place);
  study_row(g, keys, index, seen);
  for (int64_t j = seen.first; j < seen.end; j++)
    g->slopes[j] = slope_of(a, row, pair_of(a, row, j, a->scores[j]), g->products[j]);
  mixture_start(&g->depths);
  mixture_add(&g->depths, g->slopes + seen.first, keys->k + seen.first * a->depth,
              seen.end - seen.first);
  bool moot = row->faint || misses_spoilt_key(keys, seen) ||
              (row->is.mask && (row->spoilt || keys->spoilt[keys->length])) ||
              (row->spoilt && seen.first == seen.end);
  output dq = output_named(e, "dq");
  for (int64_t d = 0; d < a->depth; d++) {
    bounded slope = multiply(&e->arithmetic, a->scale, mixture_total(&g->depths, d));
    put(&dq, index * a->depth + d, moot ? unspecified(slope.value) : slope);
  }
}

/* Where several heads share a key head, a kernel may store each one's part before it adds them. */
typedef struct {
  double so_far, error;
} parts;

static void end_part(const gradients *g, const mixture *m, const output *to, double scale,
                     parts *columns) {
  if (g->sharing == 1 || g->a.e->arithmetic.worst_step)
    return;
  rounding stored = rounding_of(to->tensor->dtype);
  for (int64_t d = 0; d < m->width; d++) {
    double part = fabs(scale * (m->sums[d].value - columns[d].so_far));
    columns[d].so_far = m->sums[d].value;
    if (isinf(om_round(to->tensor->dtype, 1.1 * part)) && isfinite(part))
      columns[d].error = INFINITY;
    else if (part > 0)
      columns[d].error += (stored.unit * part + stored.tiny) / OM_ERROR_SCALES;
  }
}

static void put_sums(const mixture *m, const output *to, int64_t row, bounded scale,
                     const parts *columns, bool moot) {
  for (int64_t d = 0; d < m->width; d++) {
    bounded all = mixture_total(m, d);
    all = scale.value == 1 ? all : multiply(&m->e->arithmetic, scale, all);
    all.error += isfinite(all.value) ? columns[d].error : 0;
    put(to, row * m->width + d, moot ? unspecified(all.value) : all);
  }
}

/* `head` is the key head's index, and `row` the key's among all of them. */
static void put_dk_and_dv(gradients *g, const key_head *keys, int64_t head, int64_t key,
                          int64_t row, bool moot) {
  attention *a = &g->a;
  output dk = output_named(a->e, "dk"), dv = output_named(a->e, "dv");
  places seeing = queries_that_see(a, keys, key);
  int64_t count = seeing.end - seeing.first;
  g_autofree parts *columns = zeroed(a->depth + a->width, sizeof *columns);
  mixture_start(&g->depths);
  mixture_start(&a->values);
  for (int64_t sharer = 0; count && sharer < g->sharing; sharer++) {
    int64_t first = (head * g->sharing + sharer) * g->queries + seeing.first;
    const query_row *rows = g->rows + first;
    const double *dy = g->dy + first * a->width;
    multiply_rows(a, keys->k + key * a->depth, rows->is.q, a->depth, count, a->scores);
    multiply_rows(a, keys->v + key * a->width, dy, a->width, count, g->products);
    for (int64_t i = 0; i < count; i++) {
      pair p = pair_of(a, &rows[i], key, a->scores[i]);
      a->weights[i] = as_factor(a, p.weight);
      g->slopes[i] = slope_of(a, &rows[i], p, g->products[i]);
    }
    mixture_add(&g->depths, g->slopes, rows->is.q, count);
    mixture_add(&a->values, a->weights, dy, count);
    end_part(g, &g->depths, &dk, a->scale.value, columns);
    end_part(g, &a->values, &dv, 1, columns + a->depth);
  }
  put_sums(&g->depths, &dk, row, a->scale, columns, moot);
  put_sums(&a->values, &dv, row, exact(1), columns + a->depth, moot);
}

/* A kernel may skip a pair that is out of sight, or multiply its NaN by 0. And the weights of a
 * faint row may be spread over every key. */
static bool is_moot(const gradients *g, const key_head *keys, int64_t head, int64_t room) {
  bool spoilt = keys->spoilt[keys->length], faint = false;
  int64_t count = g->sharing * g->queries;
  for (const query_row *row = g->rows + head * count; row < g->rows + (head + 1) * count; row++) {
    spoilt |= row->spoilt;
    for (int64_t d = 0; row->faint && d < g->a.width; d++)
      faint |= g->dy[(row - g->rows) * g->a.width + d] != 0;
  }
  return faint || (spoilt && (g->masks || keys->length < room));
}

void evaluate_attention_bwd(const evaluation *e) {
  const int64_t *q = dims_named(e, "q"), *k = dims_named(e, "k");
  int64_t most = MAX(q[LENGTH], k[LENGTH]), rows = q[BATCH] * q[HEADS] * q[LENGTH], head = -1;
  gradients g = {.a = attention_new(e, most),
                 .y = input_named(e, "y"),
                 .dy = input_named(e, "dy"),
                 .rows = team_zeroed(e->me, rows, sizeof(query_row)),
                 .queries = q[LENGTH],
                 .sharing = q[HEADS] / k[HEADS],
                 .masks = om_integer(e->problem, "causal") || input_named(e, "mask"),
                 .products = zeroed(most, sizeof(bounded)),
                 .slopes = zeroed(most, sizeof(estimate)),
                 .depths = mixture_new(e, q[DEPTH])};
  g_autofree int64_t *spoilt = zeroed(k[LENGTH], sizeof *spoilt);
  key_head keys = {0};
  /* Threads take turns, since a causal mask makes later queries and earlier keys cost more. */
  for (int64_t row = e->me.place; row < rows; row += e->me.of) {
    if (!keys.k || row / (g.sharing * g.queries) != head)
      keys = key_head_at(&g.a, head = row / (g.sharing * g.queries), spoilt);
    put_dq(&g, &keys, row);
  }
  wait_for_team(e->me);
  bool moot = false;
  head = -1;
  for (int64_t row = e->me.place; row < k[BATCH] * k[HEADS] * k[LENGTH]; row += e->me.of) {
    if (!keys.k || row / k[LENGTH] != head) {
      keys = key_head_at(&g.a, head = row / k[LENGTH], spoilt);
      moot = is_moot(&g, &keys, head, k[LENGTH]);
    }
    put_dk_and_dv(&g, &keys, head, row % k[LENGTH], row, moot);
  }
  team_free(e->me, g.rows);
  g_free(g.products);
  g_free(g.slopes);
  mixture_clear(&g.depths);
  attention_clear(&g.a);
}
