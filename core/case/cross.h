/* Crossing a case with each kind of awkward case that real kernels have failed on. */
#pragma once

#include "core/case/case.h"

/* Lines of a suite, each named for its kind. The caller frees them. */
GStrv om_cross(const om_case *c);
