/* Values on their way into a type of eight or four bits. Its steps are so coarse that the rounding
 * is part of what an op computes, and no error to be allowed for. */
#pragma once

#include "core/reference/estimate.h"

/* The value, or an unspecified one if the type may have nothing like it. Kernels then saturate,
 * wrap around or give NaN. */
estimate om_within_range(int32_t dtype, estimate a);

/* The value once it has been rounded. That is exact, unless it is within its error of a tie. */
estimate om_rounded_to(int32_t dtype, estimate a);
