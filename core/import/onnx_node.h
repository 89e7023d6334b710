/* A node of an ONNX graph, with its attributes and what is known of its inputs and outputs. */
#pragma once

#include "core/import/families.h"
#include "core/import/onnx.pb-c.h"

/* Those of ONNX's element types that need a name here. */
enum {
  OM_ONNX_FLOAT = 1,
  OM_ONNX_UINT8 = 2,
  OM_ONNX_INT32 = 6,
  OM_ONNX_INT64 = 7,
  OM_ONNX_BOOL = 9,
  OM_ONNX_DOUBLE = 11,
  OM_ONNX_UINT4 = 21
};

/* A value in the graph. */
typedef struct om_datum {
  int type;
  om_numbers dims;     /* none for a scalar */
  om_numbers contents; /* of a small tensor, since shapes are computed from them; else unknown */
  bool constant;       /* it does not depend on the contents of the model's inputs */
  bool all_zero;       /* it is a weight of a small type, and the file holds only zeros for it */
  const char *lost_at; /* if its shape is unknown: the op or the input where that began */
  const char *declared_for;       /* if its shape is only the model's word: the op that writes it */
  const struct om_coding *coding; /* if a product may take it as the codes that it comes from */
} om_datum;

typedef struct om_node {
  const Onnx__Node *proto;
  const char *op;
  int64_t opset;
  const om_datum **inputs, **outputs; /* as the proto lists them; NULL where one is not defined */
  size_t output;                      /* the one that a rule is asked about */
} om_node;

om_datum om_datum_new(int type, om_numbers dims);
om_datum om_datum_of_tensor(const Onnx__Tensor *tensor);
bool om_onnx_is_real(int type);

/* Dense, and with one axis if it is a scalar. */
om_operand om_datum_operand(const om_datum *datum);

bool om_node_has_input(const om_node *node, size_t place);
bool om_node_has_output(const om_node *node, size_t place);

/* One that is absent has an unknown shape. */
const om_datum *om_node_input(const om_node *node, size_t place);
const om_datum *om_node_output(const om_node *node, size_t place);

const Onnx__Attribute *om_node_attribute(const om_node *node, const char *name);
double om_node_number(const om_node *node, const char *name, double absent);
const char *om_node_word(const om_node *node, const char *name, const char *absent);
om_numbers om_node_list(const om_node *node, const char *name, om_numbers absent);

/* A list that is an attribute in early opsets and an input in later ones. */
om_numbers om_node_argument(const om_node *node, const char *name, size_t place, om_numbers absent);

/* The attribute "axis" as one of the first input's, counted from the start; -1 if it is none. */
int om_node_axis(const om_node *node, double absent);
