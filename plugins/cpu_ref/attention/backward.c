/* Attention's gradients on OpenBLAS. A thread takes a key head, and keeps its dk and dv as floats
 * while it goes through the blocks of queries. */
#include <math.h>
#include <omp.h>

#include "plugins/cpu_ref/attention/heads.h"

typedef struct {
  layer l;
  int64_t room; /* for each item's keys */
  operand q, k, v, y, lse, dy, dq, dk, dv;
} job;

static int64_t floats_for_a_thread(const layer *l) {
  int64_t keys = om_tensor_named(l->call->problem, "k")->dims[2];
  return 2 * ((QUERY_BLOCK + keys) * (l->depth + l->width) + (int64_t)QUERY_BLOCK * KEY_BLOCK);
}

static bool suits(const om_problem *problem, offer *o) {
  om_call call = {.problem = problem};
  layer l = layer_of(&call);
  o->name = "blocked_sgemm";
  o->workspace = o->threads * floats_for_a_thread(&l) * sizeof(float);
  return fits_floats(problem) && larger(l.depth, l.width) <= INT32_MAX;
}

static float *take(float **memory, int64_t count) {
  return (*memory += count) - count;
}

static matrix zeros(float **memory, int64_t rows, int64_t columns) {
  return (matrix){memset(take(memory, rows * columns), 0, rows * columns * sizeof(float)), rows,
                  columns, columns, 1};
}

typedef struct {
  matrix k, v, dk, dv;
} key_side;

/* Turns a row's products into its weights, and its dP into the gradients of those products. */
VECTORIZED static void differentiate(const head *h, int64_t row, range keys, float lse, float mean,
                                     float *products, float *dp) {
  float slopes[KEY_BLOCK];
  score_row(h, row, keys, products, slopes);
  vectors->exponentials(products, products, lse == -INFINITY ? 0 : lse, keys.end - keys.first);
  for (int64_t i = 0; i < keys.end - keys.first; i++)
    dp[i] = products[i] * (dp[i] - mean) * slopes[i];
}

static void add_block(const job *j, const head *h, const key_side *all, range rows, float *memory) {
  const layer *l = &j->l;
  int64_t count = rows.end - rows.first;
  matrix q = load_queries(h, &j->q, rows, take(&memory, count * l->depth), l->depth);
  matrix y = load_queries(h, &j->y, rows, take(&memory, count * l->width), l->width);
  matrix dy = load_queries(h, &j->dy, rows, take(&memory, count * l->width), l->width);
  matrix dq = zeros(&memory, count, l->depth);
  float lse[QUERY_BLOCK], means[QUERY_BLOCK];
  load_queries(h, &j->lse, rows, lse, 1);
  for (int64_t i = 0; i < count; i++)
    means[i] = vectors->dot(y.data + i * l->width, dy.data + i * l->width, l->width);
  range seen = keys_seen(h, rows);
  for (range some = {seen.first}; some.first < seen.end; some.first = some.end) {
    some.end = smaller(some.first + KEY_BLOCK, seen.end);
    matrix k = rows_of(all->k, some.first, some.end), p = {memory, count, k.rows, k.rows, 1},
           ds = p;
    ds.data += count * k.rows;
    multiply_matrices((scaling){1}, q, transposed(k), p, 1);
    multiply_matrices((scaling){1}, dy, transposed(rows_of(all->v, some.first, some.end)), ds, 1);
    for (int64_t i = 0; i < count; i++)
      differentiate(h, rows.first + i, some, lse[i], means[i], p.data + i * k.rows,
                    ds.data + i * k.rows);
    multiply_matrices((scaling){1, 1}, ds, k, dq, 1);
    multiply_matrices((scaling){1, 1}, transposed(ds), q, rows_of(all->dk, some.first, some.end),
                      1);
    multiply_matrices((scaling){1, 1}, transposed(p), dy, rows_of(all->dv, some.first, some.end),
                      1);
  }
  for (int64_t i = 0; i < count; i++)
    store_query(h, &j->dq, rows.first + i, dq.data + i * l->depth, l->depth);
}

static void take_head(const job *j, const head *h, float *memory) {
  const layer *l = &j->l;
  range keys = {0, h->it.keys};
  key_side all;
  all.k = load_keys(h, &j->k, keys, take(&memory, j->room * l->depth), l->depth);
  all.v = load_keys(h, &j->v, keys, take(&memory, j->room * l->width), l->width);
  all.dk = zeros(&memory, j->room, l->depth);
  all.dv = zeros(&memory, j->room, l->width);
  for (int64_t first = 0, rows = h->it.queries * l->sharing; first < rows; first += QUERY_BLOCK)
    add_block(j, h, &all, (range){first, smaller(first + QUERY_BLOCK, rows)}, memory);
  for (int64_t key = 0; key < j->room; key++) {
    store_key(h, &j->dk, key, all.dk.data + key * l->depth, l->depth);
    store_key(h, &j->dv, key, all.dv.data + key * l->width, l->width);
  }
}

static om_status run(const om_call *call, const offer *o, om_message *why) {
  (void)why;
  layer l = layer_of(call);
  job j = {l,
           om_tensor_named(call->problem, "k")->dims[2],
           .q = of_queries(&l, "q"),
           .k = of_keys(&l, "k"),
           .v = of_keys(&l, "v"),
           .y = of_queries(&l, "y"),
           .lse = of_queries(&l, "lse"),
           .dy = of_queries(&l, "dy"),
           .dq = of_queries(&l, "dq"),
           .dk = of_keys(&l, "dk"),
           .dv = of_keys(&l, "dv")};
#pragma omp parallel for num_threads(o->threads) schedule(dynamic)
  for (int64_t task = 0; task < l.items * l.key_heads; task++) {
    item it = {task / l.key_heads, l.room, l.key_lengths[task / l.key_heads]};
    take_head(&j, &(head){&l, it, task % l.key_heads},
              (float *)call->workspace + omp_get_thread_num() * floats_for_a_thread(&l));
  }
  return OM_OK;
}

const algorithm attention_backward = {"attention.bwd", 1, suits, run, .any_type = true};
