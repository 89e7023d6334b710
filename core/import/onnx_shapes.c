#include "core/import/onnx_shapes.h"

#include "core/import/onnx_geometry.h"
#include "core/import/words.h"

#define ORT "com.microsoft."

static const om_numbers NONE = {0};

static om_numbers dims_of(const om_node *node, size_t place) {
  return om_node_input(node, place)->dims;
}

static om_datum shaped(const om_node *node, om_numbers dims) {
  return om_datum_new(om_node_input(node, 0)->type, dims);
}

static om_datum same(const om_node *node) {
  return shaped(node, dims_of(node, 0));
}

static om_datum vector_of(int type, om_numbers contents) {
  return (om_datum){type, OM_NUMBERS(contents.count), contents};
}

/* How many elements a shape has, or -1 if they are too many to keep. */
static int small_count(om_numbers dims) {
  double count = om_numbers_product(dims);
  return count >= 0 && count <= OM_NUMBERS_ROOM ? (int)count : -1;
}

static om_numbers seen_through(const om_datum *datum, om_operand view) {
  int count = small_count(view.dims);
  if (count < 0 || !om_numbers_known(datum->contents))
    return OM_UNKNOWN;
  om_numbers contents = om_numbers_repeat(0, count), steps = om_dense_strides(view.dims);
  for (int i = 0; i < count; i++) {
    double place = view.offset;
    for (int axis = 0; axis < view.dims.count; axis++)
      place += fmod(floor(i / steps.at[axis]), view.dims.at[axis]) * view.strides.at[axis];
    int at = om_axis_of(place, datum->contents.count);
    contents.at[i] = at < 0 ? NAN : datum->contents.at[at];
  }
  return contents;
}

static om_datum viewed(const om_node *node) {
  om_operand view = om_node_view(node);
  return (om_datum){om_node_input(node, 0)->type, view.dims,
                    seen_through(om_node_input(node, 0), view)};
}

/* The first input's contents, in another shape. */
static om_datum reshaped(const om_node *node, om_numbers dims) {
  const om_datum *x = om_node_input(node, 0);
  bool fits = om_numbers_product(dims) == om_numbers_product(x->dims);
  return (om_datum){x->type, fits ? dims : OM_UNKNOWN, x->contents};
}

static om_datum identity(const om_node *node) {
  return reshaped(node, dims_of(node, 0));
}

static om_datum reshape(const om_node *node) {
  om_numbers x = dims_of(node, 0), dims = om_node_argument(node, "shape", 1, NONE);
  int open = -1;
  for (int axis = 0; axis < dims.count; axis++) {
    if (dims.at[axis] == 0 && om_node_number(node, "allowzero", 0) == 0)
      dims.at[axis] = om_number_at(x, axis);
    open = dims.at[axis] == -1 ? axis : open;
  }
  if (open >= 0)
    dims.at[open] = om_numbers_product(x) / -om_numbers_product(dims);
  return reshaped(node, dims);
}

static om_datum flatten(const om_node *node) {
  om_numbers x = dims_of(node, 0);
  int axis = om_node_number(node, "axis", 1) == x.count ? x.count : om_node_axis(node, 1);
  double rows = axis < 0 ? NAN : om_numbers_product(om_numbers_part(x, 0, axis));
  return reshaped(node, OM_NUMBERS(rows, om_numbers_product(om_numbers_from(x, axis))));
}

static bool names_axis(om_numbers axes, int axis, int rank) {
  for (int i = 0; i < axes.count; i++)
    if (om_axis_of(axes.at[i], rank) == axis)
      return true;
  return false;
}

static om_datum squeeze(const om_node *node) {
  om_numbers x = dims_of(node, 0), axes = om_node_argument(node, "axes", 1, NONE), dims = {0};
  for (int axis = 0; axis < x.count; axis++)
    if (axes.count ? !names_axis(axes, axis, x.count) : x.at[axis] != 1)
      om_numbers_push(&dims, x.at[axis]);
  return reshaped(node, om_numbers_known(axes) ? dims : OM_UNKNOWN);
}

