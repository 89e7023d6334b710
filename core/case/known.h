/* Failures that are known, and so are not news. docs/failures.md describes the file. */
#pragma once

#include "core/case/case.h"

typedef struct om_known om_known;

om_known *om_known_new(void);
void om_known_free(om_known *known);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_known, om_known_free)

/* Adds the lines of a suite, which may also have the keys backend=, algo= and others=. The
 * definitions must outlive `known`. */
bool om_known_read(om_known *known, om_definitions *definitions, const char *path, GError **error);

/* The algorithm may be NULL. */
bool om_is_known(const om_known *known, const char *text, const char *backend,
                 const char *algorithm);

/* Whether a line that starts with call= lists this call of a recorded program. */
bool om_is_known_call(const om_known *known, const char *call, const char *layer);
