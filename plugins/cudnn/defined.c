/* A defined op as one graph: a convolution or a matrix product, and then pointwise operations, with
 * virtual tensors between them. */
#include "plugins/common/fusion.h"
#include "plugins/cudnn/conv.h"

_Static_assert(3 + MOST_STEPS <= MOST_BINDINGS && 1 + MOST_STEPS <= MOST_OPERATIONS,
               "a plan has room for the longest chain");

/* The habits are those of the source that cuDNN generates. It calls fmaxf and fminf, and the GPU's
 * approximate instructions: tanh is sure of 11 bits, and log of 2^-21 near 1. */
static const struct function {
  const char *name;
  cudnnPointwiseMode_t mode;
  bool drops_nan;
  double approximate;
  cudnnBackendAttributeName_t number_is; /* of one that has a slope or an alpha */
} functions[] = {
    {"add", CUDNN_POINTWISE_ADD},
    {"sub", CUDNN_POINTWISE_SUB},
    {"mul", CUDNN_POINTWISE_MUL},
    {"square", CUDNN_POINTWISE_MUL},
    {"div", CUDNN_POINTWISE_DIV},
    {"pow", CUDNN_POINTWISE_POW},
    {"maximum", CUDNN_POINTWISE_MAX, .drops_nan = true},
    {"minimum", CUDNN_POINTWISE_MIN, .drops_nan = true},
    {"relu", CUDNN_POINTWISE_RELU_FWD},
    {"leaky_relu", CUDNN_POINTWISE_RELU_FWD,
     .number_is = CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE},
    {"elu", CUDNN_POINTWISE_ELU_FWD, .number_is = CUDNN_ATTR_POINTWISE_ELU_ALPHA},
    {"sigmoid", CUDNN_POINTWISE_SIGMOID_FWD},
    {"tanh", CUDNN_POINTWISE_TANH_FWD, .approximate = 5e-4},
    {"gelu", CUDNN_POINTWISE_GELU_FWD},
    {"gelu_tanh", CUDNN_POINTWISE_GELU_APPROX_TANH_FWD, .approximate = 5e-4},
    {"silu", CUDNN_POINTWISE_SWISH_FWD},
    {"softplus", CUDNN_POINTWISE_SOFTPLUS_FWD, .approximate = 5e-7},
    {"exp", CUDNN_POINTWISE_EXP},
    {"log", CUDNN_POINTWISE_LOG, .approximate = 5e-7},
    {"erf", CUDNN_POINTWISE_ERF},
    {"sqrt", CUDNN_POINTWISE_SQRT},
    {"rsqrt", CUDNN_POINTWISE_RSQRT},
    {"reciprocal", CUDNN_POINTWISE_RECIPROCAL},
    {"neg", CUDNN_POINTWISE_NEG},
    {"abs", CUDNN_POINTWISE_ABS},
    {"floor", CUDNN_POINTWISE_FLOOR},
    {"ceil", CUDNN_POINTWISE_CEIL},
};

static const struct function *function_of(const fusion_step *step) {
  for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
    if (strcmp(functions[i].name, step->function) == 0)
      return &functions[i];
  return NULL;
}

static bool has(const fusion_step *step) {
  return function_of(step);
}

static void declare_steps(plan *p, const fusion *f) {
  enum { ROOM = 64 };
  bool drops_nan = false;
  double error = 0;
  for (const fusion_step *step = f->steps; step < f->steps + f->step_count; step++) {
    const struct function *function = function_of(step);
    drops_nan |= function->drops_nan;
    error = function->approximate > error ? function->approximate : error;
  }
  char *words = plan_memory(p, ROOM);
  if (error > 0)
    snprintf(words, ROOM, "approximate=%g", error);
  if (drops_nan)
    append(words, ROOM, ",", "drops_nan");
  p->declares = *words ? words : NULL;
}