static om_datum unsqueeze(const om_node *node) {
  om_numbers x = dims_of(node, 0), axes = om_node_argument(node, "axes", 1, NONE), dims = {0};
  for (int axis = 0, rank = x.count + axes.count, from = 0; axis < rank; axis++)
    om_numbers_push(&dims, names_axis(axes, axis, rank) ? 1 : om_number_at(x, from++));
  return reshaped(node, dims);
}

static om_datum constant(const om_node *node) {
  const Onnx__Attribute *value = om_node_attribute(node, "value");
  if (value && value->tensor)
    return om_datum_of_tensor(value->tensor);
  value = node->proto->n_attributes ? node->proto->attributes[0] : NULL;
  if (!value || !om_among(value->name, "value_int value_ints value_float value_floats"))
    return om_datum_new(0, OM_UNKNOWN);
  int type = strstr(value->name, "int") ? OM_ONNX_INT64 : OM_ONNX_FLOAT;
  if (!g_str_has_suffix(value->name, "s"))
    return (om_datum){type, NONE, OM_NUMBERS(om_node_number(node, value->name, NAN))};
  return (om_datum){type, OM_NUMBERS((double)(value->n_integers + value->n_reals)),
                    om_node_list(node, value->name, NONE)};
}

static om_datum constant_of_shape(const om_node *node) {
  om_datum one =
      om_node_attribute(node, "value") ? constant(node) : vector_of(OM_ONNX_FLOAT, OM_NUMBERS(0));
  om_numbers dims = om_node_input(node, 0)->contents;
  return (om_datum){one.type, dims, seen_through(&one, (om_operand){NULL, dims})};
}

static om_datum shape(const om_node *node) {
  om_numbers x = dims_of(node, 0);
  double start = om_node_number(node, "start", 0), end = om_node_number(node, "end", x.count);
  start = fmin(fmax(start < 0 ? start + x.count : start, 0), x.count);
  end = fmin(fmax(end < 0 ? end + x.count : end, 0), x.count);
  return vector_of(OM_ONNX_INT64, om_numbers_part(x, (int)start, (int)end));
}

static om_datum size(const om_node *node) {
  return (om_datum){OM_ONNX_INT64, NONE, OM_NUMBERS(om_numbers_product(dims_of(node, 0)))};
}

static om_datum range(const om_node *node) {
  double start = om_number_at(om_node_input(node, 0)->contents, 0);
  double step = om_number_at(om_node_input(node, 2)->contents, 0);
  double count = ceil((om_number_at(om_node_input(node, 1)->contents, 0) - start) / step);
  om_datum out = shaped(node, OM_NUMBERS(count < 0 ? 0 : count));
  if (small_count(out.dims) >= 0)
    for (out.contents = NONE; out.contents.count < small_count(out.dims);)
      om_numbers_push(&out.contents, start + out.contents.count * step);
  return out;
}

static double as_type(int type, double value) {
  return isnan(value)            ? value
         : type == OM_ONNX_BOOL  ? value != 0
         : type == OM_ONNX_FLOAT ? (float)value
         : om_onnx_is_real(type) ? value
                                 : trunc(value);
}

/* Exporters compute shapes with these. The others give NaN. */
static double evaluate(const om_node *node, double a, double b, double c) {
  bool truncates = om_node_number(node, "fmod", 0) != 0;
  const struct {
    const char *names;
    double value;
  } results[] = {{"Cast CastLike", a},
                 {"Add", a + b},
                 {"Sub", a - b},
                 {"Mul And", a * b},
                 {"Div", a / b},
                 {"Mod", truncates ? fmod(a, b) : a - b * floor(a / b)},
                 {"Pow", pow(a, b)},
                 {"Min", fmin(fmin(a, b), c)},
                 {"Max Or", fmax(fmax(a, b), c)},
                 {"Neg", -a},
                 {"Abs", fabs(a)},
                 {"Floor", floor(a)},
                 {"Ceil", ceil(a)},
                 {"Sqrt", sqrt(a)},
                 {"Not", a == 0},
                 {"Equal", a == b},
                 {"Less", a < b},
                 {"Greater", a > b},
                 {"LessOrEqual", a <= b},
                 {"GreaterOrEqual", a >= b},
                 {"Where", a != 0 ? b : c}};
  __auto_type row = OM_ROW_FOR(node->op, results);
  return row ? row->value : NAN;
}

