/* Writing a working plugin to start from. */
#pragma once

#include "core/base/error.h"

/* Writes NAME.c or NAME.cu, a Makefile and a copy of the headers, where NAME is the folder's, and
 * replaces nothing. Returns NAME, which the caller frees. */
char *om_scaffold(const char *folder, bool cuda, GError **error);
