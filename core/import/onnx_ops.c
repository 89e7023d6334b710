#include "core/import/onnx_ops.h"

#include "core/import/onnx_codes.h"
#include "core/import/onnx_geometry.h"
#include "core/import/words.h"

static om_operand in(const om_node *node, size_t place) {
  return om_datum_operand(om_node_input(node, place));
}

static om_operand out(const om_node *node) {
  return om_datum_operand(om_node_output(node, node->output));
}

/* For an op whose first input is x, and whose first output is y. */
static void start(om_layer *layer, const om_node *node, const om_op *op) {
  om_layer_is(layer, op);
  om_layer_tensor(layer, "x", in(node, 0));
  om_layer_tensor(layer, "y", out(node));
}

static const char *function_of(const om_node *node) {
  static const om_synonym functions[] = {{"Relu LeakyRelu", "relu"},
                                         {"Sigmoid", "sigmoid"},
                                         {"Tanh", "tanh"},
                                         {"Gelu", "gelu"},
                                         {"Swish", "silu"},
                                         {"Add Sum", "add"},
                                         {"Sub", "sub"},
                                         {"Mul", "mul"},
                                         {"Div", "div"},
                                         {"Max ReduceMax", "max"},
                                         {"ReduceMin", "min"},
                                         {"ReduceSum", "sum"},
                                         {"ReduceMean", "mean"}};
  return OM_OUR_WORD(node->op, functions, NULL);
}

/* Where attributes conflict, runtimes differ. The case follows ONNX's reference. */
static om_window window_of(om_layer *layer, const om_node *node) {
  om_numbers sizes;
  om_window window = om_node_window(node, &sizes);
  om_numbers pads = om_numbers_join(window.pad, window.pad_end);
  if (!om_numbers_equal(pads, om_node_list(node, "pads", pads)))
    om_layer_change(layer, "its pads give way to its auto_pad or output_shape");
  if (!window.ceil && om_node_number(node, "ceil_mode", 0) != 0)
    om_layer_change(layer, "its ceil_mode gives way to its auto_pad");
  return window;
}

/* A model that is run keeps its weights, so a backend may pack them. */
static void mark_weights(om_layer *layer, const om_node *node, size_t place, const char *tensor) {
  if (om_node_input(node, place)->constant)
    om_layer_constant(layer, tensor);
}

/* A product's factor: the codes, if it comes from some. */
static om_operand factor(const om_node *node, size_t place) {
  om_datum datum = *om_node_input(node, place);
  datum.type = datum.coding ? datum.coding->type : datum.type;
  return om_datum_operand(&datum);
}

static void add_grids(om_layer *layer, const om_node *node) {
  static const char *const names[2][4] = {{"a_scale", "a_zero", "b_scale", "b_zero"},
                                          {"x_scale", "x_zero", "w_scale", "w_zero"}};
  bool convolves = om_same(node->op, "Conv");
  for (size_t i = 0; i < 4; i++) {
    const om_coding *coding = om_node_input(node, i / 2)->coding;
    const om_grid *grid = !coding ? NULL : i % 2 ? &coding->zero : &coding->scale;
    if (!grid || !grid->operand.dims.count)
      continue;
    om_import_grid(layer, names[convolves][i],
                   convolves ? grid->operand : om_as_multiplied(node, i / 2, grid->operand));
    if (grid->constant)
      om_layer_constant(layer, names[convolves][i]);
  }
}

/* ConvTranspose holds its weights as the convolution that it is the gradient of does. */
static void conv(om_layer *layer, const om_node *node) {
  om_window window = window_of(layer, node);
  if (om_same(node->op, "Conv")) {
    om_import_conv(layer, &om_conv_fwd, factor(node, 0), factor(node, 1), out(node), window);
    add_grids(layer, node);
    om_layer_integer(layer, "bias", om_node_has_input(node, 2));
  } else {
    om_import_conv(layer, &om_conv_dgrad, out(node), in(node, 1), in(node, 0), window);
    if (om_node_has_input(node, 2))
      om_layer_drop(layer, "bias");
  }
  om_layer_integer(layer, "groups", om_node_number(node, "group", 1));
  mark_weights(layer, node, 1, "w");
}

