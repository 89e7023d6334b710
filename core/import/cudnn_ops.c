#include "core/import/cudnn_ops.h"

#include "core/import/families.h"
#include "core/import/words.h"

typedef const om_logged *call;

/* JSON has an operation's settings among its own members, and a record in a descriptor. */
static call settings_of(call c) {
  call inner = om_logged_member(c, "conv pooling resample pw reduce op activation ctcloss");
  return inner ? inner : c;
}

static void describe(om_layer *layer, call c, const char *ours, const char *theirs) {
  om_layer_tensor(layer, ours, om_logged_operand(layer, c, theirs));
}

static void describe_type(om_layer *layer, call c, const char *ours, const char *theirs) {
  if (om_logged_has_tensor(c, theirs))
    om_layer_tensor(layer, ours, (om_operand){om_logged_operand(layer, c, theirs).type});
}

static void expect(om_layer *layer, call c, const char *names, double usual, const char *feature) {
  if (om_logged_real(c, names, usual) != usual)
    om_layer_drop(layer, feature);
}

/* cuDNN writes alpha * result + beta * output. */
static void blend(om_layer *layer, call c) {
  expect(layer, c, "alpha alpha1 alphadatadiff", 1, "alpha");
  if (om_layer_takes(layer, "beta"))
    om_layer_real(layer, "beta", om_logged_real(c, "beta betadatadiff", 0));
  else
    expect(layer, c, "beta", 0, "beta");
}

static bool same_memory(call c, const char *input, const char *output) {
  return om_logged_word(c, input) && om_same(om_logged_word(c, input), om_logged_word(c, output));
}

static void convolution(om_layer *layer, call c) {
  call how = settings_of(c);
  om_window window = {.stride = om_logged_list(how, "stridea stride"),
                      .pad = om_logged_list(how, "pada lowerpada pad pad_lower"),
                      .pad_end = om_logged_list(how, "upperpada pad_upper"),
                      .dilation = om_logged_list(how, "dilationa dilation")};
  om_operand x = om_logged_operand(layer, c, "x dx"), w = om_logged_operand(layer, c, "w dw");
  om_import_conv(layer, layer->line->op, x, w, om_logged_operand(layer, c, "y dy"), window);
  if (om_same(om_logged_word(how, "mode"), "CUDNN_CONVOLUTION"))
    om_layer_drop(layer, "flipping of the filter");
  blend(layer, c);
}

static void fused_convolution(om_layer *layer, call c) {
  convolution(layer, c);
  om_layer_integer(layer, "bias", 1);
  describe_type(layer, c, "bias", "bias");
  if (same_memory(c, "zdata", "ydata"))
    om_layer_real(layer, "beta", om_logged_real(c, "alpha2", 0));
  else
    expect(layer, c, "alpha2", 0, "fused sum");
  if (!om_same(om_logged_word(om_logged_member(c, "activation"), "mode"),
               "CUDNN_ACTIVATION_IDENTITY"))
    om_layer_drop(layer, "fused activation");
}

static void matmul(om_layer *layer, call c) {
  om_operand a = om_logged_operand(layer, c, "a mata"), b = om_logged_operand(layer, c, "b matb");
  om_import_gemm(layer, a, b, om_logged_operand(layer, c, "c matc"));
}

/* The graph gives each size as a numerator and a denominator. */
static om_numbers window_list(call how, const char *names) {
  om_numbers list = om_logged_list(how, names), quotients = {0};
  for (int i = 0; i < list.count; i += 2)
    om_numbers_push(&quotients, list.at[i] / om_number_at(list, i + 1));
  return om_logged_member(how, "nbspatialdims") ? quotients : list;
}

