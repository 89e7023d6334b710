#include "core/import/onednn_ops.h"

#include "core/import/families.h"
#include "core/import/onednn_line.h"
#include "core/import/words.h"
#include "core/tensor/types.h"

typedef const om_onednn_line *logged;

static bool is_backward(logged r) {
  return g_str_has_prefix(r->pass, "backward");
}

static om_operand operand(om_layer *layer, logged r, const char *names, om_numbers dims) {
  return om_onednn_operand(layer, om_onednn_tensor(r, names, 0), dims);
}

/* Describes only the type of a small tensor. Returns whether the primitive has it. */
static bool small_tensor(om_layer *layer, logged r, const char *theirs, const char *ours) {
  if (om_onednn_tensor(r, theirs, 0))
    om_layer_tensor(layer, ours, operand(layer, r, theirs, (om_numbers){0}));
  return om_onednn_tensor(r, theirs, 0) != NULL;
}

static om_numbers image(logged r, const char *channels, char side) {
  return om_numbers_join(OM_NUMBERS(om_onednn_size(r, "mb", NAN), om_onednn_size(r, channels, NAN)),
                         om_onednn_spatial(r, side, NAN));
}

static om_window window_of(logged r) {
  om_window window = {om_onednn_spatial(r, 'k', NAN), om_onednn_spatial(r, 's', NAN),
                      om_onednn_spatial(r, 'p', NAN), .dilation = om_onednn_spatial(r, 'd', 0)};
  for (int axis = 0; axis < window.dilation.count; axis++)
    window.dilation.at[axis]++; /* oneDNN counts the gaps between taps */
  return window;
}

static void mark_weights(om_layer *layer, logged r, const char *tensor) {
  if (om_same(r->pass, "forward_inference"))
    om_layer_constant(layer, tensor);
}

/* Both kinds hold their weights as [groups,] dst's channels, src's channels, kernel. */
static void convolution(om_layer *layer, logged r) {
  bool transposed = om_same(r->primitive, "deconvolution");
  bool grouped = !isnan(om_onednn_size(r, "g", NAN));
  double groups = om_onednn_size(r, "g", 1);
  om_window window = window_of(r);
  om_numbers channels = OM_NUMBERS(groups, om_onednn_size(r, "oc", NAN) / groups,
                                   om_onednn_size(r, "ic", NAN) / groups);
  om_operand src = operand(layer, r, "src", image(r, "ic", 'i'));
  om_operand dst = operand(layer, r, om_onednn_tensor(r, "src_fused", 0) ? "src_fused" : "dst",
                           image(r, "oc", 'o'));
  om_operand w =
      operand(layer, r, "wei", om_numbers_join(om_numbers_from(channels, !grouped), window.kernel));
  w = transposed ? om_swap_axes(w, grouped, grouped + 1) : w;
  w = grouped ? om_layer_merge(layer, w, 0, 2) : w;
  const om_op *op = om_same(r->pass, "backward_weights") ? &om_conv_wgrad
                    : is_backward(r) != transposed       ? &om_conv_dgrad
                                                         : &om_conv_fwd;
  om_import_conv(layer, op, transposed ? dst : src, w, transposed ? src : dst, window);
  mark_weights(layer, r, "w");
  if (om_same(r->pass, "backward_data") || !small_tensor(layer, r, "bia", "bias dbias"))
    return;
  if (transposed)
    om_layer_drop(layer, "bias");
  else
    om_layer_integer(layer, "bias", 1);
}

static void inner_product(om_layer *layer, logged r) {
  om_numbers dims = image(r, "ic", 'i');
  om_operand src = om_layer_merge(layer, operand(layer, r, "src", dims), 1, dims.count);
  dims.at[0] = om_onednn_size(r, "oc", NAN);
  om_operand w = om_layer_merge(layer, operand(layer, r, "wei", dims), 1, dims.count);
  om_operand dst = operand(layer, r, "dst", OM_NUMBERS(src.dims.at[0], dims.at[0]));
  for (om_operand **m = (om_operand *[]){&src, &w, &dst, NULL}; *m; m++)
    (*m)->strides = (*m)->strides.count ? (*m)->strides : om_dense_strides((*m)->dims);
  if (om_same(r->pass, "backward_data")) {
    om_import_gemm(layer, dst, w, src);
  } else if (is_backward(r)) {
    om_import_gemm(layer, om_swap_axes(dst, 0, 1), src, w);
    if (om_onednn_tensor(r, "bia", 0))
      om_layer_drop(layer, "bias");
  } else {
    om_import_gemm(layer, src, om_swap_axes(w, 0, 1), dst);
    mark_weights(layer, r, "b");
    om_layer_integer(layer, "bias", small_tensor(layer, r, "bia", "bias"));
  }
}

