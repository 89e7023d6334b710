/* The cases that cuDNN's legacy calls and graph operations stand for. */
#pragma once

#include "core/import/cudnn_call.h"

/* `what` is a function's name, or an operation's type; `arguments` holds its fields. */
void om_cudnn_import(om_imported *imported, const char *what, const om_logged *arguments);

/* The members of `graph` are its operations. */
void om_cudnn_import_graph(om_imported *imported, const om_logged *graph);
