/* Writing the files that commands make whole: reports and tables. */
#pragma once

#include "core/base/error.h"

/* Fails if the file holds something that does not start so, and is therefore no earlier `kind`. */
bool om_may_replace(const char *path, const char *start, const char *kind, GError **error);

/* It writes through a link, and to a pipe or a device. */
bool om_write_file(const char *path, const char *text, GError **error);

/* Whether two paths lead to one file, which need not exist yet. */
bool om_same_file(const char *a, const char *b);
