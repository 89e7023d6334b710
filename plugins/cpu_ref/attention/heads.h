/* Where an item's queries and keys lie in each op of attention, and which keys a query sees. */
#pragma once

#include "plugins/cpu_ref/f32/matrix.h"
#include "plugins/cpu_ref/vectors/vectors.h"

enum { QUERY_BLOCK = 128, KEY_BLOCK = 256 };

/* A tensor's strides by what they step over. `data` is NULL if the problem lacks it. */
typedef struct {
  int32_t dtype;
  void *data;
  int64_t item, head, page, row, column;
} operand;

typedef struct {
  const om_call *call;
  bool ragged, causal, at_end;
  int64_t items, key_heads, sharing, depth, width, window, page_size;
  int64_t room; /* for each item's queries, if they are not ragged */
  const int64_t *query_lengths, *key_lengths;
  float scale, softcap;
  operand mask, sinks, pages;
} layer;

/* `call` may have no data. */
layer layer_of(const om_call *call);
operand of_queries(const layer *l, const char *name);
operand of_keys(const layer *l, const char *name);

typedef struct {
  int64_t index, queries, keys;
  int64_t first_query, first_page; /* in a ragged batch */
} item;

item first_item(const layer *l);
item next_item(const layer *l, item last);

/* The queries of the heads that share a key head make one matrix, with the heads side by side. */
typedef struct {
  const layer *l;
  item it;
  int64_t key_head;
} head;

void store_query(const head *h, const operand *tensor, int64_t row, const float *from,
                 int64_t count);
void store_key(const head *h, const operand *tensor, int64_t key, const float *from, int64_t count);

typedef struct {
  int64_t first, end;
} range;

/* These load as many columns as `to` has. */
matrix load_queries(const head *h, const operand *tensor, range rows, float *to, int64_t columns);
matrix load_keys(const head *h, const operand *tensor, range keys, float *to, int64_t columns);

/* From the first that any of these rows sees to the last. */
range keys_seen(const head *h, range rows);

/* Turns one row's products with some keys into their scores, which are -Inf for hidden keys.
 * `slopes`, if not NULL, gets each score's derivative. */
void score_row(const head *h, int64_t row, range keys, float *products, float *slopes);
