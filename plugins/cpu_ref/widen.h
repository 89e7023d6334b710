/* Running an f32 algorithm on a problem in half types, through copies in the workspace. */
#pragma once

#include "plugins/cpu_ref/algorithm.h"

/* Whether it has a half type and none wider than f32, and is too large for the reference to be
 * quick. */
bool is_worth_widening(const om_problem *problem);

/* The same problem in f32, for `free`. NULL if there is no memory. */
om_problem *widened(const om_problem *problem);

/* The bytes that the copies take, before the algorithm's own workspace. */
uint64_t widening_workspace(const om_problem *problem);

om_status run_widened(const om_call *call, const om_problem *wide, const algorithm *a,
                      const offer *o, om_message *why);