/* Over the first `count` inputs. */
static om_datum combined(const om_node *node, int type, size_t count) {
  om_datum out = om_datum_new(type, dims_of(node, 0));
  for (size_t i = 1; i < count; i++)
    out.dims = om_broadcast(out.dims, dims_of(node, i));
  /* Before opset 7, the second input was lined up with the first at that axis. */
  if (count > 1 && om_node_attribute(node, "axis"))
    out.dims = dims_of(node, 0);
  om_numbers in[3] = {0};
  for (size_t i = 0; i < count; i++)
    if (i == G_N_ELEMENTS(in) ||
        !om_numbers_known(in[i] = seen_through(om_node_input(node, i),
                                               om_broadcast_view(dims_of(node, i), out.dims))))
      return out;
  out.contents = in[0];
  for (int i = 0; i < in[0].count; i++)
    out.contents.at[i] =
        as_type(type, evaluate(node, in[0].at[i], om_number_at(in[1], i), om_number_at(in[2], i)));
  return out;
}

static om_datum arithmetic(const om_node *node) {
  return combined(node, om_node_input(node, om_same(node->op, "Where"))->type,
                  node->proto->n_inputs);
}

static om_datum comparison(const om_node *node) {
  return combined(node, OM_ONNX_BOOL, node->proto->n_inputs);
}

static int type_named(const om_node *node, const char *attribute, int absent) {
  const Onnx__Attribute *type = om_node_attribute(node, attribute);
  return type && type->integer > 0 ? (int)MIN(type->integer, INT32_MAX) : absent;
}

static om_datum cast(const om_node *node) {
  return combined(node, type_named(node, "to", om_node_input(node, 1)->type), 1);
}

static om_datum quantize(const om_node *node) {
  int type = om_same(node->op, "DequantizeLinear") ? om_node_input(node, 1)->type
             : om_node_has_input(node, 2)          ? om_node_input(node, 2)->type
                                                   : OM_ONNX_UINT8;
  return om_datum_new(type_named(node, "output_dtype", type), dims_of(node, 0));
}

static om_datum concat(const om_node *node) {
  om_datum out = *om_node_input(node, 0);
  int axis = om_node_axis(node, 1);
  if (axis < 0)
    return shaped(node, OM_UNKNOWN);
  for (size_t i = 1; i < node->proto->n_inputs; i++) {
    out.dims.at[axis] += om_number_at(dims_of(node, i), axis);
    out.contents = om_numbers_join(out.contents, om_node_input(node, i)->contents);
  }
  return axis ? shaped(node, out.dims) : out;
}

static om_datum gather(const om_node *node) {
  const om_datum *x = om_node_input(node, 0), *indices = om_node_input(node, 1);
  int axis = om_node_axis(node, 0);
  om_numbers head = om_numbers_join(om_numbers_part(x->dims, 0, axis), indices->dims);
  om_datum out = shaped(node, axis < 0 ? OM_UNKNOWN
                                       : om_numbers_join(head, om_numbers_from(x->dims, axis + 1)));
  if (x->dims.count == 1 && om_numbers_known(x->contents)) {
    out.contents = indices->contents;
    for (int i = 0; i < out.contents.count; i++) {
      int place = om_axis_of(out.contents.at[i], x->contents.count);
      out.contents.at[i] = place < 0 ? NAN : x->contents.at[place];
    }
  }
  return out;
}

static om_datum gather_elements(const om_node *node) {
  return shaped(node, dims_of(node, 1));
}

static om_datum gather_slices(const om_node *node) {
  om_numbers x = dims_of(node, 0), indices = dims_of(node, 1);
  int taken =
      om_axis_of(om_node_number(node, "batch_dims", 0) + om_number_at(indices, -1), x.count + 1);
  return shaped(node, taken < 0 ? OM_UNKNOWN
                                : om_numbers_join(om_numbers_part(indices, 0, indices.count - 1),
                                                  om_numbers_from(x, taken)));
}

