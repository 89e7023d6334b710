/* Random cases from nothing but an op's declaration, weighted toward the awkward. */
#pragma once

#include "core/case/case.h"

/* The same op and seed always give the same case. */
om_case *om_invent_case(const om_op *op, const char *example, uint64_t seed);
