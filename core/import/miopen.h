/* Reading a command line of MIOpenDriver, which MIOpen also logs for each of its calls. */
#pragma once

#include "core/import/imported.h"

/* Returns whether the line is one. */
bool om_miopen_read(om_imported *imported, const char *line);
