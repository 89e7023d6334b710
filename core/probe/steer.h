/* Choosing the signs of one factor so that long sums stay small enough for a narrow type, where a
 * single missing term still shows. */
#pragma once

#include "core/ops/op.h"

/* Whether it is cheap, and needed: among many sums, some are small by chance. */
bool om_steering_pays(const om_case *c);

/* Flips signs in the left factor, which must not overlap itself. */
void om_steer(const om_case *c, const om_view *inputs);