static void pooling(om_layer *layer, call c) {
  static const struct {
    const char *names; /* a record has a cudnnResampleMode_t as its number */
    om_mergeding kind;
  } kinds[] = {
      {"CUDNN_POOLING_MAX CUDNN_POOLING_MAX_DETERMINISTIC CUDNN_RESAMPLE_MAXPOOL 3", OM_MAXIMUM},
      {"CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING CUDNN_RESAMPLE_AVGPOOL "
       "CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING 2",
       OM_MEAN_WITH_PADDING},
      {"CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING CUDNN_RESAMPLE_AVGPOOL_EXCLUDE_PADDING 4",
       OM_MEAN_WITHOUT_PADDING}};
  call how = settings_of(c);
  __auto_type row = OM_ROW_FOR(om_logged_word(how, "mode"), kinds);
  if (!row) {
    om_layer_refuse(layer, OM_NO_SUCH_OP);
    return;
  }
  bool backward = layer->line->op == &om_maxpool_bwd;
  om_operand x = om_logged_operand(layer, c, backward ? "dx destdiff" : "x src");
  om_operand y = om_logged_operand(layer, c, backward ? "dy srcdiff" : "y dest");
  if (backward && om_logged_has_tensor(c, "x dest") && om_logged_has_tensor(c, "y src")) {
    describe(layer, c, "x", "x dest");
    describe(layer, c, "y", "y src");
  }
  om_import_pool(layer, row->kind, backward, x, y,
                 (om_window){window_list(how, "windowdima windowdim"),
                             window_list(how, "stridea stride"),
                             window_list(how, "paddinga prepaddinga prepad")});
  if (om_layer_takes(layer, "indices"))
    om_layer_integer(layer, "indices", om_logged_has_tensor(c, "idx"));
  if (om_logged_member(how, "paddingmode") && row->kind == OM_MAXIMUM &&
      om_among(om_logged_word(how, "paddingmode"), "CUDNN_ZERO_PAD 0"))
    om_layer_drop(layer, "padding with zeros");
  blend(layer, c);
}

/* Describes the op's tensors that have x's shape, with the axes from `first` on made one. */
static void describe_all(om_layer *layer, call c, int first) {
  const char *const names[][2] = {{"x", "x src"},
                                  {"y", om_logged_member(c, "dest") ? "dest" : "y src"},
                                  {"dy", "dy srcdiff"},
                                  {"dx", "dx destdiff"}};
  for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
    if (om_logged_has_tensor(c, names[i][1])) {
      om_operand t = om_logged_operand(layer, c, names[i][1]);
      om_layer_tensor(layer, names[i][0],
                      first < t.dims.count ? om_layer_merge(layer, t, first, t.dims.count) : t);
    }
}

enum { UNMERGED = OM_NUMBERS_ROOM };

static void softmax(om_layer *layer, call c) {
  bool whole_item = om_same(om_logged_word(c, "mode"), "CUDNN_SOFTMAX_MODE_INSTANCE");
  describe_all(layer, c, whole_item ? 1 : UNMERGED);
  om_layer_integer(layer, "axis", 1);
  om_layer_integer(layer, "log", om_same(om_logged_word(c, "algorithm algo"), "CUDNN_SOFTMAX_LOG"));
  blend(layer, c);
}

static void batch_norm(om_layer *layer, call c) {
  const char *mode = om_logged_word(c, "mode"), *fusion = om_logged_word(c, "bnops normops");
  describe_all(layer, c, mode && strstr(mode, "PER_ACTIVATION") ? 1 : UNMERGED);
  om_layer_real(layer, "eps", om_logged_real(c, "epsilon", NAN));
  if (om_layer_takes(layer, "momentum"))
    om_layer_real(layer, "momentum", om_logged_real(c, "exponentialaveragefactor", NAN));
  if (fusion && strstr(fusion, "ACTIVATION"))
    om_layer_drop(layer, strstr(fusion, "ADD") ? "fused sum with activation" : "fused activation");
  expect(layer, c, "alphaparamdiff", 1, "alphaParamDiff");
  expect(layer, c, "betaparamdiff", 0, "betaParamDiff");
  blend(layer, c);
}

static void norm(om_layer *layer, call c) {
  static const struct {
    const char *names; /* a record has a cudnnBackendNormMode_t as its number */
    const om_op *inference, *training, *backward;
  } modes[] = {{"CUDNN_BATCH_NORM 2", &om_batchnorm_infer, &om_batchnorm_fwd, &om_batchnorm_bwd},
               {"CUDNN_LAYER_NORM 0", &om_layernorm_fwd, &om_layernorm_fwd, &om_layernorm_bwd},
               {"CUDNN_RMS_NORM 4", &om_rmsnorm_fwd, &om_rmsnorm_fwd, &om_rmsnorm_bwd}};
  __auto_type row = OM_ROW_FOR(om_logged_word(c, "mode"), modes);
  if (!row)
    return;
  bool trains = om_among(om_logged_word(c, "fmode"), "CUDNN_NORM_FWD_TRAINING 1");
  om_layer_is(layer, om_logged_member(c, "dx") ? row->backward
                     : trains                  ? row->training
                                               : row->inference);
  int axis = UNMERGED;
  if (row != modes) { /* the normalised axes are those that the scale spans */
    om_numbers x = om_logged_operand(layer, c, "x").dims;
    om_numbers scale = om_logged_operand(layer, c, "scale").dims;
    for (axis = 0; axis < scale.count - 1 && scale.at[axis] == 1;)
      axis++;
    if (!om_numbers_equal(om_numbers_from(x, axis), om_numbers_from(scale, axis)))
      om_layer_refuse(layer, "opmatch normalises only over a tensor's last axes");
  }
  describe_all(layer, c, axis);
  describe_type(layer, c, "scale shift dscale dshift", "scale");
  om_layer_change(layer, "its eps%s not in the log, so the case has the default",
                  om_layer_takes(layer, "momentum") ? " and momentum are" : " is");
}

