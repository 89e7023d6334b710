/* Splitting a loop over all cores. */
#pragma once

#include <stdint.h>

/* Compiles a loop twice, and chooses by the processor that it runs on. */
#define OM_VECTORIZED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))

typedef void om_range_function(int64_t first, int64_t end, void *data);

/* Covers 0 to `count` with calls of `function`, at least `grain` long, and waits for them. */
void om_parallel(int64_t count, int64_t grain, om_range_function *function, void *data);
