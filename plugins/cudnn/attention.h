/* What the graphs of attention's two passes share.
 *
 * cuDNN's SDPA operation takes only plain attention. The rest is spelt out step by step, and cuDNN
 * fuses the steps only if they have the order and the types that its own frontend gives them. */
#pragma once

#include "plugins/cudnn/graph.h"

enum { ITEMS, HEADS, ROWS, ELEMENTS };

typedef struct {
  plan *plan;
  int64_t items, heads, key_heads, queries, keys; /* the last two are the most that an item has */
  int64_t depth, width, window;
  const int64_t *query_counts, *key_counts; /* of each item */
  bool ragged, paged, causal, aligns_end;
  bool padded; /* the graph is told the counts */
  double softcap;

  descriptor scale, cap;
  descriptor query_lengths, key_lengths; /* NULL unless it is padded */
  descriptor before_tanh;                /* set by `add_scores` */
} attention;

/* Reads the problem, and refuses what cuDNN has in neither pass. */
attention read_attention(plan *p);

/* One of the problem's tensors, as items, heads, rows and elements, or else with the last two
 * swapped. Keys and values are loaded from their pages, if they have any. */
descriptor query_tensor(const attention *a, const char *name);
descriptor key_tensor(const attention *a, const char *name, bool transposed);

/* Dense, with each of the items and of q's heads. */
om_tensor shape_by_heads(const attention *a, int64_t rows, int64_t columns);

/* An f32 intermediate with this many columns for each query. */
descriptor for_each_query(const attention *a, int64_t columns);

/* q times the transposed k, scaled, capped and masked, and hidden past the lengths. */
descriptor add_scores(attention *a, descriptor q, descriptor k);

/* Hides the scores that a causal mask or a window does. */
descriptor add_band(const attention *a, descriptor scores);

void build_attention_backward(plan *p);
void zero_unused_gradients(plan *p, const om_call *call);
