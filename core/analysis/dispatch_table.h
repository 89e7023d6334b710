/* Writing the table that dispatch.h reads. docs/choosing.md describes the format. */
#pragma once

#include "core/analysis/pick.h"

#define OM_TABLE_START "{\"type\":\"dispatch table\""

/* The caller frees it. */
char *om_dispatch_table_spell(const om_picks *host, const om_picks *device);
