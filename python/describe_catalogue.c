/* Prints the types and the ops as JSON, which the build stores in the package as catalogue.json. */
#include <jansson.h>

#include "core/ops/catalogue.h"
#include "core/tensor/types.h"

static json_t *types_json(void) {
  json_t *types = json_object();
  OM_FOR_EACH_TYPE (dtype) {
    const om_format *format = om_format_of(dtype);
    const char *kind = om_is_float(dtype) ? "f" : format->encoding == OM_SIGNED ? "i" : "u";
    json_object_set_new(types, format->name,
                        json_pack("{si si ss ss}", "number", dtype, "bits", format->bits, "kind",
                                  kind, "also_called", format->also_called));
  }
  return types;
}

static json_t *tensors_json(const om_op *op) {
  json_t *tensors = json_object();
  for (const om_tensor_rule *rule = op->tensors; rule->name; rule++)
    json_object_set_new(tensors, rule->name,
                        json_pack("{ss? ss? sb sb}", "shaped_by", rule->shaped_by, "only_with",
                                  rule->only_with, "holds_indices", om_holds_indices(rule),
                                  "is_wide", rule->type == OM_WIDE_TYPE));
  return tensors;
}

int main(void) {
  json_t *ops = json_object();
  for (const om_op *const *op = om_ops; *op; op++)
    json_object_set_new(ops, (*op)->name, tensors_json(*op));
  json_t *all = json_pack("{si so so}", "revision", OM_REVISION, "types", types_json(), "ops", ops);
  int failed = json_dumpf(all, stdout, JSON_INDENT(1));
  json_decref(all);
  return failed != 0;
}
