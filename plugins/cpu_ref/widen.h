/* Running an f32 algorithm on a problem in narrower types, or with strides that it cannot take,
 * through copies in the workspace. */
#pragma once

#include "plugins/cpu_ref/algorithm.h"

/* The same problem in f32, for `free`. NULL if there is no memory. Unless it is to be `dense`, a
 * tensor keeps its strides if those leave no gaps, or if it needs no copy. */
om_problem *widened(const om_problem *problem, bool dense);

/* False if a factor has blocks along too many axes. */
bool can_widen(const om_problem *problem, const om_problem *wide);

/* The bytes that the copies take, before the algorithm's own workspace. */
uint64_t widening_workspace(const om_problem *problem, const om_problem *wide);

/* The call on those copies, with the `inputs`, a bit each, filled in. It points to `data`. */
om_call widened_call(const om_call *call, const om_problem *wide, int threads, uint32_t inputs,
                     void *data[static MOST_TENSORS]);

om_status run_widened(const om_call *call, const om_problem *wide, const algorithm *a,
                      const offer *o, om_message *why);
