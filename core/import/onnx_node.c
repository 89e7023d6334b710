#include "core/import/onnx_node.h"

#include "core/base/text.h"

static const char *const TYPES[] = {NULL,
                                    "f32",
                                    "uint8",
                                    "int8",
                                    "uint16",
                                    "int16",
                                    "int32",
                                    "int64",
                                    "string",
                                    "bool",
                                    "f16",
                                    "f64",
                                    "uint32",
                                    "uint64",
                                    "complex64",
                                    "complex128",
                                    "bf16",
                                    "float8_e4m3fn",
                                    "float8_e4m3fnuz",
                                    "float8_e5m2",
                                    "float8_e5m2fnuz",
                                    "uint4",
                                    "int4",
                                    "float4_e2m1fn",
                                    "float8_e8m0fnu"};

static const char *type_name(int type) {
  return type > 0 && type < (int)G_N_ELEMENTS(TYPES) ? TYPES[type] : "like its own";
}

bool om_onnx_is_real(int type) {
  return strchr(type_name(type), 'f') != NULL;
}

om_datum om_datum_new(int type, om_numbers dims) {
  return (om_datum){type, dims, OM_UNKNOWN};
}

/* Raw bytes are little-endian, as this machine is. */
#define ELEMENT(tensor, field, place, count)                                                       \
  ((tensor)->n_##field == (count) ? (double)(tensor)->field[place]                                 \
   : (tensor)->raw.len == (count) * sizeof *(tensor)->field                                        \
       ? (double)((const __typeof__(*(tensor)->field) *)(tensor)->raw.data)[place]                 \
       : NAN)

static double element(const Onnx__Tensor *tensor, size_t place, size_t count) {
  switch (tensor->type) {
  case OM_ONNX_FLOAT:
    return ELEMENT(tensor, floats, place, count);
  case OM_ONNX_DOUBLE:
    return ELEMENT(tensor, doubles, place, count);
  case OM_ONNX_INT64:
    return ELEMENT(tensor, int64s, place, count);
  case OM_ONNX_INT32:
    return ELEMENT(tensor, int32s, place, count);
  case OM_ONNX_BOOL:
    return tensor->raw.len == count ? tensor->raw.data[place]
                                    : ELEMENT(tensor, int32s, place, count);
  default:
    return NAN;
  }
}

/* Types of eight and four bits are stored as bytes, or among the int32s. */
static bool holds_only_zeros(const Onnx__Tensor *tensor) {
  bool zeros = tensor->raw.len + tensor->n_int32s > 0;
  for (size_t i = 0; zeros && i < tensor->raw.len; i++)
    zeros = tensor->raw.data[i] == 0;
  for (size_t i = 0; zeros && i < tensor->n_int32s; i++)
    zeros = tensor->int32s[i] == 0;
  return zeros;
}

om_datum om_datum_of_tensor(const Onnx__Tensor *tensor) {
  om_datum datum = om_datum_new(tensor->type, (om_numbers){0});
  for (size_t axis = 0; axis < tensor->n_dims; axis++)
    om_numbers_push(&datum.dims, (double)tensor->dims[axis]);
  double count = om_numbers_product(datum.dims);
  if (count >= 0 && count <= OM_NUMBERS_ROOM)
    datum.contents = om_numbers_repeat(0, (int)count);
  for (int i = 0; datum.contents.count == count && i < datum.contents.count; i++)
    datum.contents.at[i] = element(tensor, i, datum.contents.count);
  datum.constant = true;
  datum.all_zero = holds_only_zeros(tensor);
  return datum;
}

om_operand om_datum_operand(const om_datum *datum) {
  return (om_operand){type_name(datum->type), datum->dims.count ? datum->dims : OM_NUMBERS(1)};
}

bool om_node_has_input(const om_node *node, size_t place) {
  return place < node->proto->n_inputs && *node->proto->inputs[place];
}

bool om_node_has_output(const om_node *node, size_t place) {
  return place < node->proto->n_outputs && *node->proto->outputs[place];
}

static const om_datum *or_absent(const om_datum *datum) {
  static const om_datum absent = {
      0, {1, {NAN}}, {1, {NAN}}, .lost_at = "a value that nothing defines"};
  return datum ? datum : &absent;
}

const om_datum *om_node_input(const om_node *node, size_t place) {
  return or_absent(om_node_has_input(node, place) ? node->inputs[place] : NULL);
}

const om_datum *om_node_output(const om_node *node, size_t place) {
  return or_absent(place < node->proto->n_outputs ? node->outputs[place] : NULL);
}

const Onnx__Attribute *om_node_attribute(const om_node *node, const char *name) {
  for (size_t i = 0; i < node->proto->n_attributes; i++)
    if (om_same(node->proto->attributes[i]->name, name))
      return node->proto->attributes[i];
  return NULL;
}

double om_node_number(const om_node *node, const char *name, double absent) {
  const Onnx__Attribute *attribute = om_node_attribute(node, name);
  return !attribute ? absent : attribute->has_real ? attribute->real : (double)attribute->integer;
}

const char *om_node_word(const om_node *node, const char *name, const char *absent) {
  const Onnx__Attribute *attribute = om_node_attribute(node, name);
  return attribute ? attribute->word : absent;
}

om_numbers om_node_list(const om_node *node, const char *name, om_numbers absent) {
  const Onnx__Attribute *a = om_node_attribute(node, name);
  if (a && a->n_integers + a->n_reals > OM_NUMBERS_ROOM)
    return OM_UNKNOWN;
  om_numbers list = {0};
  for (size_t i = 0; a && i < a->n_integers + a->n_reals; i++)
    om_numbers_push(&list,
                    i < a->n_integers ? (double)a->integers[i] : a->reals[i - a->n_integers]);
  return list.count ? list : absent;
}

om_numbers om_node_argument(const om_node *node, const char *name, size_t place,
                            om_numbers absent) {
  om_numbers list = om_node_has_input(node, place) ? om_node_input(node, place)->contents : absent;
  return om_node_list(node, name, list.count ? list : absent);
}

int om_node_axis(const om_node *node, double absent) {
  return om_axis_of(om_node_number(node, "axis", absent), om_node_input(node, 0)->dims.count);
}