static const char *function_of(om_layer *layer, call c) {
  static const om_synonym functions[] = {
      {"CUDNN_ACTIVATION_RELU CUDNN_POINTWISE_RELU_FWD CUDNN_POINTWISE_RELU_BWD", "relu"},
      {"CUDNN_ACTIVATION_SIGMOID CUDNN_POINTWISE_SIGMOID_FWD CUDNN_POINTWISE_SIGMOID_BWD",
       "sigmoid"},
      {"CUDNN_ACTIVATION_TANH CUDNN_POINTWISE_TANH_FWD CUDNN_POINTWISE_TANH_BWD", "tanh"},
      {"CUDNN_ACTIVATION_SWISH CUDNN_POINTWISE_SWISH_FWD CUDNN_POINTWISE_SWISH_BWD", "silu"},
      {"CUDNN_POINTWISE_GELU_FWD CUDNN_POINTWISE_GELU_BWD", "gelu"},
      {"CUDNN_POINTWISE_GELU_APPROX_TANH_FWD CUDNN_POINTWISE_GELU_APPROX_TANH_BWD", "gelu_tanh"},
      {"CUDNN_OP_TENSOR_ADD CUDNN_POINTWISE_ADD", "add"},
      {"CUDNN_POINTWISE_SUB", "sub"},
      {"CUDNN_OP_TENSOR_MUL CUDNN_POINTWISE_MUL", "mul"},
      {"CUDNN_POINTWISE_DIV", "div"},
      {"CUDNN_OP_TENSOR_MAX CUDNN_POINTWISE_MAX CUDNN_REDUCE_TENSOR_MAX", "max"},
      {"CUDNN_REDUCE_TENSOR_MIN", "min"},
      {"CUDNN_REDUCE_TENSOR_ADD", "sum"},
      {"CUDNN_REDUCE_TENSOR_AVG", "mean"}};
  const char *mode = om_logged_word(settings_of(c), "mode pointwisemode op reduceop reductionop");
  layer->what = mode ? mode : layer->what;
  return OM_OUR_WORD(mode, functions, NULL);
}

static void activation(om_layer *layer, call c) {
  call how = settings_of(c);
  const char *fn = function_of(layer, c);
  om_import_activation(layer, om_logged_member(c, "dx destdiff"), fn,
                       om_logged_real(how, "relulowerclipslope lowerclipslope", 0));
  describe_all(layer, c, UNMERGED);
  if (om_logged_real(how, "reluupperclip upperclip", INFINITY) < FLT_MAX / 2 ||
      om_logged_real(how, "relulowerclip lowerclip", 0) != 0)
    om_layer_refuse(layer, "opmatch has no clipped relu");
  if (om_same(fn, "silu") && !om_logged_member(how, "beta"))
    om_layer_change(layer, "its swish beta is not in the log, and is taken as 1");
  if (om_logged_real(how, "beta", 1) != 1) /* only JSON has it, where it is not the output's */
    om_layer_refuse(layer, "it is silu only with beta=1");
  if (om_layer_takes(layer, "inplace"))
    om_layer_integer(layer, "inplace", same_memory(c, "srcdata xdata", "destdata ydata"));
  if (how != c)
    blend(layer, c);
}

/* The legacy call has no subtraction but by a factor of -1. */
static void binary(om_layer *layer, call c) {
  const char *fn = function_of(layer, c);
  bool subtracts = om_same(fn, "add") && om_logged_real(c, "alpha2", 1) == -1;
  om_operand a = om_logged_operand(layer, c, "a x"), b = om_logged_operand(layer, c, "b bias");
  om_import_binary(layer, subtracts ? "sub" : fn, a, b, om_logged_operand(layer, c, "y dest"));
  om_layer_integer(layer, "inplace", same_memory(c, "adata", "destdata"));
  expect(layer, c, "alpha2", subtracts ? -1 : 1, "alpha");
  blend(layer, c);
}