static void gemm(om_layer *layer, const om_node *node) {
  om_operand a = om_as_multiplied(node, 0, factor(node, 0)),
             b = om_as_multiplied(node, 1, factor(node, 1));
  om_operand c = {out(node).type, om_product_dims(a.dims, b.dims)};
  om_import_gemm(layer, a, b, c);
  add_grids(layer, node);
  mark_weights(layer, node, 0, "a");
  mark_weights(layer, node, 1, "b");
  om_layer_real(layer, "alpha", om_node_number(node, "alpha", 1));
  double beta = om_node_number(node, "beta", 1), columns = om_number_at(c.dims, -1);
  om_numbers addend = in(node, 2).dims;
  if (!om_node_has_input(node, 2) || beta == 0)
    return;
  bool is_row = om_number_at(addend, -1) == columns && om_numbers_product(addend) == columns;
  if (om_numbers_equal(addend, out(node).dims) && !(is_row && beta == 1)) {
    om_layer_real(layer, "beta", beta);
    return;
  }
  om_layer_integer(layer, "bias", 1);
  if (!is_row || beta != 1)
    om_layer_change(layer, "its beta * C becomes a bias of one value a column");
}

static void quantised_product(om_layer *layer, const om_node *node) {
  om_twin twin;
  om_twin_of(&twin, layer, node);
  (om_same(twin.node.op, "Conv") ? conv : gemm)(layer, &twin.node);
}

static void quantize(om_layer *layer, const om_node *node) {
  bool quantizes = !om_same(node->op, "DequantizeLinear");
  om_coding coding;
  start(layer, node, quantizes ? &om_quantize : &om_dequantize);
  if (om_same(node->op, "DynamicQuantizeLinear")) {
    om_layer_integer(layer, "zero", 1);
    om_layer_tensor(layer, "zero",
                    (om_operand){out(node).type, om_numbers_repeat(1, out(node).dims.count)});
    om_layer_change(layer, "the case is given the scale and the zero point that it computes");
    return;
  }
  if (!om_node_coding(node, &coding))
    om_layer_refuse(layer, "opmatch has only codes of eight or four bits, in equal blocks");
  om_layer_tensor(layer, "scale", coding.scale.operand);
  if (coding.zero.operand.dims.count) {
    om_layer_integer(layer, "zero", 1);
    om_layer_tensor(layer, "zero", coding.zero.operand);
  }
  if (quantizes && g_str_has_prefix(out(node).type, "float8"))
    om_layer_integer(layer, "saturate", om_node_number(node, "saturate", 1) != 0);
}

static void batch_norm(om_layer *layer, const om_node *node) {
  bool trains = om_node_number(node, "training_mode", om_node_has_output(node, 1)) != 0;
  if (node->opset < 7 && trains != (om_node_number(node, "is_test", 0) == 0))
    om_layer_change(layer,
                    "its is_test and its outputs disagree, and the case follows the outputs");
  start(layer, node, trains ? &om_batchnorm_fwd : &om_batchnorm_infer);
  om_layer_tensor(layer, "scale shift", in(node, 1));
  om_layer_tensor(layer, "running_mean running_var", in(node, 3));
  om_layer_real(layer, "eps", om_node_number(node, "epsilon", 1e-5));
  if (trains) /* ONNX's momentum is the weight of the old statistics */
    om_layer_real(layer, "momentum", 1 - om_as_typed(om_node_number(node, "momentum", 0.9)));
}

/* Whether a tensor that broadcasts against these last axes has just one value for each place. */
static bool spans(om_numbers dims, om_numbers axes) {
  return om_numbers_product(dims) == om_numbers_product(axes) &&
         om_numbers_product(om_broadcast(dims, axes)) == om_numbers_product(axes);
}

