/* Inferring the shapes and types of an ONNX node's outputs, and the contents of small ones. */
#pragma once

#include "core/import/onnx_node.h"

typedef om_datum om_shape_rule(const om_node *node);

/* NULL if there is none for `node->output`. A rule needs the shapes of all the node's inputs, and
 * may return sizes that are out of range, or NaN. */
om_shape_rule *om_shape_rule_for(const om_node *node);

/* Whether its rule needs only the first input's shape, and that is known. */
bool om_keeps_first_shape(const om_node *node);

/* Whether one length of its output may depend on the data, in which case its rule gives NaN there.
 */
bool om_has_open_length(const om_node *node);