static void copy(om_layer *layer, call c) {
  om_operand x = om_logged_operand(layer, c, "x src");
  om_import_copy(layer, x, om_logged_operand(layer, c, "y dest"));
  blend(layer, c);
}

static void pointwise(om_layer *layer, call c) {
  if (om_same(om_logged_word(settings_of(c), "mode pointwisemode"), "CUDNN_POINTWISE_IDENTITY"))
    copy(layer, c);
  else if (om_logged_has_tensor(c, "b"))
    binary(layer, c);
  else
    activation(layer, c);
}

static void add_tensor(om_layer *layer, call c) {
  om_operand sum = om_logged_operand(layer, c, "srcdest");
  om_import_binary(layer, "add", sum, om_logged_operand(layer, c, "bias"), sum);
  om_layer_integer(layer, "inplace", 1);
  expect(layer, c, "alpha", 1, "alpha");
  expect(layer, c, "beta", 1, "beta");
}

static void reduction(om_layer *layer, call c) {
  const char *fn = om_logged_member(c, "src") ? "sum" : function_of(layer, c);
  om_operand x = om_logged_operand(layer, c, "a x src");
  om_import_reduce(layer, fn, x, om_logged_operand(layer, c, "y dest"));
  if (om_same(om_logged_word(settings_of(c), "indices"), "CUDNN_REDUCE_TENSOR_FLATTENED_INDICES"))
    om_layer_drop(layer, "output of indices");
  blend(layer, c);
}

static void attention(om_layer *layer, call c) {
  describe(layer, c, "q", "q");
  describe(layer, c, "k", "k");
  describe(layer, c, "v", "v");
  describe(layer, c, "y", "o");
  for (call other = NULL; (other = om_logged_next(c, other));)
    if (!om_among(other->name, "q k v o scale") && om_logged_next(other, NULL) &&
        !om_same(om_logged_word(other, "dima"), "[]"))
      om_layer_drop(layer, other->name);
  om_layer_change(layer, "its scale is not in the log, so the case has the default");
}

static void ctc(om_layer *layer, call c) {
  static const char *const lists[][2] = {{"target_lengths", "labellengths"},
                                         {"input_lengths", "inputlengths"}};
  om_operand x = om_logged_operand(layer, c, "probs");
  om_layer_tensor(layer, "x", x);
  if (om_logged_has_tensor(c, "gradients"))
    describe(layer, c, "dx", "gradients");
  for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
    const char *list = om_logged_word(c, lists[i][1]);
    g_autofree char *lengths =
        list && *list == '[' ? g_strndup(list + 1, strcspn(list + 1, "]")) : NULL;
    if (!lengths)
      om_layer_refuse(layer, "its lengths are on the device, and so not in the log");
    else if (om_number_at(x.dims, 1) > (double)strlen(lengths))
      om_layer_refuse(layer, "it has fewer lengths than batch items");
    else
      om_layer_word(layer, lists[i][0], lengths);
  }
  if (!om_same(om_logged_word(settings_of(c), "normmode"), "CUDNN_LOSS_NORMALIZATION_SOFTMAX"))
    om_layer_change(layer, "it takes probabilities, where the case takes logits");
}