/* The second output of these is indices. */
static om_datum or_indices(const om_node *node, om_datum out) {
  return om_datum_new(node->output ? OM_ONNX_INT64 : out.type, out.dims);
}

static om_datum top_k(const om_node *node) {
  double k = om_node_number(node, "k", om_number_at(om_node_input(node, 1)->contents, 0));
  om_datum out = same(node);
  int axis = om_node_axis(node, -1);
  out.dims.at[MAX(axis, 0)] = axis < 0 ? NAN : k;
  return or_indices(node, out);
}

static om_datum windowed(const om_node *node) {
  om_numbers sizes, x = dims_of(node, 0), w = dims_of(node, 1);
  om_node_window(node, &sizes);
  if (om_same(node->op, "MaxUnpool") && om_node_has_input(node, 2))
    return shaped(node, om_node_input(node, 2)->contents);
  double channels = om_same(node->op, "Conv") ? om_number_at(w, 0)
                    : om_same(node->op, "ConvTranspose")
                        ? om_number_at(w, 1) * om_node_number(node, "group", 1)
                        : om_number_at(x, 1);
  return or_indices(node,
                    shaped(node, om_numbers_join(OM_NUMBERS(om_number_at(x, 0), channels), sizes)));
}

static om_datum matmul(const om_node *node) {
  om_numbers c = om_product_dims(om_node_matrix(node, 0).dims, om_node_matrix(node, 1).dims);
  om_numbers dims = om_numbers_part(c, 0, c.count - 2);
  for (int side = 0; side < 2; side++)
    if (dims_of(node, side).count != 1)
      om_numbers_push(&dims, om_number_at(c, side - 2));
  return shaped(node, om_numbers_known(c) ? dims : c);
}

static om_datum reduce(const om_node *node) {
  uint64_t axes;
  om_numbers kept = om_node_reduced(node, &axes), dims = {0};
  for (int axis = 0; axis < kept.count; axis++)
    if (om_node_number(node, "keepdims", 1) != 0 || !(axes >> axis & 1))
      om_numbers_push(&dims, kept.at[axis]);
  om_datum out =
      g_str_has_prefix(node->op, "Arg") ? om_datum_new(OM_ONNX_INT64, dims) : shaped(node, dims);
  if (om_same(node->op, "ReduceProd") && small_count(dims) == 1)
    out.contents = OM_NUMBERS(om_numbers_product(om_node_input(node, 0)->contents));
  return out;
}

/* The values belong to these axes, or to all if none is named. */
static om_datum resized(const om_node *node, om_numbers axes, om_numbers values,
                        double (*resize)(double size, om_numbers values, int place)) {
  om_datum out = same(node);
  for (int i = 0; i < (axes.count ? axes.count : out.dims.count); i++) {
    int axis = axes.count ? om_axis_of(axes.at[i], out.dims.count) : i;
    if (axis < 0)
      return shaped(node, OM_UNKNOWN);
    out.dims.at[axis] = resize(out.dims.at[axis], values, i);
  }
  return out;
}

static double padded(double size, om_numbers pads, int place) {
  return size + om_number_at(pads, place) + om_number_at(pads, pads.count / 2 + place);
}

static double repeated(double size, om_numbers repeats, int place) {
  return size * om_number_at(repeats, place);
}

/* In floats, as runtimes compute it: ten times 0.7 is then 7. */
static double scaled(double size, om_numbers scales, int place) {
  return floorf((float)size * (float)om_number_at(scales, place));
}

static double replaced(G_GNUC_UNUSED double size, om_numbers sizes, int place) {
  return om_number_at(sizes, place);
}

static om_datum pad(const om_node *node) {
  return resized(node, om_node_argument(node, "axes", 3, NONE),
                 om_node_argument(node, "pads", 1, NONE), padded);
}

static om_datum tile(const om_node *node) {
  return resized(node, NONE, om_node_input(node, 1)->contents, repeated);
}

