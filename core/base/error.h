/* The one kind of GError that the core raises: a sentence for the user. */
#pragma once

#include <glib.h>
#include <stdbool.h>

void om_set_error(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Adds to the end of an error that is already set. */
void om_extend_error(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Sets the error, and is false. A macro, so that analysers can see as much. */
#define om_fail(error, ...) (om_set_error((error), __VA_ARGS__), false)

/* Puts the place in front of an error that is already set, and is false. */
#define om_fail_at(error, ...) (g_prefix_error((error), __VA_ARGS__), false)
