/* The cases that are one step simpler than a case. */
#pragma once

#include "core/case/case.h"

/* Their canonical texts, the smallest first. The caller frees them. */
GStrv om_simpler_cases(const om_case *c);