static om_datum resize(const om_node *node) {
  om_numbers axes = om_node_list(node, "axes", NONE),
             sizes = om_node_argument(node, "sizes", 3, NONE);
  size_t scales = om_same(node->op, "Upsample") || node->opset < 11 ? 1 : 2;
  bool crops =
      om_same(om_node_word(node, "coordinate_transformation_mode", ""), "tf_crop_and_resize");
  if (sizes.count ? !om_same(om_node_word(node, "keep_aspect_ratio_policy", "stretch"), "stretch")
                  : crops)
    return shaped(node, OM_UNKNOWN);
  return sizes.count ? resized(node, axes, sizes, replaced)
                     : resized(node, axes, om_node_argument(node, "scales", scales, NONE), scaled);
}

static om_datum move_blocks(const om_node *node) {
  double block = om_node_number(node, "blocksize", NAN);
  double factor = om_same(node->op, "DepthToSpace") ? block : 1 / block;
  om_datum out =
      resized(node, NONE, OM_NUMBERS(1, 1 / (factor * factor), factor, factor), repeated);
  for (int axis = 0; axis < out.dims.count; axis++)
    out.dims.at[axis] = round(out.dims.at[axis]);
  return out;
}

static om_datum recurrent(const om_node *node) {
  om_numbers x = dims_of(node, 0), weights = dims_of(node, 2);
  double ways = om_number_at(weights, 0),
         hidden = om_node_number(node, "hidden_size", om_number_at(weights, 2));
  double first = om_number_at(x, 0), second = om_number_at(x, 1);
  if (om_node_number(node, "layout", 0) != 0)
    return shaped(node, node->output ? OM_NUMBERS(first, ways, hidden)
                                     : OM_NUMBERS(first, second, ways, hidden));
  return shaped(node, om_numbers_from(OM_NUMBERS(first, ways, second, hidden), node->output > 0));
}

static om_datum attention(const om_node *node) {
  om_datum out = same(node);
  double size = om_number_at(dims_of(node, 2), -1);
  if (out.dims.count == 3)
    size =
        size / om_node_number(node, "kv_num_heads", NAN) * om_node_number(node, "q_num_heads", NAN);
  out.dims.at[MAX(out.dims.count - 1, 0)] = size;
  return out;
}

static om_datum loss(const om_node *node) {
  return shaped(node,
                om_same(om_node_word(node, "reduction", "mean"), "none") ? dims_of(node, 1) : NONE);
}

static om_datum typed_like(const om_node *node) {
  return om_datum_new(type_named(node, "dtype", om_node_input(node, 0)->type), dims_of(node, 0));
}

static om_datum drawn(const om_node *node) {
  return om_datum_new(type_named(node, "dtype", OM_ONNX_FLOAT), om_node_list(node, "shape", NONE));
}

/* The values, and then their scale and zero point. */
static om_datum quantize_dynamically(const om_node *node) {
  return om_datum_new(node->output == 1 ? OM_ONNX_FLOAT : OM_ONNX_UINT8,
                      node->output ? NONE : dims_of(node, 0));
}

/* An op on integers has the shape of its float twin, whose second operand may stand elsewhere. */
static om_datum quantized(const om_node *node) {
  static const struct {
    const char *names, *twin;
    size_t second;
    int type; /* 0 for that of the first input */
  } twins[] = {
      {"MatMulInteger", "MatMul", 1, OM_ONNX_INT32},
      {"ConvInteger", "Conv", 1, OM_ONNX_INT32},
      {"QLinearMatMul", "MatMul", 3},
      {"QLinearConv", "Conv", 3},
      {ORT "DynamicQuantizeMatMul " ORT "MatMulIntegerToFloat", "MatMul", 1, OM_ONNX_FLOAT},
      {ORT "QLinearAdd " ORT "QLinearMul", "Add", 3},
      {ORT "QLinearGlobalAveragePool", "GlobalAveragePool"},
      {ORT "QLinearAveragePool", "AveragePool"},
  };
  __auto_type row = OM_ROW_FOR(node->op, twins);
  Onnx__Node proto = *node->proto;
  proto.n_inputs = MIN(proto.n_inputs, 2);
  om_node twin = {&proto, row->twin, node->opset,
                  (const om_datum *[]){om_node_input(node, 0), om_node_input(node, row->second)}};
  om_datum out = om_shape_rule_for(&twin)(&twin);
  bool channels_last = om_node_number(node, "channels_last", 0) != 0;
  return om_datum_new(row->type ? row->type : out.type, channels_last ? OM_UNKNOWN : out.dims);
}

