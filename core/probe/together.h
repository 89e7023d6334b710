/* A defined op's probes that change several inputs at once, so that what they add up to is small,
 * large or far from 0. */
#pragma once

#include "core/probe/planning.h"

void om_add_joint_probes(const om_planning *plan);
