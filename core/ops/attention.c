/* Scaled dot-product attention, with grouped key heads. */
#include <inttypes.h>

#include "core/base/parallel.h"
#include "core/ops/catalogue.h"
#include "core/reference/products.h"

enum { BATCH, HEADS, LENGTH, DEPTH };
enum { KEYS_AT_ONCE = 32 }; /* which stay in the cache */

static bool check(const om_case *c, GError **error) {
  const int64_t *q = om_case_list(c, "q"), *k = om_case_list(c, "k");
  if (q[BATCH] != k[BATCH] || q[DEPTH] != k[DEPTH])
    return om_fail(error, "q and k must agree in their first axis, the batch, and in their last");
  return q[HEADS] % k[HEADS] == 0 ||
         om_fail(error, "q's %" PRId64 " heads are not a multiple of k's %" PRId64, q[HEADS],
                 k[HEADS]);
}

static om_work work(const om_case *c) {
  const int64_t *q = om_case_list(c, "q"), *k = om_case_list(c, "k");
  double queries = (double)q[LENGTH], keys = (double)k[LENGTH], seen = queries * keys;
  if (om_case_integer(c, "causal"))
    seen -= fmin(queries, keys) * (2 * keys - fmin(queries, keys) - 1) / 2;
  return (om_work){4 * (double)(q[BATCH] * q[HEADS] * q[DEPTH]) * seen};
}

static om_value usual_scale(const om_case *c) {
  return (om_value){.real = 1 / sqrt((double)om_case_list(c, "q")[DEPTH])};
}

typedef struct {
  const double *q, *k, *v; /* the query, and its head's keys and values */
  int64_t seen, depth;
  bounded *weights;        /* room for each key, */
  term_errors *errors;     /* again, */
  bounded *factors;        /* for each element of the query, */
  sum *sums;               /* for each of the answer, */
  carried_errors *carried; /* and for each LANES of those */
} query;

static bounded weigh_keys(const evaluation *e, const query *q) {
  const arithmetic *m = &e->arithmetic;
  bounded scale = key_named(e, "scale"), peak = exact(-INFINITY);
  for (int64_t d = 0; d < q->depth; d++) /* as total_of_products wants them */
    q->factors[d] = (bounded){q->q[d], fabs(q->q[d])};
  sum scores[KEYS_AT_ONCE];
  for (int64_t j = 0; j < q->seen; j++) {
    if (j % KEYS_AT_ONCE == 0) {
      memset(scores, 0, sizeof scores);
      add_weighted_to((neighbours){scores, MIN(KEYS_AT_ONCE, q->seen - j), 1, q->depth},
                      q->k + j * q->depth, 1, q->factors, q->depth);
    }
    const sum *s = &scores[j % KEYS_AT_ONCE];
    q->weights[j] = multiply(m, scale, total_of_products(e, s, sum_roundings(m, s) * sum_scale(s)));
    /* Whatever the peak's error, the quotient cancels it. */
    peak = maximum(peak, exact(q->weights[j].value));
  }
  /* Every fast kernel rounds the weights to v's type before the second product, and some divide by
   * the sum of those. */
  rounding stored =
      m->worst_step ? m->storage : rounding_of(om_tensor_named(e->problem, "v")->dtype);
  bool narrow = stored.unit > m->accumulator.unit;
  sum all = {0};
  for (int64_t j = 0; j < q->seen; j++) {
    bounded weight = exponential(m, subtract(m, q->weights[j], peak));
    accumulate(&all, weight);
    double cut = weight.value * (m->accumulator.unit + (narrows_factors(e) ? TF32_UNIT : 0));
    double rounded = narrow ? weight.value * stored.unit + fmin(weight.value, stored.tiny) : 0;
    q->errors[j] = term_errors_of((estimate){weight.value, rounded, weight.error + cut});
    q->weights[j] = (bounded){weight.value, weight.error + cut + rounded / 2};
  }
  return total(m, &all);
}

OM_VECTORIZED static void carry_weights(const query *q, int64_t first, int64_t end) {
  for (int64_t d = 0; d < q->depth; d += LANES) {
    carried_errors all = q->carried[d / LANES];
    int64_t at[LANES];
    for (int lane = 0; lane < LANES; lane++) /* spare lanes repeat the last */
      at[lane] = MIN(d + lane, q->depth - 1);
    for (int64_t j = first; j < end && d + LANES <= q->depth; j++)
#pragma omp simd
      for (int lane = 0; lane < LANES; lane++)
        carry(&all, lane, q->errors[j], q->v[j * q->depth + d + lane]);
    for (int64_t j = first; j < end && d + LANES > q->depth; j++)
      for (int lane = 0; lane < LANES; lane++)
        carry(&all, lane, q->errors[j], q->v[j * q->depth + at[lane]]);
    q->carried[d / LANES] = all;
  }
}

/* The weights' errors add up in full on patterned inputs, and on others as a defined op's do. */
static void attend(const evaluation *e, const query *q, const output *y, int64_t start) {
  bounded divisor = weigh_keys(e, q);
  bool composes = !is_patterned(e->request->kind) && !e->arithmetic.worst_step;
  memset(q->sums, 0, q->depth * sizeof *q->sums);
  memset(q->carried, 0, (q->depth / LANES + 1) * sizeof *q->carried);
  for (int64_t j = 0; j < q->seen; j += KEYS_AT_ONCE) {
    add_weighted_to((neighbours){q->sums, q->depth, 1, 1}, q->v + j * q->depth, q->depth,
                    q->weights + j, MIN(KEYS_AT_ONCE, q->seen - j));
    if (composes)
      carry_weights(q, j, MIN(j + KEYS_AT_ONCE, q->seen));
  }
  for (int64_t d = 0; d < q->depth; d++) {
    sum *s = &q->sums[d];
    if (composes)
      s->carried =
          fmin(s->carried, error_of(carried_by(&q->carried[d / LANES], (int)(d % LANES), false)));
    put(y, start + d, divide(&e->arithmetic, total(&e->arithmetic, s), divisor));
  }
}