static om_datum packed_matmul(const om_node *node) {
  om_datum out = same(node);
  out.dims.at[MAX(out.dims.count - 1, 0)] = om_node_number(node, "N", NAN);
  return out;
}

/* The second and third outputs are statistics; the fourth is the sum that was normalised. */
static om_datum skip_norm(const om_node *node) {
  return node->output % 3 ? shaped(node, OM_UNKNOWN) : same(node);
}

static om_datum one_hot(const om_node *node) {
  om_numbers x = dims_of(node, 0);
  int axis = om_axis_of(om_node_number(node, "axis", -1), x.count + 1);
  om_numbers head = om_numbers_part(x, 0, axis);
  om_numbers_push(&head, axis < 0 ? NAN : trunc(om_number_at(om_node_input(node, 1)->contents, 0)));
  return om_datum_new(om_node_input(node, 2)->type,
                      om_numbers_join(head, om_numbers_from(x, axis)));
}

static om_datum grid_sample(const om_node *node) {
  om_numbers grid = dims_of(node, 1);
  return shaped(node, om_numbers_join(om_numbers_part(dims_of(node, 0), 0, 2),
                                      om_numbers_part(grid, 1, grid.count - 1)));
}

static om_datum roi_align(const om_node *node) {
  return shaped(node,
                OM_NUMBERS(om_number_at(dims_of(node, 1), 0), om_number_at(dims_of(node, 0), 1),
                           om_node_number(node, "output_height", 1),
                           om_node_number(node, "output_width", 1)));
}

static om_datum spectrogram(const om_node *node) {
  om_numbers x = dims_of(node, 0);
  double step = om_number_at(om_node_input(node, 1)->contents, 0);
  double frame = om_number_at(
      om_node_has_input(node, 3) ? om_node_input(node, 3)->contents : dims_of(node, 2), 0);
  return shaped(
      node, OM_NUMBERS(om_number_at(x, 0), floor((om_number_at(x, 1) - frame) / step) + 1,
                       om_node_number(node, "onesided", 1) != 0 ? floor(frame / 2) + 1 : frame, 2));
}

/* Only an equation that names its output's axes, and has no ellipsis. */
static om_datum einsum(const om_node *node) {
  const char *equation = om_node_word(node, "equation", ""), *arrow = strstr(equation, "->");
  if (!arrow || strchr(equation, '.'))
    return shaped(node, OM_UNKNOWN);
  double sizes[UCHAR_MAX + 1] = {0};
  int input = 0, axis = 0;
  for (const char *at = equation; at < arrow; at++)
    if (*at == ',')
      input++, axis = 0;
    else if (*at != ' ')
      sizes[(guchar)*at] = fmax(sizes[(guchar)*at], om_number_at(dims_of(node, input), axis++));
  om_numbers dims = {0};
  for (const char *at = arrow + 2; *at; at++)
    if (*at != ' ')
      om_numbers_push(&dims, sizes[(guchar)*at]);
  return shaped(node, dims);
}

static om_datum found_places(const om_node *node) {
  return om_datum_new(OM_ONNX_INT64, om_same(node->op, "NonZero")
                                         ? OM_NUMBERS(MAX(dims_of(node, 0).count, 1), NAN)
                                         : OM_NUMBERS(NAN, 3));
}

/* Along an axis, or else of all the elements. */
static om_datum selection(const om_node *node) {
  om_datum out = same(node);
  if (om_node_axis(node, NAN) < 0)
    return shaped(node, OM_NUMBERS(NAN));
  out.dims.at[om_node_axis(node, NAN)] = NAN;
  return out;
}

