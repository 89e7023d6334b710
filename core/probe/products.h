/* The probes of a sum of products, made from the roles of its tensors. */
#pragma once

#include "core/probe/probe.h"

/* Small integers and short fractions, whose sums are exact in any order. */
void om_add_exact_probes(GArray *probes, const om_case *c, bool large);

/* Values of one sign, NaN and infinities. */
void om_add_hard_probes(GArray *probes, const om_case *c, bool large);
