/* Probes that take inputs over their type's range, one element independently of the next. */
#pragma once

#include "core/probe/planning.h"

/* For the inputs that om_add_line_probes leaves alone. */
void om_add_value_probes(const om_planning *plan);