static const struct {
  const char *names;
  om_shape_rule *rule;
  size_t more_outputs; /* that it knows, after the first */
} RULES[] = {
    {"Acos Acosh Asin Asinh Atan Atanh BatchNormalization BitwiseNot Celu Clip Cos Cosh CumSum "
     "Dropout "
     "CumProd Elu Erf Exp Expm1 Log1p Gelu GroupNormalization HardSigmoid HardSwish Hardmax "
     "InstanceNormalization LRN "
     "LayerNormalization LeakyRelu Log LogSoftmax LpNormalization MeanVarianceNormalization Mish "
     "PRelu "
     "RMSNormalization Reciprocal Relu ReverseSequence RotaryEmbedding Round Scatter "
     "ScatterElements "
     "ScatterND Selu Shrink Sigmoid Sign SimplifiedLayerNormalization Sin Sinh Softmax Softplus "
     "Softsign Swish Tan Tanh TensorScatter ThresholdedRelu Trilu",
     same},
    {ORT "BiasAdd " ORT "BiasGelu " ORT "BiasSoftmax " ORT "FastGelu " ORT "GroupNorm " ORT
         "QLinearLeakyRelu " ORT "QLinearSigmoid " ORT "QLinearSoftmax " ORT "QuickGelu " ORT
         "RotaryEmbedding",
     same},
    {ORT "SkipLayerNormalization " ORT "SkipSimplifiedLayerNormalization", skip_norm, 3},
    {"Bernoulli EyeLike RandomNormalLike RandomUniformLike", typed_like},
    {"RandomNormal RandomUniform", drawn},
    {"DynamicQuantizeLinear", quantize_dynamically, 2},
    {"MatMulInteger ConvInteger QLinearMatMul QLinearConv " ORT "DynamicQuantizeMatMul " ORT
     "MatMulIntegerToFloat " ORT "QLinearAdd " ORT "QLinearMul " ORT "QLinearGlobalAveragePool " ORT
     "QLinearAveragePool",
     quantized},
    {ORT "MatMulNBits " ORT "MatMulBnb4", packed_matmul},
    {"OneHot", one_hot},
    {"GridSample", grid_sample},
    {"RoiAlign", roi_align},
    {"STFT", spectrogram},
    {"Einsum", einsum},
    {"NonZero NonMaxSuppression", found_places},
    {"Compress Unique", selection},
    {"Abs Add BitShift BitwiseAnd BitwiseOr BitwiseXor Ceil Div Floor Max Mean Min Mod Mul Neg Pow "
     "Sqrt "
     "Sub Sum Where",
     arithmetic},
    {"And Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Not Or Xor", comparison},
    {"Cast CastLike", cast},
    {"QuantizeLinear DequantizeLinear", quantize},
    {"Identity", identity},
    {"Reshape", reshape},
    {"Flatten", flatten},
    {"Squeeze", squeeze},
    {"Unsqueeze", unsqueeze},
    {"Transpose Slice Expand", viewed},
    {"Split", viewed, INT32_MAX},
    {"Constant", constant},
    {"ConstantOfShape", constant_of_shape},
    {"Shape", shape},
    {"Size", size},
    {"Range", range},
    {"Concat", concat},
    {"Gather", gather},
    {"GatherElements", gather_elements},
    {"GatherND", gather_slices},
    {"TopK", top_k, 1},
    {"Conv ConvTranspose AveragePool LpPool MaxUnpool GlobalAveragePool GlobalMaxPool GlobalLpPool",
     windowed},
    {"MaxPool", windowed, 1},
    {"Gemm MatMul", matmul},
    {"ArgMax ArgMin ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin "
     "ReduceProd ReduceSum ReduceSumSquare",
     reduce},
    {"Pad", pad},
    {"Tile", tile},
    {"Resize Upsample", resize},
    {"DepthToSpace SpaceToDepth", move_blocks},
    {"RNN GRU LSTM " ORT "DynamicQuantizeLSTM", recurrent, 2},
    {"Attention", attention},
    {"SoftmaxCrossEntropyLoss NegativeLogLikelihoodLoss", loss},
};

om_shape_rule *om_shape_rule_for(const om_node *node) {
  __auto_type row = OM_ROW_FOR(node->op, RULES);
  return row && node->output <= row->more_outputs ? row->rule : NULL;
}

bool om_keeps_first_shape(const om_node *node) {
  return om_shape_rule_for(node) == same && !om_node_input(node, 0)->lost_at;
}

bool om_has_open_length(const om_node *node) {
  return om_among(node->op, "Compress NonMaxSuppression NonZero Range TopK Unique");
}
