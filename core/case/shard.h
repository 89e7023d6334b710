/* Dealing cases out among several runs. */
#pragma once

#include "core/case/suite.h"

/* Leaves, in their order, the om_entry pointers of shard `index` of `count`, counted from 1. Shards
 * differ by at most one case and have about the same work, and depend on nothing but the cases. */
void om_keep_shard(GPtrArray *entries, int64_t index, int64_t count);

/* Roughly what checking the case costs: in flops, with each byte and the case itself worth some. */
double om_case_weight(const om_case *c);
