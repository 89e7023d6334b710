/* Inferring the shapes and types of an ONNX node's outputs, and the contents of small ones. */
#pragma once

#include "core/import/onnx_node.h"

typedef om_datum om_shape_rule(const om_node *node);

/* NULL if there is none for `node->output`. A rule needs the shapes of all the node's inputs, and
 * may return sizes that are out of range, or NaN. */
om_shape_rule *om_shape_rule_for(const om_node *node);
