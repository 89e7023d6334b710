/* The places along a line, in the order of how often kernels go wrong there. */
#pragma once

#include "core/case/axes.h"

/* The suspect places are the line's ends and middle, and each side of the first and the last edge
 * of a block, where blocks are a power of two long, or are the line's inner axes. */
int64_t om_count_suspects(const om_case *c, om_axis_set along);

/* The first `count` places, which the caller frees: the suspects from the last to the first, then
 * the last 32, each side of other blocks' edges, and the rest at random. */
int64_t *om_order_places(const om_case *c, om_axis_set along, int64_t count, uint64_t seed);
