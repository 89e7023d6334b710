/* The same case with one of its axes longer or shorter. */
#pragma once

#include "core/case/case.h"

/* Replaces the case. False if no key gives that axis, or the others do not allow such an extent.
 * The axes keep their numbers. */
bool om_case_resize(om_case **c, int axis, int64_t extent);

/* Makes these axes as short as they can be, but no shorter than `extent`. */
void om_case_shorten(om_case **c, om_axis_set axes, int64_t extent);
