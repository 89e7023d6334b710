/* The table of formats in opmatch/elements.h, by name. */
#pragma once

#include <opmatch/elements.h>

#include "core/base/error.h"

#define OM_FOR_EACH_TYPE(dtype) for (int32_t dtype = 1; om_format_of(dtype)->name; (dtype)++)

/* By its own name or another library's, in any letter case; 0 if there is none. */
int32_t om_type_named(const char *name);
