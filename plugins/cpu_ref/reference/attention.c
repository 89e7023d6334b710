/* Attention, one query at a time. */
#include <stdlib.h>

#include "plugins/cpu_ref/reference/products.h"

typedef struct {
  const double *q, *k, *v; /* the query, and its head's keys and values */
  int64_t seen, depth;
  bounded *weights; /* room for each key */
  sum *sums;        /* and for each element of the answer */
} query;

static bounded weigh_keys(const evaluation *e, const query *q) {
  const arithmetic *m = &e->arithmetic;
  bounded scale = key_named(e, "scale"), peak = exact(-INFINITY);
  for (int64_t j = 0; j < q->seen; j++) {
    sum s = {0};
    add_products(&s, q->q, 1, q->k + j * q->depth, 1, q->depth);
    q->weights[j] =
        multiply(m, scale, total_of_products(e, &s, sum_roundings(m, &s) * sum_scale(&s)));
    /* Whatever the peak's error, the quotient cancels it. */
    peak = maximum(peak, exact(q->weights[j].value));
  }
  /* Every fast kernel rounds the weights to the case's type before the second product. That may
   * tell on the divisor too, so allow for it twice: half of one error scale. */
  double rounded = m->storage.unit > m->accumulator.unit ? m->storage.unit / 2 : 0;
  sum all = {0};
  for (int64_t j = 0; j < q->seen; j++) {
    bounded weight = exponential(m, subtract(m, q->weights[j], peak));
    accumulate(&all, weight);
    weight.error +=
        weight.value * (m->accumulator.unit + rounded + (narrows_factors(e) ? TF32_UNIT : 0));
    weight.error += rounded > 0 ? fmin(weight.value, m->storage.tiny) / 2 : 0;
    q->weights[j] = weight;
  }
  return total(m, &all);
}

static void attend(const evaluation *e, const query *q, const output *y, int64_t start) {
  bounded divisor = weigh_keys(e, q);
  memset(q->sums, 0, q->depth * sizeof *q->sums);
  for (int64_t j = 0; j < q->seen; j++)
    for (int64_t d = 0; d < q->depth; d++) {
      double value = q->v[j * q->depth + d];
      accumulate(&q->sums[d],
                 (bounded){q->weights[j].value * value, q->weights[j].error * fabs(value)});
    }
  for (int64_t d = 0; d < q->depth; d++)
    put(y, start + d, divide(&e->arithmetic, total(&e->arithmetic, &q->sums[d]), divisor));
}

void evaluate_attention_fwd(const evaluation *e) {
  const int64_t *q_dims = om_tensor_at(e->problem, 0)->dims;
  const int64_t *k_dims = om_tensor_at(e->problem, 1)->dims;
  int64_t queries = q_dims[2], keys = k_dims[2], depth = q_dims[3], sharing = q_dims[1] / k_dims[1];
  output y = output_named(e, "y");
  bool causal = om_integer(e->problem, "causal");
  int64_t *finite_from = zeroed(k_dims[0] * k_dims[1], sizeof *finite_from); /* in each key head */
  for (int64_t key = 0; causal && key < k_dims[0] * k_dims[1] * keys; key++)
    if (!all_finite(input_named(e, "k") + key * depth, depth) ||
        !all_finite(input_named(e, "v") + key * depth, depth))
      finite_from[key / keys] = key % keys + 1;
#pragma omp parallel
  {
    query q = {.depth = depth,
               .weights = zeroed(keys, sizeof(bounded)),
               .sums = zeroed(depth, sizeof(sum))};
#pragma omp for
    for (int64_t row = 0; row < q_dims[0] * q_dims[1] * queries; row++) {
      int64_t head_start = row / queries / sharing * keys * depth;
      q.q = input_named(e, "q") + row * depth;
      q.k = input_named(e, "k") + head_start;
      q.v = input_named(e, "v") + head_start;
      q.seen = causal && row % queries < keys ? row % queries + 1 : keys;
      attend(e, &q, &y, row * depth);
      /* A kernel may skip masked keys and values, or multiply their NaN by 0. */
      for (int64_t d = 0; q.seen < finite_from[row / queries / sharing] && d < depth; d++)
        y.errors[row * depth + d] = INFINITY;
    }
    free(q.weights);
    free(q.sums);
  }
  free(finite_from);
}