static void matmul(om_layer *layer, logged r) {
  om_numbers a = om_onednn_shape(r, 0), b = om_onednn_shape(r, 1);
  double k = om_onednn_size(r, "k", NAN), batch = om_onednn_size(r, "b", NAN);
  if (!isnan(k)) { /* the oldest form: b2m3n4k5 */
    a = om_numbers_from(OM_NUMBERS(batch, om_onednn_size(r, "m", NAN), k), isnan(batch) != 0);
    b = om_numbers_from(OM_NUMBERS(batch, k, om_onednn_size(r, "n", NAN)), isnan(batch) != 0);
  }
  om_import_gemm(layer, operand(layer, r, "src_a src", a), operand(layer, r, "src_b wei", b),
                 operand(layer, r, "dst", om_product_dims(a, b)));
  const char *bias = om_onednn_tensor(r, "bia", 0), *mask = bias ? strstr(bias, "_mask") : NULL;
  /* The mask has a bit for each axis along which the bias is longer than 1. */
  double along_rows = om_number_at(b, -1) == 1 ? 0 : exp2(b.count - 1);
  if (mask && g_ascii_strtod(mask + strlen("_mask"), NULL) != along_rows)
    om_layer_change(layer, "its bias is not one value a column, and is not carried over");
  else
    om_layer_integer(layer, "bias", small_tensor(layer, r, "bia", "bias"));
}

static void pooling(om_layer *layer, logged r) {
  static const struct {
    const char *names;
    om_mergeding kind;
  } kinds[] = {{"pooling_max", OM_MAXIMUM},
               {"pooling_avg_include_padding", OM_MEAN_WITH_PADDING},
               {"pooling_avg_exclude_padding pooling_avg", OM_MEAN_WITHOUT_PADDING}};
  __auto_type row = OM_ROW_FOR(om_onednn_detail(r, "alg"), kinds);
  if (!row)
    return;
  om_import_pool(layer, row->kind, is_backward(r), operand(layer, r, "src", image(r, "ic", 'i')),
                 operand(layer, r, "dst", image(r, "ic", 'o')), window_of(r));
  if (om_layer_takes(layer, "indices")) /* the workspace holds each maximum's place */
    om_layer_integer(layer, "indices", om_onednn_tensor(r, "ws", 0) != NULL);
}

/* For primitives whose tensors all have one shape. Each of ours takes the nearest that is logged.
 */
static void same_shapes(om_layer *layer, logged r, om_numbers dims) {
  om_layer_tensor(layer, "x", operand(layer, r, "src data", dims));
  om_layer_tensor(layer, "y", operand(layer, r, "dst data", dims));
  if (!is_backward(r))
    return;
  om_layer_tensor(layer, "dy", operand(layer, r, "diff_dst dst diff", dims));
  om_layer_tensor(layer, "dx", operand(layer, r, "diff_src src diff", dims));
}

