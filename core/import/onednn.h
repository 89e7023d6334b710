/* Reading oneDNN's verbose log, which has a line for each execution. */
#pragma once

#include "core/import/harvest.h"

/* Returns whether oneDNN wrote the line. */
bool om_onednn_read(om_harvest *harvest, const char *line);
