/* Which elements of its first input an ONNX op takes: its windows, or its view. Both the shape of
 * its output and its case follow from that. */
#pragma once

#include "core/import/onnx_node.h"

/* Why the attributes of a node's window are invalid, or NULL. */
const char *om_window_fault(const om_node *node);

/* Of a convolution, transposed or not, or a pooling. Sets the output's spatial sizes. */
om_window om_node_window(const om_node *node, om_numbers *sizes);

/* The output of Transpose, Slice, Split or Expand, as strides into the dense first input. */
om_operand om_node_view(const om_node *node);

/* The strides that repeat a dense tensor to fill a larger shape. */
om_operand om_broadcast_view(om_numbers dims, om_numbers to);

/* A reduction's output with the reduced axes kept, and a bit for each of those. */
om_numbers om_node_reduced(const om_node *node, uint64_t *axes);

/* An input of MatMul or Gemm as it is multiplied: transposed if need be, and no vector. */
om_operand om_node_matrix(const om_node *node, size_t place);

/* The same for something that has that input's axes. */
om_operand om_as_multiplied(const om_node *node, size_t place, om_operand m);
