/* All the probes of one case. They follow from its op's axes and reductions and from its types, and
 * docs/probes.md gives the reasoning. */
#pragma once

#include "core/probe/probe.h"

/* The om_probe to run, in order. With `full`, no inputs repeat, and many more places are tried. */
GArray *om_probes_for(const om_case *c, bool full, uint64_t seed);
