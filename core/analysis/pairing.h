/* Finding each case of one run in another. */
#pragma once

#include "core/results/reader.h"

/* For each om_stored_case of `old`, the same case in `new`; or else one that is left over with the
 * same op and name, such as that layer in another layout; or else NULL. The caller frees it. */
GPtrArray *om_pair_cases(GPtrArray *old, GPtrArray *new);