static void normalization(om_layer *layer, logged r) {
  const char *flags = om_onednn_detail(r, "flags");
  bool batch = om_same(r->primitive, "batch_normalization"), rms = strchr(flags, 'M');
  bool given_statistics = strchr(flags, 'G');
  if (is_backward(r))
    om_layer_is(layer, batch ? &om_batchnorm_bwd : rms ? &om_rmsnorm_bwd : &om_layernorm_bwd);
  else if (batch)
    om_layer_is(layer, given_statistics ? &om_batchnorm_infer : &om_batchnorm_fwd);
  else
    om_layer_is(layer, rms ? &om_rmsnorm_fwd : &om_layernorm_fwd);
  same_shapes(layer, r, batch ? image(r, "ic", 'i') : om_onednn_shape(r, 0));
  /* Where the log leaves their type out, oneDNN takes only f32. */
  if (!batch && !small_tensor(layer, r, "scale", "scale shift dscale dshift"))
    om_layer_tensor(layer, "scale shift dscale dshift", (om_operand){"f32"});
  om_layer_change(layer, "its eps is not in the log, so the case has the default");
  if (given_statistics && (!batch || is_backward(r)))
    om_layer_drop(layer, "use of given statistics");
  if (strpbrk(flags, "RA"))
    om_layer_drop(layer, strchr(flags, 'A') ? "fused sum with relu" : "fused relu");
  if (!strchr(flags, 'S') && !(strchr(flags, 'C') && (rms || strchr(flags, 'H'))))
    om_layer_change(layer, "the case has a scale or a shift that it lacks");
  else if (om_same(r->pass, "backward_data"))
    om_layer_change(layer, "the case has the gradients of scale and shift too");
}

static void softmax(om_layer *layer, logged r) {
  om_layer_is(layer, is_backward(r) ? &om_softmax_bwd : &om_softmax_fwd);
  same_shapes(layer, r, om_onednn_shape(r, 0));
  om_layer_list(layer, "axis", om_numbers_parse(om_onednn_detail(r, "axis"), ""));
  om_layer_integer(layer, "log",
                   om_same(r->primitive, "logsoftmax") ||
                       strstr(om_onednn_detail(r, "alg"), "log"));
}

static const char *function_of(om_layer *layer, logged r) {
  static const om_synonym functions[] = {
      {"eltwise_relu eltwise_relu_use_dst_for_bwd", "relu"},
      {"eltwise_logistic eltwise_logistic_use_dst_for_bwd", "sigmoid"},
      {"eltwise_tanh eltwise_tanh_use_dst_for_bwd", "tanh"},
      {"eltwise_gelu_erf", "gelu"},
      {"eltwise_gelu_tanh", "gelu_tanh"},
      {"eltwise_swish", "silu"},
      {"binary_add", "add"},
      {"binary_sub", "sub"},
      {"binary_mul", "mul"},
      {"binary_div", "div"},
      {"binary_max reduction_max", "max"},
      {"reduction_min", "min"},
      {"reduction_sum", "sum"},
      {"reduction_mean", "mean"}};
  const char *algorithm = om_onednn_detail(r, "alg");
  layer->what = *algorithm ? algorithm : layer->what;
  return OM_OUR_WORD(algorithm, functions, NULL);
}

static void eltwise(om_layer *layer, logged r) {
  const char *fn = function_of(layer, r);
  double alpha = g_ascii_strtod(om_onednn_detail(r, "alpha"), NULL);
  if (om_same(fn, "silu") && alpha != 1)
    om_layer_refuse(layer, "it is silu only with alpha=1");
  om_import_activation(layer, is_backward(r), fn, alpha);
  same_shapes(layer, r, om_onednn_shape(r, 0));
}

static om_operand source(om_layer *layer, logged r, int place, om_numbers dims) {
  return om_onednn_operand(layer, om_onednn_tensor(r, "src", place), dims);
}

static void binary(om_layer *layer, logged r) {
  om_numbers a = om_onednn_shape(r, 0), b = om_onednn_shape(r, 1);
  om_import_binary(layer, function_of(layer, r), source(layer, r, 0, a), source(layer, r, 1, b),
                   operand(layer, r, "dst", om_broadcast(a, b)));
}

static void sum(om_layer *layer, logged r) {
  om_numbers dims = om_onednn_shape(r, 0);
  if (om_onednn_tensor(r, "src", 2) || !om_onednn_tensor(r, "src", 1))
    om_layer_refuse(layer, "opmatch adds only two tensors at a time");
  om_import_binary(layer, "add", source(layer, r, 0, dims), source(layer, r, 1, dims),
                   operand(layer, r, "dst", dims));
  om_layer_change(layer, "its scales are not in the log, and are taken as 1");
}

static void reduction(om_layer *layer, logged r) {
  om_import_reduce(layer, function_of(layer, r), source(layer, r, 0, om_onednn_shape(r, 0)),
                   operand(layer, r, "dst", om_onednn_shape(r, 1)));
}