/* cuDNN's matrices have one batch axis, along which each either runs in full or broadcasts. */
static om_tensor as_matrices(plan *p, om_tensor tensor, const om_node *product) {
  int axes = product->rank - 2;
  int64_t batch = 1, stride;
  for (int axis = 0; axis < axes; batch *= product->dims[axis++])
    tensor.strides[axis] = tensor.dims[axis] > 1 ? tensor.strides[axis] : 0;
  require(p, merge_axes(product->dims, tensor.strides, axes, &stride),
          "cuDNN has one batch axis, and those of %s do not merge into one", tensor.name);
  while (tensor.rank > 2)
    remove_axis(&tensor, 0);
  insert_axis(&tensor, 0, stride ? batch : 1, stride);
  bool by_columns =
      tensor.dims[1] > 1 && tensor.dims[2] > 1 && tensor.strides[1] < tensor.strides[2];
  settle_strides(&tensor, by_columns ? OM_NHWC : OM_NCHW);
  return tensor;
}

static om_tensor shaped(plan *p, const fusion *f, om_tensor tensor) {
  return convolves(f) ? as_image(p, tensor, OM_NHWC) : as_matrices(p, tensor, f->head);
}

/* The value after that many steps. */
static descriptor value_after(plan *p, const fusion *f, int steps) {
  om_tensor result = shaped(p, f, f->result);
  return steps == f->step_count ? graph_tensor(p, result)
                                : graph_intermediate(p, &result, compute_type(p));
}

static void add_step(plan *p, const fusion *f, const fusion_step *step, descriptor h,
                     descriptor y) {
  const struct function *function = function_of(step);
  require(p, strcmp(step->function, "leaky_relu") != 0 || step->number <= 1,
          "cuDNN's leaky ReLU is max(x, slope * x), so it needs a slope of at most 1");
  descriptor other = takes_tensor(step) ? graph_tensor(p, shaped(p, f, step->tensor))
                     : step->form != ALONE
                         ? graph_number(p, step->number, shaped(p, f, f->result).rank)
                     : function->mode == CUDNN_POINTWISE_MUL ? h
                                                             : NULL;
  bool reversed = step->form == NUMBER_FIRST || step->form == TENSOR_FIRST;
  descriptor how = MAKE(
      p, POINTWISE, VALUES(POINTWISE_MODE, POINTWISE_MODE, 1, &function->mode),
      VALUE(POINTWISE_MATH_PREC, DATA_TYPE, cudnnDataType_t, compute_type(p)),
      VALUE(POINTWISE_NAN_PROPAGATION, NAN_PROPOGATION, cudnnNanPropagation_t, CUDNN_PROPAGATE_NAN),
      (attribute){function->number_is, CUDNN_TYPE_DOUBLE, function->number_is != 0, &step->number});
  ADD_OPERATION(p, POINTWISE, LINK(OPERATION_POINTWISE_PW_DESCRIPTOR, how),
                LINK(OPERATION_POINTWISE_XDESC, reversed ? other : h),
                LINK(OPERATION_POINTWISE_BDESC, reversed ? h : other),
                LINK(OPERATION_POINTWISE_YDESC, y));
}

static void build(plan *p) {
  fusion f;
  p->status = read_fusion(&f, p->problem, &(fusing_library){"cuDNN", has}, p->why);
  if (!going(p))
    return;
  p->input_type = f.left.dtype;
  require(p, is_double(p) == (f.head->dtype == OM_F64),
          "cuDNN computes in f64 only where %s is in f64", f.left.name);
  p->terms =
      convolves(&f) ? om_element_count(&f.right) / f.right.dims[0] : f.left.dims[f.left.rank - 1];
  declare_steps(p, &f);
  if (convolves(&f) && f.step_count && !om_is_dense(&f.result, OM_NHWC))
    p->advice = "; most of those that fuse need layout=nhwc";
  om_tensor left = shaped(p, &f, f.left), right = shaped(p, &f, f.right);
  descriptor h = value_after(p, &f, 0);
  if (convolves(&f)) {
    add_convolution(p, f.head, left, right, h);
  } else {
    descriptor factors[] = {graph_tensor(p, left), graph_tensor(p, right)};
    add_product(p, factors[0], factors[1], h);
  }
  for (int i = 0; i < f.step_count; i++) {
    descriptor next = value_after(p, &f, i + 1);
    add_step(p, &f, &f.steps[i], h, next);
    h = next;
  }
  finish_graph(p);
}

const method defined_methods[] = {{DEFINED, NULL, build}, {NULL}};
