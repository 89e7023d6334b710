#include "core/import/onnx_codes.h"

#include "core/import/words.h"
#include "core/tensor/types.h"

/* One value is for the whole tensor, and a vector lies along `axis`. Anything else broadcasts. */
static om_grid grid_at(const om_node *node, size_t place, om_numbers codes, int axis) {
  if (!place || !om_node_has_input(node, place))
    return (om_grid){0};
  const om_datum *values = om_node_input(node, place);
  om_numbers ones = om_numbers_repeat(1, MAX(codes.count, 1)), dims = ones;
  double count = om_numbers_product(values->dims);
  if (count != 1 && values->dims.count == 1 && axis >= 0)
    dims.at[axis] = count;
  else if (count != 1)
    dims = om_broadcast(ones, values->dims);
  return (om_grid){{om_datum_operand(values).type, dims}, values->constant};
}

/* Symmetric codes have zero points too, all 0, which runtimes skip. */
static om_grid zeros_at(const om_node *node, size_t place, om_numbers codes, int axis) {
  return om_node_input(node, place)->all_zero ? (om_grid){0} : grid_at(node, place, codes, axis);
}

bool om_node_coding(const om_node *node, om_coding *coding) {
  const om_datum *codes =
      om_same(node->op, "DequantizeLinear") ? om_node_input(node, 0) : om_node_output(node, 0);
  int axis = om_node_axis(node, 1);
  *coding = (om_coding){codes->type, grid_at(node, 1, codes->dims, axis),
                        zeros_at(node, 2, codes->dims, axis)};
  int32_t dtype = om_type_named(om_datum_operand(codes).type);
  if (om_is_float(dtype)) /* whose zero points must be 0 */
    coding->zero = (om_grid){0};
  double block = om_node_number(node, "block_size", 0), size = om_number_at(codes->dims, axis);
  return om_is_small(dtype) && coding->scale.operand.dims.count &&
         (block <= 0 || block >= size || fmod(size, block) == 0);
}

/* ONNX Runtime's weights are N rows of K terms, with a row of blocks for each. */
static void unpack_weights(om_twin *twin, om_layer *layer, const om_node *node) {
  static Onnx__Attribute transposed = {.name = "transB", .integer = 1}, *only[] = {&transposed};
  double bits = om_node_number(node, "bits", 4), columns = om_node_number(node, "N", NAN),
         terms = om_node_number(node, "K", NAN), block = om_node_number(node, "block_size", NAN);
  if (bits != 4 && bits != 8)
    om_layer_refuse(layer, "opmatch has weights of only four or eight bits");
  if (fmod(terms, block) != 0)
    om_layer_refuse(layer, "its block_size does not divide its K");
  if (om_node_has_input(node, 4))
    om_layer_refuse(layer, "opmatch has no groups that are given by indices");
  if (om_node_number(node, "accuracy_level", 0) > 1)
    om_layer_drop(layer, "accuracy_level");
  twin->proto.attributes = only, twin->proto.n_attributes = 1;
  twin->factors[0].coding = NULL;
  twin->factors[1].dims = OM_NUMBERS(columns, terms);
  om_coding *coding = &twin->codings[1];
  coding->type = bits == 4 ? OM_ONNX_UINT4 : OM_ONNX_UINT8;
  coding->scale.operand.dims = OM_NUMBERS(columns, terms / block);
  om_operand *zero = &coding->zero.operand;
  if (!zero->dims.count) { /* it is then the middle code */
    coding->zero = (om_grid){{"u8", OM_NUMBERS(1, 1)}, true};
    return;
  }
  zero->dims = coding->scale.operand.dims;
  bool packed = bits == 4 && om_node_input(node, 3)->type == OM_ONNX_UINT8;
  if (packed && fmod(terms / block, 2) == 0)
    zero->type = "u4";
  else if (packed)
    om_layer_change(layer, "its odd number of zero points for each column become a byte each");
}

void om_twin_of(om_twin *twin, om_layer *layer, const om_node *node) {
  /* The places of inputs, with 0 for one that the op lacks. */
  static const struct {
    const char *names, *op;
    size_t second, scales[2], zeros[2], bias;
  } forms[] = {
      {"MatMulInteger", "MatMul", 1, {0, 0}, {2, 3}},
      {"ConvInteger", "Conv", 1, {0, 0}, {2, 3}},
      {"QLinearMatMul", "MatMul", 3, {1, 4}, {2, 5}},
      {"QLinearConv", "Conv", 3, {1, 4}, {2, 5}, 8},
      {"com.microsoft.MatMulIntegerToFloat", "MatMul", 1, {2, 3}, {4, 5}, 6},
      {"com.microsoft.MatMulNBits", "MatMul", 1, {0, 2}, {0, 3}, 5},
  };
  __auto_type form = OM_ROW_FOR(node->op, forms);
  bool biased = form->bias && om_node_has_input(node, form->bias);
  *twin = (om_twin){{&twin->proto, form->op, node->opset, twin->ends, twin->ends + 3},
                    *node->proto,
                    {"first", "second", "bias"},
                    {*om_node_input(node, 0), *om_node_input(node, form->second)},
                    *om_node_output(node, 0),
                    .ends = {&twin->factors[0], &twin->factors[1], om_node_input(node, form->bias),
                             &twin->result}};
  twin->proto.inputs = twin->names, twin->proto.n_inputs = 2 + biased;
  for (int i = 0; i < 2; i++) {
    om_datum *factor = &twin->factors[i];
    int axis = om_axis_of(om_same(form->op, "Conv") ? 1 - i : i - 2, factor->dims.count);
    twin->codings[i] = (om_coding){factor->type, grid_at(node, form->scales[i], factor->dims, axis),
                                   zeros_at(node, form->zeros[i], factor->dims, axis)};
    if (om_onnx_is_real(factor->type))
      twin->codings[i].zero = (om_grid){0};
    factor->coding = &twin->codings[i];
  }
  if (g_str_has_prefix(node->op, "QLinear")) {
    twin->result.type = OM_ONNX_FLOAT;
    om_layer_change(layer, "the case's output is f32, and is not quantised again");
    if (biased)
      om_layer_change(layer, "its bias becomes f32");
  }
  if (g_str_has_suffix(node->op, "NBits"))
    unpack_weights(twin, layer, node);
}