static void evaluate_attention_fwd(const evaluation *e) {
  const int64_t *q_dims = om_tensor_at(e->problem, 0)->dims;
  const int64_t *k_dims = om_tensor_at(e->problem, 1)->dims;
  int64_t queries = q_dims[LENGTH], keys = k_dims[LENGTH], depth = q_dims[DEPTH],
          sharing = q_dims[HEADS] / k_dims[HEADS];
  output y = output_named(e, "y");
  bool causal = om_integer(e->problem, "causal");
  int64_t *finite_from =
      zeroed(k_dims[BATCH] * k_dims[HEADS], sizeof *finite_from); /* in each key head */
  for (int64_t key = 0; causal && key < k_dims[BATCH] * k_dims[HEADS] * keys; key++)
    if (!om_all_finite(input_named(e, "k") + key * depth, depth) ||
        !om_all_finite(input_named(e, "v") + key * depth, depth))
      finite_from[key / keys] = key % keys + 1;
  query q = {.depth = depth,
             .weights = zeroed(keys, sizeof(bounded)),
             .errors = zeroed(keys, sizeof(term_errors)),
             .carried = zeroed(depth / LANES, sizeof(carried_errors)),
             .factors = zeroed(depth, sizeof(bounded)),
             .sums = zeroed(depth, sizeof(sum))};
  int64_t first_query = origin_of(e, "q", LENGTH);
  FOR_SHARE (e, row, q_dims[BATCH] * q_dims[HEADS] * queries) {
    int64_t head_start = row / queries / sharing * keys * depth;
    q.q = input_named(e, "q") + row * depth;
    q.k = input_named(e, "k") + head_start;
    q.v = input_named(e, "v") + head_start;
    q.seen = causal ? MIN(first_query + row % queries + 1, keys) : keys;
    attend(e, &q, &y, row * depth);
    /* A kernel may skip masked keys and values, or multiply their NaN by 0. */
    for (int64_t d = 0; q.seen < finite_from[row / queries / sharing] && d < depth; d++)
      y.errors[row * depth + d] = INFINITY;
  }
  g_free(q.weights);
  g_free(q.errors);
  g_free(q.carried);
  g_free(q.factors);
  g_free(q.sums);
  g_free(finite_from);
}

/* The probes of its softmax make each score of one product. In these, all products count. */
static const om_probe_rule probes[] = {
    {"peaked", {{"q", OM_NORMAL(0, 4)}}},
    {"large scores", {{"q", OM_NORMAL(6, 1)}, {"k", OM_NORMAL(6, 1)}}},
    {0},
};

static const om_axis_rule key_heads = {"key heads"}, heads = {"heads"}, queries = {"queries"},
                          keys = {"keys"}, depth = {"elements of a key"},
                          width = {"elements of a head"};

#define OF_QUERIES(last)                                                                           \
  .axes = {&om_batch, &key_heads, &om_times, &heads, &queries, last}, .ignores_layout = true
#define OF_KEYS(last) .axes = {&om_batch, &key_heads, &keys, last}, .ignores_layout = true

static const om_key_rule q = {"q", OM_SHAPE_KEY, NULL, "BxHxSxD", .range = {4, 4}};
static const om_key_rule k = {"k", OM_SHAPE_KEY, NULL,
                              "BxGxLxD; H/G neighbouring heads share a key head", .range = {4, 4}};
static const om_key_rule causal = {"causal", OM_SWITCH_KEY, "0", "query i sees keys 0 to i"};
static const om_key_rule scale = {"scale", OM_REAL_KEY, "1/sqrt(D)", "of the scores",
                                  .derive = usual_scale};

const om_op om_attention_fwd = {
    .name = "attention.fwd",
    .also_called = "attn sdpa mha flash_attention flash_attn scaled_dot_product_attention",
    .summary = "attention: y = softmax(scale * q * k') * v",
    .example = "attention.fwd q=1x8x64x32 k=1x2x64x32 causal=1",
    .small_example = "attention.fwd q=3x4x9x16 k=3x2x17x16",
    .keys = OM_KEYS(&q, &k, &causal, &scale),
    .tensors = OM_TENSORS({"q", OM_READ, "q", OF_QUERIES(&depth), .finite = true},
                          {"k", OM_READ, "k", OF_KEYS(&depth), .finite = true},
                          {"v", OM_READ, "k", OF_KEYS(&width), .finite = true},
                          {"y", OM_WRITE, "q", OF_QUERIES(&width)}),
    .free = {&om_batch, &key_heads, &heads},
    .placed = {&queries},
    .reductions = OM_REDUCTIONS({"q", OM_MULTIPLIED, {&depth}},
                                {"k", OM_SOFTMAXED, {&keys}, .through = "q", .rounds_terms = true},
                                {"v", OM_SUMMED, {&keys}, .given = {"q", 0}, .rounds_terms = true}),
    .check = check,
    .work = work,
    .probes = probes,
    .reference = {evaluate_attention_fwd},
};
