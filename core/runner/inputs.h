/* From a probe to a case's inputs: drawn, run through a forward pass, and repeated. */
#pragma once

#include "core/runner/oracle.h"

/* Writes each of the case's inputs into its view. The oracle must then begin anew. */
void om_make_inputs(om_oracle *oracle, const om_case *c, const om_probe *probe, int turn,
                    uint64_t seed, const om_view *inputs);