static void reorder(om_layer *layer, logged r) {
  om_numbers dims = om_onednn_shape(r, 0);
  om_operand x = source(layer, r, 0, dims), y = operand(layer, r, "dst", dims);
  if (!x.strides.count || !y.strides.count)
    om_layer_refuse(layer, "it copies to or from a blocked layout");
  om_import_copy(layer, x, y);
}

static void concat(om_layer *layer, logged r) {
  om_numbers whole = om_onednn_shape(r, 0);
  int axis =
      om_axis_of(om_number_at(om_numbers_parse(om_onednn_detail(r, "axis"), ""), 0), whole.count);
  if (axis < 0) {
    om_layer_refuse(layer, "its axis is missing, or cannot be read");
    return;
  }
  int parts = 1;
  for (; om_onednn_tensor(r, "src", parts); parts++)
    whole.at[axis] += om_number_at(om_onednn_shape(r, parts), axis);
  double start = 0;
  for (int i = 0; i < parts; i++) {
    if (i)
      om_layer_again(layer);
    om_operand part = source(layer, r, i, om_onednn_shape(r, i));
    om_import_part(layer, part, operand(layer, r, "dst", whole), axis, start);
    start += om_number_at(part.dims, axis);
  }
}

static void attention(om_layer *layer, logged r) {
  const char *mask = om_onednn_detail(r, "msk");
  om_numbers q = om_onednn_shape(r, 0);
  om_layer_is(layer, is_backward(r) ? NULL : &om_attention_fwd);
  om_layer_tensor(layer, "q", operand(layer, r, "query", q));
  om_layer_tensor(layer, "k", om_swap_axes(operand(layer, r, "key", om_onednn_shape(r, 1)), 2, 3));
  om_layer_tensor(layer, "v", operand(layer, r, "val", om_onednn_shape(r, 2)));
  om_layer_tensor(layer, "y", operand(layer, r, "dst", q));
  bool causal = om_among(mask, "causal:top_left causal:bottom_right");
  om_layer_integer(layer, "causal", causal);
  om_layer_word(layer, "align", om_same(mask, "causal:bottom_right") ? "end" : "start");
  if (*mask && !causal)
    om_layer_drop(layer, "mask");
  om_layer_change(layer, "its scale is not in the log, so the case has the default");
}

static const struct {
  const char *names;
  void (*translate)(om_layer *layer, logged r);
} PRIMITIVES[] = {
    {"convolution deconvolution", convolution},
    {"inner_product", inner_product},
    {"matmul gemm gemm_api", matmul},
    {"pooling pooling_v2", pooling},
    {"batch_normalization layer_normalization layer_normalization_v2", normalization},
    {"softmax softmax_v2 logsoftmax", softmax},
    {"eltwise", eltwise},
    {"binary", binary},
    {"sum", sum},
    {"reduction", reduction},
    {"reorder", reorder},
    {"concat", concat},
    {"sdpa", attention},
};

/* A sum that comes first is beta. The oldest form is 'sum;eltwise_relu;', and not sum+eltwise_relu.
 */
static void post_ops(om_layer *layer, const char *list) {
  g_auto(GStrv) steps = g_strsplit_set(list + (*list == '\''), "+;'", -1);
  for (char **step = steps; *step; step++) {
    char *colon = strchr(*step, ':');
    if (colon)
      *colon = '\0';
    if (step == steps && om_same(*step, "sum") && om_layer_takes(layer, "beta"))
      om_layer_real(layer, "beta", colon ? g_ascii_strtod(colon + 1, NULL) : 1);
    else if (**step)
      om_layer_change(layer, "its fused %s is not carried over", *step);
  }
}

/* The blocks along each axis of a factor, for a mask and the sizes of groups. Unknown if the mask
 * has axes that the case has merged. */
