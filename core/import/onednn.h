/* Reading oneDNN's verbose log, which has a line for each execution. A run that crashed or failed
 * leaves only the lines that lead up to one. */
#pragma once

#include "core/import/imported.h"

typedef struct om_onednn_log om_onednn_log;

om_onednn_log *om_onednn_begin(om_imported *imported);

/* Returns whether oneDNN wrote the line. */
bool om_onednn_read(om_onednn_log *log, const char *line);

/* Adds what was created and never run, and frees the log. */
void om_onednn_end(om_onednn_log *log);
