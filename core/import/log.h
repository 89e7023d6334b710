/* Cutting a log into lines, out of whatever frames them, and handing each to its library's reader.
 */
#pragma once

#include "core/import/imported.h"

typedef struct om_log om_log;

om_log *om_log_begin(om_imported *imported);

/* Takes the next bytes, which a zero follows. Returns false once no more are of use. */
bool om_log_add(om_log *log, const char *bytes, size_t size);

/* Frees it, and returns whether any line was of a known kind. */
bool om_log_end(om_log *log);
