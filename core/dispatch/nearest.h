/* Which of a table's cases are most like one that it lacks. */
#pragma once

#include "core/dispatch/table.h"

/* The om_table_entry of the same op that have a winner, the nearest first. The caller frees it. */
GPtrArray *om_nearest_entries(om_dispatch_table *table, const om_case *c);
