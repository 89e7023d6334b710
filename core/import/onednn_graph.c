#include "core/import/onednn_graph.h"

#include "core/import/onednn_line.h"
#include "core/import/words.h"

enum { MOST_TENSORS = 32, PLAIN_OPS = 4 /* two products, a scale and a softmax */ };

/* From a word such as in0_f16:0:strided:undef:1x2x6x4:48s4s8s1. */
static om_operand operand_of(const char *word) {
  enum { TYPE, ID, LAYOUT, PROPERTY, DIMS, STRIDES, PARTS };
  g_auto(GStrv) parts = g_strsplit(word, ":", PARTS);
  if (g_strv_length(parts) != PARTS || !strchr(parts[TYPE], '_'))
    return (om_operand){.dims = OM_UNKNOWN};
  om_operand t = {om_onednn_type(strchr(parts[TYPE], '_') + 1), om_numbers_parse(parts[DIMS], "x")};
  t.strides = om_same(parts[LAYOUT], "strided") ? om_numbers_parse(parts[STRIDES], "s")
                                                : om_dense_strides(t.dims);
  return t;
}

/* Grouped queries have an axis for the heads that share a key. */
static om_operand with_one_axis_of_heads(om_layer *layer, om_operand t) {
  return t.dims.count == 5 ? om_layer_merge(layer, t, 1, 3) : t;
}

/* The log does not say whether the first product transposes its keys. */
static bool keys_are_transposed(om_operand q, om_operand k) {
  double width = om_number_at(q.dims, -1);
  return om_number_at(k.dims, -2) == width &&
         (om_number_at(k.dims, -1) != width || om_number_at(k.strides, -2) == 1);
}

/* Its inputs come in the order of its ops: queries, keys, any scale and mask, and values. */
static void attention(om_layer *layer, char **tensors, const char *ops) {
  om_operand inputs[MOST_TENSORS] = {0}, y = {0};
  int count = 0, outputs = 0;
  for (char **word = tensors; *word; word++)
    if (g_str_has_prefix(*word, "in"))
      inputs[count++] = operand_of(*word);
    else if (g_str_has_prefix(*word, "out") && !outputs++)
      y = operand_of(*word);
  om_operand q = inputs[0], k = inputs[1], v = {0};
  if (k.dims.count > 1 && keys_are_transposed(q, k))
    k = om_swap_axes(k, k.dims.count - 2, k.dims.count - 1);
  int large = 0;
  for (int i = 2; i < count; i++) {
    large += om_numbers_product(inputs[i].dims) > 1;
    v = om_numbers_equal(inputs[i].dims, k.dims) ? inputs[i] : v;
  }
  if (outputs > 2)
    om_layer_refuse(layer, "its log does not say which tensor of the gradient is which");
  if (!v.dims.count || !outputs)
    om_layer_refuse(layer, "its log shows no values of the keys' shape");
  om_layer_is(layer, &om_attention_fwd);
  om_layer_tensor(layer, "q", with_one_axis_of_heads(layer, q));
  om_layer_tensor(layer, "k", with_one_axis_of_heads(layer, k));
  om_layer_tensor(layer, "v", with_one_axis_of_heads(layer, v));
  om_layer_tensor(layer, "y", with_one_axis_of_heads(layer, y));
  g_auto(GStrv) names = g_strsplit(ops, ";", PLAIN_OPS + 1);
  if (large > 1 || g_strv_length(names) > PLAIN_OPS)
    om_layer_drop(layer, "mask, or other fused op,");
  om_layer_change(layer, "its scale is not in the log, so the case has the default");
}

void om_onednn_import_graph(om_imported *imported, char *const *columns) {
  if (!om_among(columns[OM_GRAPH_KIND], "sdp quantized_sdp mha")) {
    om_imported_remark(imported, OM_IDLE, "graph", "its primitives have lines of their own");
    return;
  }
  g_auto(GStrv) tensors = g_strsplit(columns[OM_GRAPH_TENSORS], " ", MOST_TENSORS);
  om_layer layer = om_layer_begin(imported, columns[OM_GRAPH_KIND], NULL);
  attention(&layer, tensors, columns[OM_GRAPH_OPS]);
  om_layer_end(&layer);
}
