/* The probes of a sum of products, made from the roles of its tensors. */
#pragma once

#include "core/probe/planning.h"

/* Small integers and short fractions, whose sums are exact in any order. */
void om_add_exact_probes(const om_planning *plan);

/* Values of one sign, and values that fill the types' range. */
void om_add_real_product_probes(const om_planning *plan);

/* They have zeros instead in a large case whose outputs could otherwise not be folded. */
bool om_exact_probes_have_addends(const om_planning *plan);