static void layer_norm(om_layer *layer, const om_node *node) {
  bool rms = !om_same(node->op, "LayerNormalization");
  int axis = om_node_axis(node, -1);
  om_operand x = in(node, 0), scale = in(node, 1);
  if (axis < 0) {
    om_layer_refuse(layer, "its axis is out of range");
    return;
  }
  for (size_t place = 1; place <= 2; place++)
    if (om_node_has_input(node, place) &&
        !spans(in(node, place).dims, om_numbers_from(x.dims, axis)))
      om_layer_change(layer, "its %s gets the shape of the normalised axes",
                      place == 1 ? "scale" : "bias");
  om_layer_is(layer, rms ? &om_rmsnorm_fwd : &om_layernorm_fwd);
  om_layer_tensor(layer, "x", rms ? om_layer_merge(layer, x, axis, x.dims.count) : x);
  om_layer_tensor(layer, "scale shift", (om_operand){scale.type});
  om_layer_real(layer, "eps", om_node_number(node, "epsilon", 1e-5));
  if (!rms)
    om_layer_integer(layer, "axis", axis);
  if (!rms && !om_node_has_input(node, 2))
    om_layer_change(layer, "the case has a shift that it lacks");
}

/* Before opset 13 it works over all the axes from `axis` on. */
static void softmax(om_layer *layer, const om_node *node) {
  int axis = om_node_axis(node, node->opset < 13 ? 1 : -1);
  om_operand x = in(node, 0);
  om_layer_is(layer, &om_softmax_fwd);
  om_layer_tensor(layer, "x",
                  node->opset < 13 && axis >= 0 ? om_layer_merge(layer, x, axis, x.dims.count) : x);
  om_layer_integer(layer, "axis", axis < 0 ? NAN : (double)axis);
  om_layer_integer(layer, "log", om_same(node->op, "LogSoftmax"));
}

static void pool(om_layer *layer, const om_node *node) {
  om_mergeding kind = strstr(node->op, "Max")                             ? OM_MAXIMUM
                      : om_node_number(node, "count_include_pad", 0) != 0 ? OM_MEAN_WITH_PADDING
                                                                          : OM_MEAN_WITHOUT_PADDING;
  om_window window = window_of(layer, node);
  if (g_str_has_prefix(node->op, "Global"))
    window.stride = window.kernel;
  om_import_pool(layer, kind, false, in(node, 0), out(node), window);
  if (kind == OM_MAXIMUM)
    om_layer_integer(layer, "indices", om_node_has_output(node, 1));
}

static void unpool(om_layer *layer, const om_node *node) {
  start(layer, node, &om_maxunpool_fwd);
}

static void activation(om_layer *layer, const om_node *node) {
  bool approximate = om_same(om_node_word(node, "approximate", ""), "tanh");
  start(layer, node, &om_act_fwd);
  om_import_activation(layer, false, approximate ? "gelu_tanh" : function_of(node),
                       om_same(node->op, "LeakyRelu") ? om_node_number(node, "alpha", 0.01) : 0);
  if (om_same(node->op, "Swish") && om_node_number(node, "alpha", 1) != 1)
    om_layer_refuse(layer, "it is silu only with alpha=1");
}

/* Sum and Max take any number of inputs, here two at a time. */
static void binary(om_layer *layer, const om_node *node) {
  om_operand a = in(node, 0);
  if (node->proto->n_inputs == 1)
    om_import_copy(layer, a, a);
  for (size_t i = 1; i < node->proto->n_inputs; i++) {
    if (i > 1)
      om_layer_again(layer);
    om_operand b = in(node, i);
    int axis = om_node_axis(node, NAN); /* where b's axes start, before opset 7 */
    if (axis >= 0)
      b.dims = om_numbers_join(b.dims, om_numbers_repeat(1, a.dims.count - axis - b.dims.count));
    om_operand y = {a.type, om_broadcast(a.dims, b.dims)};
    om_import_binary(layer, function_of(node), a, b, y);
    a = y;
  }
}

static void reduce(om_layer *layer, const om_node *node) {
  uint64_t axes;
  om_operand x = in(node, 0), y = {x.type, om_node_reduced(node, &axes)};
  if (axes && y.dims.count)
    om_import_reduce(layer, function_of(node), x, y);
  else
    om_layer_refuse(layer, "it reduces along no axis that is known");
}

