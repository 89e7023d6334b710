/* A dispatch table as it is held once open: the choices for one place. */
#pragma once

#include "core/case/case.h"
#include "core/dispatch/backend.h"
#include "core/results/constraints.h"

typedef struct om_table_entry {
  const char *text;
  const char *label, *algorithm;
  const om_loaded *backend; /* NULL if the case has no winner that loads in-process */
  om_case *c;               /* parsed when a guess first needs it */
  char *obstacle;           /* why the winner itself was passed over, or NULL */
} om_table_entry;

struct om_dispatch_table {
  json_t *document; /* which holds the entries' strings */
  om_constraints constraints;
  om_definitions *definitions;
  GHashTable *backends; /* om_loaded, by label */
  GPtrArray *entries;
  GHashTable *by_text;
};
