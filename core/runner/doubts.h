/* What a defined op's author should know before trusting a pass. */
#pragma once

#include "core/case/tile.h"

/* A sentence for each input that no output depends on, and for each output that is always 0, that
 * zeros would pass for, or that is partly unspecified. The caller frees them. `fixed` has a view
 * for each fixed input, and may be NULL if there is none. */
GStrv om_doubts(const om_case *c, const om_view *fixed);
