/* The part of the implicit convolution that Winograd's borrows. */
#pragma once

#include "plugins/cpu_ref/f32/contraction.h"

/* The sums of conv.wgrad's dbias, which the problem must have. `data` is the call's, or NULL. */
contraction bias_gradient(const om_problem *problem, void *const *data);
