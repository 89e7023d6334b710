#include "tests/plugins/attention_faults.h"

#include <stdlib.h>

#include "tests/plugins/operands.h"

enum { TILE = 64, WIDEST = 128 };

typedef struct {
  const turn *t;
  fault_function *bug;
  const om_problem *p;
  bool ragged, causal, at_end;
  int64_t window, depth, width, sharing;
  float scale, cap;
  operand q, k, v, mask, pages;
  /* Of the item at hand. */
  int64_t item, queries, length, room, first_token, first_page;
} kernel;

static float rounded(const kernel *n, float value) {
  return (float)om_round(n->v.tensor->dtype, value);
}

/* Among the rows of q. */
static int64_t row_of(const kernel *n, int64_t head, int64_t query) {
  const int64_t *dims = n->q.tensor->dims;
  return n->ragged ? (n->first_token + query) * dims[1] + head
                   : (n->item * dims[1] + head) * dims[2] + query;
}

/* A key or a value, which is all zeros past what may be loaded. */
static void load_key(const kernel *n, operand from, int64_t head, int64_t key, float *row) {
  const int64_t *dims = from.tensor->dims, *strides = from.tensor->strides;
  bool loads = key < (n->bug == multiplies_unused_slots ? n->room : n->length);
  int64_t start = n->item * strides[0] + head * strides[1] + key * strides[2];
  if (n->ragged && loads) {
    start = (int64_t)get(n->pages, n->first_page + key / dims[1]) * strides[0];
    if (n->bug == wraps_page_offsets)
      start %= (1LL << 31) / om_format_of(from.tensor->dtype)->size;
    start += key % dims[1] * strides[1] + head * strides[2];
  }
  for (int64_t d = 0; d < dims[3]; d++)
    row[d] = loads ? (float)om_load(from.tensor->dtype, from.data, start + d * strides[3]) : 0;
}

/* One key head's keys and values, padded to whole tiles. */
typedef struct {
  int64_t count;
  float (*k)[WIDEST], (*v)[WIDEST], *scores, *slopes;
} tiles;

static float dot(const float *a, const float *b, int64_t count) {
  float total = 0;
#pragma omp simd reduction(+ : total)
  for (int64_t d = 0; d < count; d++)
    total += a[d] * b[d];
  return total;
}

static void load_row(operand from, int64_t row, int64_t count, float *to) {
  for (int64_t d = 0; d < count; d++)
    to[d] = (float)get(from, row * count + d);
}

static float bias_of(const kernel *n, int64_t head, int64_t query, int64_t key) {
  int64_t own = query + (n->at_end != (n->bug == masks_wrong_corner) ? n->length - n->queries : 0);
  if (key >= n->length && n->bug == pads_scores_with_0)
    return 0;
  if (key >= n->length - (n->bug == drops_last_key) || (n->causal && key > own) ||
      (n->window && key <= own - n->window - (n->bug == widens_window)))
    return -INFINITY;
  int64_t index = 0, at[] = {n->item, head, query, key};
  for (int axis = 0; n->mask.data && axis < 4; axis++)
    index = index * n->mask.tensor->dims[axis] + at[axis] % n->mask.tensor->dims[axis];
  return n->mask.data ? (float)get(n->mask, index) : 0;
}

static void score(const kernel *n, const tiles *all, int64_t head, int64_t query, const float *q) {
  for (int64_t j = 0; j < all->count; j++) {
    float s = n->scale * dot(q, all->k[j], n->depth), bias = bias_of(n, head, query, j);
    bool early = n->bug == caps_after_masking;
    float flat = n->cap ? tanhf((early ? s + bias : s) / n->cap) : 0;
    all->slopes[j] = n->bug == forgets_slope_of_cap ? 1 : 1 - flat * flat;
    s = n->cap ? n->cap * flat : s;
    all->scores[j] = early ? s : bias == -INFINITY ? bias : s + bias;
  }
}

static void forward(const kernel *n, const tiles *all, int64_t head, int64_t query) {
  int64_t row = row_of(n, head, query);
  operand sinks = optional(n->t, "sinks"), lse = optional(n->t, "lse");
  float q[WIDEST] = {0}, y[WIDEST] = {0}, sink = sinks.data ? (float)get(sinks, head) : -INFINITY;
  load_row(n->q, row, n->depth, q);
  score(n, all, head, query, q);
  float peak = sink;
  for (int64_t j = 0; j < all->count; j++)
    peak = fmaxf(peak, all->scores[j]);
  peak = peak == -INFINITY ? 0 : peak;
  float total = n->bug == leaves_sink_out ? 0 : expf(sink - peak);
  for (int64_t j = 0; j < all->count; j++) {
    float weight = expf(all->scores[j] - peak), stored = rounded(n, weight);
    total += weight;
    for (int64_t d = 0; d < n->width; d++)
      y[d] += stored * all->v[j][d];
  }
  for (int64_t d = 0; d < n->width; d++)
    set(named(n->t, "y"), row * n->width + d,
        total == 0 && n->bug != divides_empty_rows ? 0 : y[d] / total);
  if (lse.data)
    set(lse, row, (peak + logf(total)) * (n->bug == gives_lse_in_base_2 ? M_LOG2E : 1));
}

