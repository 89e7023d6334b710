/* How ONNX's quantised ops describe codes with scales and zero points. */
#pragma once

#include "core/import/onnx_node.h"

typedef struct om_grid {
  om_operand operand; /* the blocks along each axis of the codes; no dims if there is no grid */
  bool constant;
} om_grid;

typedef struct om_coding {
  int type; /* of the codes */
  om_grid scale, zero;
} om_coding;

/* Of the input of DequantizeLinear, or the output of QuantizeLinear. Returns whether the codes are
 * of eight or four bits, in equal blocks. */
bool om_node_coding(const om_node *node, om_coding *coding);

/* A quantised product as the MatMul or Conv of the real values that its codes stand for. */
typedef struct om_twin {
  om_node node; /* points into the rest */
  Onnx__Node proto;
  char *names[3];
  om_datum factors[2], result;
  om_coding codings[2];
  const om_datum *ends[4];
} om_twin;

#define OM_QUANTISED_PRODUCTS                                                                      \
  "MatMulInteger ConvInteger QLinearMatMul QLinearConv com.microsoft.MatMulIntegerToFloat "        \
  "com.microsoft.MatMulNBits"

/* For one of those. It tells the layer what the twin lacks. */
void om_twin_of(om_twin *twin, om_layer *layer, const om_node *node);
