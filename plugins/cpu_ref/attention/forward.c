/* Attention on OpenBLAS. A thread takes a block of queries through the keys, a block at a time, and
 * rescales what it has summed whenever a row's largest score grows. */
#include <math.h>
#include <omp.h>

#include "plugins/cpu_ref/attention/heads.h"

typedef struct {
  layer l;
  operand q, k, v, y, lse;
} job;

static int64_t floats_for_a_thread(const layer *l) {
  return (QUERY_BLOCK + KEY_BLOCK) * (l->depth + l->width) + (int64_t)QUERY_BLOCK * KEY_BLOCK;
}

static bool suits(const om_problem *problem, offer *o) {
  om_call call = {.problem = problem};
  layer l = layer_of(&call);
  o->name = "blocked_sgemm";
  o->workspace = o->threads * floats_for_a_thread(&l) * sizeof(float);
  return !om_is_op(problem, "attention.bwd") && fits_floats(problem) &&
         larger(l.depth, l.width) <= INT32_MAX;
}

typedef struct {
  float peak, total;
} denominator;

/* Turns scores into weights, and brings what came before to their scale. */
VECTORIZED static void weigh(denominator *d, float *scores, int64_t count, float *sums,
                             int64_t width) {
  float peak = fmaxf(d->peak, vectors->largest(scores, 1, count)),
        shift = peak == -INFINITY ? 0 : peak;
  float fading = expf(d->peak - shift);
  *d = (denominator){peak, d->total * fading + vectors->exponentials(scores, scores, shift, count)};
  for (int64_t i = 0; fading != 1 && i < width; i++)
    sums[i] *= fading;
}

static void attend(const job *j, const head *h, range rows, float *memory) {
  const layer *l = &j->l;
  int64_t count = rows.end - rows.first;
  float *keys = memory + QUERY_BLOCK * (l->depth + l->width), *values = keys + KEY_BLOCK * l->depth;
  matrix q = load_queries(h, &j->q, rows, memory, l->depth);
  matrix y = {memory + QUERY_BLOCK * l->depth, count, l->width, l->width, 1};
  memset(y.data, 0, count * l->width * sizeof *y.data);
  denominator below[QUERY_BLOCK];
  for (int64_t i = 0; i < count; i++) {
    below[i] = (denominator){-INFINITY, 1}; /* the total fades away with the first key */
    if (l->sinks.data)
      load_queries(h, &l->sinks, (range){rows.first + i, rows.first + i + 1}, &below[i].peak, 1);
  }
  range seen = keys_seen(h, rows);
  for (range some = {seen.first}; some.first < seen.end; some.first = some.end) {
    some.end = smaller(some.first + KEY_BLOCK, seen.end);
    matrix k = load_keys(h, &j->k, some, keys, l->depth);
    matrix scores = {values + KEY_BLOCK * l->width, count, k.rows, k.rows, 1};
    multiply_matrices((scaling){1}, q, transposed(k), scores, 1);
    for (int64_t i = 0; i < count; i++) {
      score_row(h, rows.first + i, some, scores.data + i * k.rows, NULL);
      weigh(&below[i], scores.data + i * k.rows, k.rows, y.data + i * l->width, l->width);
    }
    multiply_matrices((scaling){1, 1}, scores, load_keys(h, &j->v, some, values, l->width), y, 1);
  }
  for (int64_t i = 0; i < count; i++) {
    float *sums = y.data + i * l->width, lse = below[i].peak + logf(below[i].total);
    for (int64_t d = 0; d < l->width; d++)
      sums[d] = below[i].total == 0 ? 0 : sums[d] / below[i].total;
    store_query(h, &j->y, rows.first + i, sums, l->width);
    if (j->lse.data)
      store_query(h, &j->lse, rows.first + i, &lse, 1);
  }
}

static om_status run(const om_call *call, const offer *o, om_message *why) {
  (void)why;
  layer l = layer_of(call);
  job j = {l,
           of_queries(&l, "q"),
           of_keys(&l, "k"),
           of_keys(&l, "v"),
           of_queries(&l, "y"),
           of_queries(&l, "lse")};
#pragma omp parallel num_threads(o->threads)
  for (item it = first_item(&l); it.index < l.items; it = next_item(&l, it)) {
    int64_t rows = it.queries * l.sharing, blocks = (rows + QUERY_BLOCK - 1) / QUERY_BLOCK;
#pragma omp for schedule(dynamic) nowait
    for (int64_t task = 0; task < l.key_heads * blocks; task++) {
      int64_t first = task % blocks * QUERY_BLOCK;
      attend(&j, &(head){&l, it, task / blocks}, (range){first, smaller(first + QUERY_BLOCK, rows)},
             (float *)call->workspace + omp_get_thread_num() * floats_for_a_thread(&l));
    }
  }
  return OM_OK;
}

const algorithm attention_forward = {"attention.", 1, suits, run, .any_type = true};