static void top_k(om_layer *layer, const om_node *node) {
  start(layer, node, &om_topk);
  om_layer_integer(layer, "k", om_number_at(out(node).dims, om_node_axis(node, -1)));
  om_layer_integer(layer, "axis", om_node_number(node, "axis", -1));
  om_layer_integer(layer, "largest", om_node_number(node, "largest", 1) != 0);
  if (om_node_number(node, "sorted", 1) == 0)
    om_layer_change(layer, "the case sorts its output");
}

static void widen_indices(om_layer *layer, const om_node *node) {
  if (om_node_input(node, 1)->type != OM_ONNX_INT64)
    om_layer_change(layer, "its indices become int64");
}

/* Gather picks whole slices, so one index serves every place along the other axes. */
static void gather(om_layer *layer, const om_node *node) {
  om_operand x = in(node, 0), indices = {NULL, in(node, 1).dims};
  int axis = om_node_axis(node, 0);
  if (om_same(node->op, "Gather") && axis >= 0) {
    om_numbers own = om_numbers_repeat(1, x.dims.count), all = x.dims;
    own.at[axis] = all.at[axis] = om_numbers_product(indices.dims);
    indices = om_broadcast_view(own, all);
  }
  om_layer_is(layer, &om_gather);
  widen_indices(layer, node);
  om_layer_tensor(layer, "x", (om_operand){x.type, x.dims, om_dense_strides(x.dims)});
  om_layer_tensor(layer, "indices", indices);
  om_layer_integer(layer, "axis", om_node_number(node, "axis", 0));
}

static void scatter(om_layer *layer, const om_node *node) {
  if (!om_same(om_node_word(node, "reduction", "none"), "add"))
    om_layer_refuse(layer, "opmatch scatters only by adding");
  om_layer_is(layer, &om_scatter_add);
  widen_indices(layer, node);
  om_layer_tensor(layer, "x", in(node, 2));
  om_layer_tensor(layer, "y", in(node, 0));
  om_layer_integer(layer, "axis", om_node_number(node, "axis", 0));
}

static void cast(om_layer *layer, const om_node *node) {
  start(layer, node, &om_copy);
  if (g_str_has_prefix(out(node).type, "float8") && om_node_number(node, "saturate", 1) != 0)
    om_layer_drop(layer, "saturation");
  if (om_same(out(node).type, "float8_e8m0fnu") &&
      !om_same(om_node_word(node, "round_mode", "up"), "nearest"))
    om_layer_drop(layer, "round_mode");
}

static void view(om_layer *layer, const om_node *node) {
  for (om_node part = *node; part.output < node->proto->n_outputs; part.output++) {
    if (part.output)
      om_layer_again(layer);
    om_operand x = om_node_view(&part), y = out(&part);
    x.type = y.type;
    for (int axis = 0; axis < x.strides.count; axis++)
      if (x.strides.at[axis] < 0)
        om_layer_refuse(layer, "opmatch has no negative strides");
    y.strides = om_dense_strides(y.dims);
    om_import_copy(layer, x.dims.count ? x : y, y);
  }
}

static void concat(om_layer *layer, const om_node *node) {
  int axis = om_node_axis(node, 1);
  double start = 0;
  for (size_t i = 0; i < node->proto->n_inputs; i++) {
    if (i)
      om_layer_again(layer);
    om_operand part = in(node, i);
    part.strides = om_dense_strides(part.dims);
    om_import_part(layer, part, out(node), axis, start);
    start += om_number_at(part.dims, axis);
  }
}

/* With three axes, the heads lie side by side in the last. */
static om_operand by_heads(const om_node *node, om_operand t, const char *attribute) {
  if (t.dims.count != 3)
    return t;
  double heads = om_node_number(node, attribute, NAN);
  t.dims = OM_NUMBERS(t.dims.at[0], t.dims.at[1], heads, t.dims.at[2] / heads);
  t.strides = om_dense_strides(t.dims);
  return om_swap_axes(t, 1, 2);
}

