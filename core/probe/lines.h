/* The probes of an op's reductions. Each aims at the lines of one input. */
#pragma once

#include "core/probe/planning.h"

void om_add_line_probes(const om_planning *plan);

/* A bit for each input that those take over its type's range. */
unsigned om_levelled_inputs(const om_case *c);
