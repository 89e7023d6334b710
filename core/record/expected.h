/* The faults of a recorded program that --expect lists. */
#pragma once

#include "core/case/known.h"

typedef struct om_expected {
  om_definitions *definitions;
  om_known *known;
  GHashTable *cases; /* that failed in a results file */
} om_expected;

/* With no path, nothing is expected. */
bool om_expected_read(om_expected *expected, const char *path, GError **error);
void om_expected_clear(om_expected *expected);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(om_expected, om_expected_clear)

/* `text` is its case, or NULL if the fault is no wrong result. */
bool om_is_expected(const om_expected *expected, const char *call, const char *layer,
                    const char *text);