/* One of booleans becomes an additive one, and one that is too short is padded. */
static void attention_mask(om_layer *layer, om_numbers dims, om_operand k) {
  om_operand mask = {k.type, OM_NUMBERS(1, 1, 1, 1)};
  for (int axis = 1; axis <= MIN(dims.count, 4); axis++)
    mask.dims.at[4 - axis] = om_number_at(dims, -axis);
  mask.dims.at[3] = mask.dims.at[3] == 1 ? 1 : om_number_at(k.dims, 2);
  om_layer_tensor(layer, "mask", mask);
}

static void attention(om_layer *layer, const om_node *node) {
  om_layer_is(layer, &om_attention_fwd);
  om_layer_tensor(layer, "q", by_heads(node, in(node, 0), "q_num_heads"));
  om_layer_tensor(layer, "k", by_heads(node, in(node, 1), "kv_num_heads"));
  om_layer_tensor(layer, "v", by_heads(node, in(node, 2), "kv_num_heads"));
  om_layer_tensor(layer, "y", by_heads(node, out(node), "q_num_heads"));
  om_layer_integer(layer, "causal", om_node_number(node, "is_causal", 0) != 0);
  if (om_node_attribute(node, "scale"))
    om_layer_real(layer, "scale", om_node_number(node, "scale", NAN));
  if (om_node_number(node, "softcap", 0) != 0)
    om_layer_real(layer, "softcap", om_node_number(node, "softcap", 0));
  if (om_node_has_input(node, 3))
    attention_mask(layer, in(node, 3).dims, by_heads(node, in(node, 1), "kv_num_heads"));
  if (om_node_has_input(node, 4))
    om_layer_refuse(layer, "opmatch has no attention that appends to its cache");
  if (om_node_has_input(node, 6))
    om_layer_drop(layer, "lengths");
  if (om_node_number(node, "left_window_size", -1) >= 0 ||
      om_node_number(node, "right_window_size", -1) >= 0)
    om_layer_drop(layer, "window");
  if (om_node_attribute(node, "softmax_precision"))
    om_layer_drop(layer, "softmax_precision");
  if (om_node_has_output(node, 1) || om_node_has_output(node, 2))
    om_layer_drop(layer, "output of keys and values");
  if (om_node_has_output(node, 3))
    om_layer_drop(layer, "output of scores");
}

static void cross_entropy(om_layer *layer, const om_node *node) {
  start(layer, node, &om_cross_entropy);
  om_layer_integer(layer, "ignore_index", om_node_number(node, "ignore_index", -100));
  om_layer_change(layer, "the case is an unweighted mean, and has the gradient too");
}

om_translator *om_translator_for(const char *op) {
  static const struct {
    const char *names;
    om_translator *translate;
  } rows[] = {
      {"Conv ConvTranspose", conv},
      {"Gemm MatMul", gemm},
      {OM_QUANTISED_PRODUCTS, quantised_product},
      {"QuantizeLinear DequantizeLinear DynamicQuantizeLinear", quantize},
      {"BatchNormalization", batch_norm},
      {"LayerNormalization RMSNormalization SimplifiedLayerNormalization", layer_norm},
      {"Softmax LogSoftmax", softmax},
      {"MaxPool AveragePool GlobalMaxPool GlobalAveragePool", pool},
      {"MaxUnpool", unpool},
      {"Relu LeakyRelu Sigmoid Tanh Gelu Swish", activation},
      {"Add Sub Mul Div Max Sum", binary},
      {"ReduceSum ReduceMean ReduceMax ReduceMin", reduce},
      {"TopK", top_k},
      {"Gather GatherElements", gather},
      {"ScatterElements", scatter},
      {"Cast CastLike", cast},
      {"Transpose Slice Split Expand", view},
      {"Concat", concat},
      {"Attention", attention},
      {"SoftmaxCrossEntropyLoss", cross_entropy},
  };
  __auto_type row = OM_ROW_FOR(op, rows);
  return row ? row->translate : NULL;
}