static void backward(const kernel *n, const tiles *all, int64_t head, int64_t query,
                     const tiles *gradients) {
  int64_t row = row_of(n, head, query);
  float q[WIDEST] = {0}, y[WIDEST] = {0}, dy[WIDEST] = {0}, dq[WIDEST] = {0};
  load_row(n->q, row, n->depth, q);
  load_row(named(n->t, "y"), row, n->width, y);
  load_row(named(n->t, "dy"), row, n->width, dy);
  score(n, all, head, query, q);
  float lse = (float)get(named(n->t, "lse"), row), mean = dot(dy, y, n->width);
  lse = lse == -INFINITY && n->bug != divides_empty_rows ? 0 : lse;
  for (int64_t j = 0; j < all->count; j++) {
    float p = expf(all->scores[j] - lse), stored = rounded(n, p);
    float ds = rounded(n, p * (dot(dy, all->v[j], n->width) - mean) * all->slopes[j]) * n->scale;
    for (int64_t d = 0; d < n->depth; d++) {
      dq[d] += ds * all->k[j][d];
      gradients->k[j][d] += ds * q[d];
    }
    for (int64_t d = 0; d < n->width; d++)
      gradients->v[j][d] += stored * dy[d];
  }
  for (int64_t d = 0; d < n->depth; d++)
    set(named(n->t, "dq"), row * n->depth + d, dq[d]);
}

static tiles tiles_new(int64_t count) {
  float *memory = calloc(count + 1, (2 * WIDEST + 2) * sizeof(float));
  float *rest = memory + 2 * count * WIDEST;
  return (tiles){count, (void *)memory, (void *)(memory + count * WIDEST), rest, rest + count};
}

/* Each head's part is rounded before it joins the others. */
static void add_gradients(const kernel *n, const tiles *to, const tiles *part) {
  for (int64_t j = 0; j < n->length; j++)
    for (int64_t d = 0; d < WIDEST; d++) {
      to->k[j][d] = (n->bug == keeps_one_head ? 0 : to->k[j][d]) + rounded(n, part->k[j][d]);
      to->v[j][d] += rounded(n, part->v[j][d]);
    }
}

static void take_key_head(const kernel *n, int64_t key_head) {
  bool is_backward = om_is_op(n->p, "attention.bwd");
  tiles all = tiles_new((n->length + TILE - 1) / TILE * TILE);
  tiles sums = tiles_new(is_backward ? n->room : 0);
  for (int64_t j = 0; j < all.count; j++) {
    load_key(n, n->k, key_head, j, all.k[j]);
    load_key(n, n->v, key_head, j, all.v[j]);
  }
  for (int64_t head = key_head * n->sharing; head < (key_head + 1) * n->sharing; head++) {
    tiles part = tiles_new(is_backward ? all.count : 0);
    for (int64_t query = 0; query < n->queries; query++)
      is_backward ? backward(n, &all, head, query, &part) : forward(n, &all, head, query);
    if (is_backward)
      add_gradients(n, &sums, &part);
    free(part.k);
  }
  for (int64_t j = 0; j < sums.count; j++) {
    int64_t row = (n->item * n->k.tensor->dims[1] + key_head) * n->room + j;
    for (int64_t d = 0; d < n->depth; d++)
      set(named(n->t, "dk"), row * n->depth + d, sums.k[j][d]);
    for (int64_t d = 0; d < n->width; d++)
      set(named(n->t, "dv"), row * n->width + d, sums.v[j][d]);
  }
  free(all.k);
  free(sums.k);
}

/* A ragged batch must have a cache. */
static om_status attend(const turn *t, fault_function *bug) {
  const om_problem *p = t->call->problem;
  kernel n = {t,
              bug,
              p,
              .ragged = om_is_op(p, "attention.ragged"),
              .causal = om_integer(p, "causal"),
              .at_end = strcmp(om_word(p, "align"), "end") == 0,
              .window = om_integer(p, "window"),
              .scale = (float)om_real(p, "scale"),
              .cap = (float)om_real(p, "softcap"),
              .q = named(t, "q"),
              .k = named(t, "k"),
              .v = named(t, "v"),
              .mask = optional(t, "mask"),
              .pages = optional(t, "pages")};
  const int64_t *q = n.q.tensor->dims, *k = n.k.tensor->dims;
  int64_t key_heads = k[n.ragged ? 2 : 1];
  n.depth = k[3], n.width = n.v.tensor->dims[3], n.sharing = q[1] / key_heads;
  for (; n.item < (n.ragged ? om_integer(p, "batch") : q[0]); n.item++) {
    n.queries = n.ragged ? om_integers(p, "query_lengths")[n.item] : q[2];
    n.length = om_integers(p, "key_lengths")[n.item];
    n.room = n.ragged ? (n.length + k[1] - 1) / k[1] * k[1] : k[2];
    for (int64_t key_head = 0; key_head < key_heads; key_head++)
      take_key_head(&n, key_head);
    n.first_token += n.queries;
    n.first_page += n.room / k[1];
  }
  return OM_OK;
}

#define VARIANT(name)                                                                              \
  om_status name(const turn *t) {                                                                  \
    return attend(t, name);                                                                        \
  }

VARIANT(attends_in_tiles)
VARIANT(pads_scores_with_0)
VARIANT(multiplies_unused_slots)
VARIANT(masks_wrong_corner)
VARIANT(divides_empty_rows)
VARIANT(gives_lse_in_base_2)
VARIANT(caps_after_masking)
VARIANT(wraps_page_offsets)
VARIANT(widens_window)
VARIANT(drops_last_key)
VARIANT(leaves_sink_out)
VARIANT(forgets_slope_of_cap)
VARIANT(keeps_one_head)
