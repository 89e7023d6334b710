/* Reading an ONNX model: each node in turn gets its outputs' shapes, and then its case. */
#pragma once

#include "core/import/onnx_symbols.h"

/* Whether a file starts as a model does. */
bool om_onnx_recognises(const char *bytes, size_t size);

bool om_onnx_read(om_imported *imported, const char *bytes, size_t size, om_symbols *symbols,
                  GError **error);
