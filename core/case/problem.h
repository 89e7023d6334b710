/* Packing a case into the block that backends read. */
#pragma once

#include "core/ops/op.h"

/* `tensors` are the case's own, or those of a tile of it. The caller frees the result. */
om_problem *om_problem_new(const om_case *c, const om_tensor *tensors);
