/* The cases that ONNX's ops stand for. */
#pragma once

#include "core/import/onnx_node.h"

typedef void om_translator(om_layer *layer, const om_node *node);

/* NULL if opmatch has no such op. A translator needs the shapes of the inputs and the outputs. */
om_translator *om_translator_for(const char *op);
