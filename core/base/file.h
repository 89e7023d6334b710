/* Writing the files that commands make whole, without harm to the user's own. */
#pragma once

#include "core/base/error.h"

/* Marks a file as one that this process reads, so that none of its outputs replaces it. A path that
 * leads nowhere is ignored. */
void om_protect_input(const char *path);

/* Fails if the file is one of those. */
bool om_spares_inputs(const char *path, GError **error);

/* Fails if the file holds something that does not start so, and is therefore no earlier `kind`. */
bool om_may_replace(const char *path, const char *start, const char *kind, GError **error);

/* A file is replaced all at once, and keeps its old content if that fails. It writes through a
 * link, and to a pipe or a device. */
bool om_write_bytes(const char *path, const void *bytes, size_t size, GError **error);
bool om_write_file(const char *path, const char *text, GError **error);

/* Whether two paths lead to one file, which need not exist yet. */
bool om_same_file(const char *a, const char *b);
