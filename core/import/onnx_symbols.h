/* The values that --with gives to models' symbolic sizes. */
#pragma once

#include "core/import/imported.h"
#include "core/import/onnx.pb-c.h"

typedef struct om_symbols om_symbols;

/* `withs` are NAME=SIZE. They end with NULL, or are NULL. */
om_symbols *om_symbols_new(char **withs, GError **error);
void om_symbols_free(om_symbols *symbols);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_symbols, om_symbols_free)

/* Writes a value into each size of the graph that has a symbol which its inputs have. Fails if an
 * input is left with an open size. `weights` has the names of inputs that are none. */
bool om_symbols_apply(om_symbols *symbols, Onnx__Graph *graph, GHashTable *weights,
                      om_imported *imported, GError **error);

/* The value of --with NAME=, which then counts as used; or NaN. */
double om_symbols_given(om_symbols *symbols, const char *name);

bool om_symbols_all_used(const om_symbols *symbols, GError **error);

/* NULL if it declares no tensor, or none of a known rank. */
Onnx__Shape *om_declared_shape(const Onnx__Declaration *declaration);
