/* The parts of the implicit convolution that Winograd's borrows. */
#pragma once

#include "plugins/cpu_ref/f32/contraction.h"

static inline bool has_constant_filters(const om_problem *problem) {
  int w = om_tensor_index(problem, "w");
  return w >= 0 && problem->constant >> w & 1;
}

/* The sums of conv.wgrad's dbias, which the problem must have. `data` is the call's, or NULL. */
contraction bias_gradient(const om_problem *problem, void *const *data);
