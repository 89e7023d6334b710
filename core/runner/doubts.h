/* What a defined op's author should know before trusting a pass. */
#pragma once

#include "core/case/case.h"

/* A sentence for each input that no output depends on, and for each output that is always 0, that
 * zeros would pass for, or that is partly unspecified. The caller frees them. */
GStrv om_doubts(const om_case *c);
