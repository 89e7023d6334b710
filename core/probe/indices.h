/* Inputs of indices: drawing valid ones, and refusing recorded ones that are not. */
#pragma once

#include "core/ops/op.h"

/* With `choices` other than 0, only that many values, the highest, unless they must be distinct. */
void om_draw_indices(om_index_rule rule, int choices, uint64_t seed, const om_view *view);

/* `dense` is in logical order. */
bool om_check_indices(om_index_rule rule, const om_tensor *tensor, const void *dense,
                      GError **error);
