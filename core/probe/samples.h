/* The tiles that are judged when the reference cannot afford all of a probe. */
#pragma once

#include "core/probe/probe.h"

enum { OM_SAMPLES = 18 };

/* Gives the last tile, the first, and some between, which together are spread over each of the
 * sampled axes. Along the others they have all of the case. Returns their number, which is 0 if
 * everything is to be judged. */
int om_samples(const om_case *c, const om_probe *probe, uint64_t seed,
               om_tile samples[static OM_SAMPLES]);
