/* Reading a command line of benchdnn, oneDNN's test program, or one that it prints to repeat a
 * case. Each problem becomes the line that oneDNN would log for it. */
#pragma once

#include "core/import/imported.h"

/* Returns whether the line is one. */
bool om_benchdnn_read(om_imported *imported, const char *line);
