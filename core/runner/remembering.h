/* Catching a backend that is fast only because it remembers its last answer. */
#pragma once

#include "core/runner/trial.h"

/* The candidate has been timed at `timed_ns` a call, and examined after nudges. It becomes wrong if
 * it is always much slower on inputs that it has not seen. */
void om_trial_test_memory(om_trial *trial, om_candidate *candidate, double timed_ns);
