/* The references of attention.fwd and attention.bwd. */
#pragma once

#include "core/reference/attention.h"

enum { BATCH, HEADS, LENGTH, DEPTH };

/* Key heads and rows of queries are counted over all of the tile's items. `spoilt` has room for
 * each key, and one more. */
key_head key_head_at(const attention *a, int64_t index, int64_t *spoilt);
query query_at(const attention *a, int64_t row);

void evaluate_attention_fwd(const evaluation *e);
void evaluate_attention_bwd(const evaluation *e);
