/* Probes that put NaN and infinities in each input, where one cannot hide another. */
#pragma once

#include "core/probe/planning.h"

void om_add_special_probes(const om_planning *plan);
