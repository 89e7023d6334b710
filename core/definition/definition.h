/* Ops that suites define, and the names under which a command knows them. */
#pragma once

#include "core/ops/op.h"

/* Definitions by their names. Wherever one is taken, NULL stands for an empty one. */
typedef struct om_definitions om_definitions;

om_definitions *om_definitions_new(void);
void om_definitions_free(om_definitions *definitions);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_definitions, om_definitions_free)

/* Reads one definition from `op` to `end`, and moves `text` and `line` past it. The line is 0 if
 * `file` says it all. The same definition may come again, but not another of its name. */
bool om_definitions_read(om_definitions *definitions, const char **text, const char *file,
                         int *line, GError **error);

/* Adds the op of which this is the om_op_text, and none of those that it uses. */
bool om_definitions_restore(om_definitions *definitions, const char *text, const char *place,
                            GError **error);

/* Adds the definition of this op, if it has one. */
bool om_definitions_adopt(om_definitions *definitions, const om_op *op, GError **error);

/* Of these ops and the library's, with their gradients'. The caller frees them. */
GStrv om_defined_names(om_definitions *definitions);

/* These ops, less their gradients, in the order of their names. */
GPtrArray *om_defined_ops(om_definitions *definitions);

/* One of these ops or its gradient, or else of the library or the catalogue, in any letter case. It
 * lasts as long as the definitions do. */
const om_op *om_find_op(om_definitions *definitions, const char *name, GError **error);

/* The library's ops, less their gradients. Ends with NULL. */
const om_op *const *om_library_ops(void);
bool om_is_in_library(const om_op *op);

/* All that a defined op needs, on one line; NULL for an op of the catalogue. */
const char *om_op_text(const om_op *op);

/* Whether its `example` is a case, and does not only name the keys. */
bool om_has_example(const om_op *op);

/* Where a defined op stands. The caller frees it. */
char *om_op_place(const om_op *op);

/* These do nothing to an op of the catalogue. */
const om_op *om_op_ref(const om_op *op);
void om_op_unref(const om_op *op);

/* The head and the comment of each function that a definition may call, in turn. Ends with NULL. */
const char *const *om_function_help(void);
