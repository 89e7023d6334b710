/* A definition as two ops, NAME and NAME.bwd. */
#pragma once

#include "core/definition/syntax.h"

typedef struct {
  om_op op;
  const om_key_rule *keys[OM_MAX_KEYS + 1];
  om_tensor_rule tensors[OM_MAX_TENSORS + 1];
} om_defined_op;

typedef struct om_definition {
  const om_function *function;
  const char *text;
  om_key_rule keys[OM_MAX_KEYS]; /* one for each parameter */
  om_defined_op forward, backward;
  const char *no_gradient; /* why, if there is no NAME.bwd */
  GStringChunk *strings;
} om_definition;

/* Takes a reference to the function. The summary and the example may be NULL. */
om_definition *om_definition_new(const om_function *function, const char *summary,
                                 const char *example, GError **error);
void om_definition_unref(void *definition);

/* One of the library's, or NULL. */
om_definition *om_shipped_definition(const char *name);

/* As an om_function_finder, among the built-in functions and then the library. */
const om_function *om_shipped_function(const char *name, GPtrArray *known);