static om_numbers grid_of(logged r, om_numbers codes, bool weights, double mask,
                          om_numbers groups) {
  om_numbers grid = om_numbers_repeat(1, codes.count);
  if (mask == 0)
    return grid;
  if (om_same(r->primitive, "matmul")) {
    double last_two = ldexp(mask, 2 - om_onednn_shape(r, 0).count);
    for (int i = 0; i < 2; i++)
      if (last_two == 3 || last_two == 1 + i)
        grid.at[codes.count - 2 + i] =
            codes.at[codes.count - 2 + i] / (groups.count ? om_number_at(groups, i) : 1);
    return last_two == 1 || last_two == 2 || last_two == 3 ? grid : OM_UNKNOWN;
  }
  bool convolves = om_same(r->primitive, "convolution");
  double channels = !weights ? 2 : isnan(om_onednn_size(r, "g", NAN)) ? 1 : 3;
  int axis = convolves && weights ? 0 : 1;
  grid.at[axis] = codes.at[axis];
  return mask == channels && (convolves || weights) ? grid : OM_UNKNOWN;
}

/* Each part of the list is like wei:3:f32:64x1, with a mask, a type and the sizes of groups. */
static void grids(om_layer *layer, logged r, const char *attribute, const char *list) {
  static const char *const names[2][2][2] = {{{"a_zero", "a_scale"}, {"b_zero", "b_scale"}},
                                             {{"x_zero", "x_scale"}, {"w_zero", "w_scale"}}};
  enum { MOST_PARTS = 8 };
  bool scales = om_same(attribute, "attr-scales");
  g_auto(GStrv) parts = g_strsplit(list, "+", MOST_PARTS);
  for (char **part = parts; *part; part++) {
    g_auto(GStrv) fields = g_strsplit(*part, ":", 5);
    guint count = g_strv_length(fields);
    bool weights = om_same(*fields, "wei");
    const char *name = names[layer->line->op != &om_gemm][weights][scales];
    const om_operand *codes = om_layer_operand(layer, (char[]){*name, '\0'});
    om_numbers grid = OM_UNKNOWN;
    if (count > 1 && om_among(*fields, "src src0 wei") && codes && codes->dims.count > 1 &&
        codes->type && om_is_small(om_type_named(codes->type)))
      grid = grid_of(r, codes->dims, weights, om_number_at(om_numbers_parse(fields[1], ""), 0),
                     count > 3 ? om_numbers_parse(fields[3], "x") : (om_numbers){0});
    if (om_numbers_known(grid))
      om_layer_tensor(layer, name,
                      (om_operand){count > 2 ? om_onednn_type(fields[2]) : NULL, grid});
    else
      om_layer_drop(layer, attribute);
  }
}

static void attributes(om_layer *layer, logged r) {
  for (char **word = r->attributes; *word; word++) {
    const char *list = strstr(*word, "ops:");
    if (list)
      post_ops(layer, list + strlen("ops:"));
    g_autofree char *name = g_strndup(*word, strcspn(*word, ":"));
    if (om_among(name, "attr-scales attr-zero-points") && (*word)[strlen(name)] &&
        om_among(r->primitive, "matmul convolution inner_product") && !is_backward(r) &&
        layer->line->op)
      grids(layer, r, name, *word + strlen(name) + 1);
    else if (*name && !om_among(name, "attr-post-ops post_ops attr-scratchpad scratchpad_mode"))
      om_layer_drop(layer, name);
  }
}

void om_onednn_import(om_imported *imported, char *const *columns, const char *name) {
  enum { MOST_WORDS = 1024 };
  g_auto(GStrv) tensors = g_strsplit(columns[OM_ONEDNN_TENSORS], " ", MOST_WORDS),
                settings = g_strsplit(columns[OM_ONEDNN_ATTRIBUTES], " ", MOST_WORDS),
                details = g_strsplit(columns[OM_ONEDNN_DETAILS], " ", MOST_WORDS);
  om_onednn_line r = {.primitive = columns[OM_ONEDNN_PRIMITIVE],
                      .pass = columns[OM_ONEDNN_PASS],
                      .problem = columns[OM_ONEDNN_PROBLEM],
                      .tensors = tensors,
                      .attributes = settings,
                      .details = details};
  om_layer layer = om_layer_begin(imported, r.primitive, name);
  __auto_type row = OM_ROW_FOR(r.primitive, PRIMITIVES);
  if (g_strv_length(tensors) == MOST_WORDS)
    om_layer_refuse(&layer, "it has more than %d tensors", MOST_WORDS - 2);
  else if (row)
    row->translate(&layer, &r);
  attributes(&layer, &r);
  om_layer_end(&layer);
}
