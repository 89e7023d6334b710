/* The argument of -b: [LABEL=]PLUGIN[,key=value…]. */
#pragma once

#include "core/base/error.h"

typedef struct om_spec {
  char *label;  /* NULL for the plugin's own name */
  char *plugin; /* a name or a path */
  GStrv keys, values;
} om_spec;

om_spec *om_spec_parse(const char *text, GError **error);
om_spec *om_spec_new(const char *plugin);
void om_spec_free(om_spec *spec);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_spec, om_spec_free)

/* NULL if it is not given. */
const char *om_spec_option(const om_spec *spec, const char *key);

/* The spec again, narrowed to one algorithm unless that is NULL. The caller frees it. */
char *om_spec_spell(const om_spec *spec, const char *algorithm);

/* Whether a program could load the backend only if it was started with certain variables. */
bool om_spec_needs_variables(const om_spec *spec);

/* The worker's environment: this process's, after libs= and env.NAME=. The caller frees it. */
GStrv om_spec_environment(const om_spec *spec);