static const struct {
  const char *names;
  void (*translate)(om_layer *layer, call c);
  const om_op *op;      /* to start from */
  const char *settings; /* that its legacy call always logs, and that have a default here */
} CALLS[] = {
    {"cudnnConvolutionForward CONVOLUTION_FORWARD CONV_FORWARD", convolution, &om_conv_fwd,
     "alpha beta mode"},
    {"cudnnConvolutionBackwardData CONVOLUTION_BACKWARD_DATA CONV_BWD_DATA", convolution,
     &om_conv_dgrad, "alpha beta mode"},
    {"cudnnConvolutionBackwardFilter CONVOLUTION_BACKWARD_FILTER CONV_BWD_FILTER", convolution,
     &om_conv_wgrad, "alpha beta mode"},
    {"cudnnConvolutionBiasActivationForward", fused_convolution, &om_conv_fwd, "alpha alpha2 mode"},
    {"MATMUL", matmul},
    {"cudnnPoolingForward RESAMPLE_FWD", pooling, &om_maxpool_fwd, "alpha beta"},
    {"cudnnPoolingBackward RESAMPLE_BWD", pooling, &om_maxpool_bwd, "alpha beta"},
    {"cudnnSoftmaxForward", softmax, &om_softmax_fwd, "alpha beta mode algorithm"},
    {"cudnnSoftmaxBackward", softmax, &om_softmax_bwd, "alpha beta mode algorithm"},
    {"cudnnBatchNormalizationForwardInference cudnnNormalizationForwardInference", batch_norm,
     &om_batchnorm_infer, "alpha beta mode"},
    {"cudnnBatchNormalizationForwardTraining cudnnBatchNormalizationForwardTrainingEx "
     "cudnnNormalizationForwardTraining",
     batch_norm, &om_batchnorm_fwd, "alpha beta mode"},
    {"cudnnBatchNormalizationBackward cudnnBatchNormalizationBackwardEx cudnnNormalizationBackward",
     batch_norm, &om_batchnorm_bwd, "alpha beta mode alphaParamDiff betaParamDiff"},
    {"NORM_FORWARD NORM_BACKWARD", norm},
    {"cudnnActivationForward cudnnActivationBackward", activation, NULL, "alpha beta"},
    {"POINTWISE", pointwise},
    {"cudnnOpTensor", binary, NULL, "alpha alpha2 beta"},
    {"cudnnAddTensor", add_tensor, NULL, "alpha beta"},
    {"cudnnReduceTensor cudnnConvolutionBackwardBias REDUCTION", reduction, NULL, "alpha beta"},
    {"cudnnTransformTensor", copy, NULL, "alpha beta"},
    {"SDPA_FWD", attention, &om_attention_fwd},
    {"cudnnCTCLoss cudnnCTCLoss_v8 cudnnCTCLossInternal", ctc, &om_ctc},
};

/* Another writer to the stream can break a line, and the record then lacks a field. */
static void list_missing(om_layer *layer, call c, const char *settings) {
  static const struct {
    const char *setting, *names;
  } fields[] = {{"alpha", "alpha alpha1 alphadatadiff"}, {"alpha2", "alpha2"},
                {"alphaParamDiff", "alphaparamdiff"},    {"beta", "beta betadatadiff"},
                {"betaParamDiff", "betaparamdiff"},      {"mode", "mode"},
                {"algorithm", "algorithm algo"}};
  for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
    if (om_among(fields[i].setting, settings) && !om_logged_word(c, fields[i].names) &&
        !om_logged_word(settings_of(c), fields[i].names))
      om_layer_change(layer, "its %s is not in the log, so the case has the default",
                      fields[i].setting);
}

void om_cudnn_import(om_imported *imported, const char *what, const om_logged *arguments) {
  om_layer layer = om_layer_begin(imported, what, NULL);
  __auto_type row = OM_ROW_FOR(what, CALLS);
  if (row) {
    om_layer_is(&layer, row->op);
    row->translate(&layer, arguments);
    /* An engine's record, as of CONV_FORWARD, has the fields of the legacy call. */
    if (row->settings && (g_str_has_prefix(what, "cudnn") || g_str_has_prefix(what, "CONV_")))
      list_missing(&layer, arguments, row->settings);
  }
  om_layer_end(&layer);
}

void om_cudnn_import_graph(om_imported *imported, const om_logged *graph) {
  static const char head[] = "CUDNN_BACKEND_OPERATION_", tail[] = "_DESCRIPTOR";
  int count = 0;
  for (call c = NULL; (c = om_logged_next(graph, c));)
    count += om_same(c->name, "operation");
  for (call c = NULL; (c = om_logged_next(graph, c));) {
    if (!om_same(c->name, "operation"))
      continue;
    g_autofree char *what =
        g_strdup(c->type + (g_str_has_prefix(c->type, head) ? strlen(head) : 0));
    if (g_str_has_suffix(what, tail))
      what[strlen(what) - strlen(tail)] = '\0';
    const char *mode = om_logged_word(settings_of(c), "mode pointwisemode reduceop reductionop");
    if (count > 1 && om_among(what, "POINTWISE REDUCTION"))
      om_imported_remark(imported, OM_LEFT_OUT, mode ? mode : what, "it is fused with other ops");
    else
      om_cudnn_import(imported, what, c);
  }
}
