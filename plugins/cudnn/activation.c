/* Activations, through their own calls and as a graph; and copy, which has the same shape. */
#include "plugins/cudnn/graph.h"
#include "plugins/cudnn/legacy.h"

enum { NONE = -1 };

typedef struct {
  const char *name;
  int mode;              /* a cudnnActivationMode_t */
  int forward, backward; /* each a cudnnPointwiseMode_t */
} function;

/* The graph takes every gradient from x, and the op defines those of sigmoid and tanh from y. */
static const function functions[] = {
    {"relu", CUDNN_ACTIVATION_RELU, CUDNN_POINTWISE_RELU_FWD, CUDNN_POINTWISE_RELU_BWD},
    {"leaky_relu", NONE, CUDNN_POINTWISE_RELU_FWD, CUDNN_POINTWISE_RELU_BWD},
    {"sigmoid", CUDNN_ACTIVATION_SIGMOID, CUDNN_POINTWISE_SIGMOID_FWD, NONE},
    {"tanh", CUDNN_ACTIVATION_TANH, CUDNN_POINTWISE_TANH_FWD, NONE},
    {"gelu", NONE, CUDNN_POINTWISE_GELU_FWD, CUDNN_POINTWISE_GELU_BWD},
    {"gelu_tanh", NONE, CUDNN_POINTWISE_GELU_APPROX_TANH_FWD, CUDNN_POINTWISE_GELU_APPROX_TANH_BWD},
    {"silu", CUDNN_ACTIVATION_SWISH, CUDNN_POINTWISE_SWISH_FWD, CUDNN_POINTWISE_SWISH_BWD},
    {NULL, NONE, NONE, NONE},
};

static const function *function_of(plan *p) {
  return entry_for_fn(p, functions, sizeof *functions);
}

/* Describes the tensors from the last to the first, so that the output's layout leads. */
static void describe_tensors(plan *p) {
  int count = (int)p->problem->tensor_count;
  om_tensor tensors[4] = {0};
  for (int i = 0; i < count; i++)
    tensors[i] = *om_tensor_at(p->problem, count - 1 - i);
  require_one_type(p, "cuDNN", tensors, count);
  as_plain_images(p, tensors, count, OM_NCHW);
  describe_all(p, tensors, count);
}

static void build_call(plan *p) {
  const function *f = function_of(p);
  applies(p, f->mode != NONE);
  if (om_is_op(p->problem, "act.bwd")) {
    om_tensor t[] = {view_of(p, "x"), view_of(p, "dx"), view_of(p, "y"), view_of(p, "dy")};
    require_same_strides(p, "cudnnActivationBackward", &t[0], &t[1]);
    require_same_strides(p, "cudnnActivationBackward", &t[2], &t[3]);
  }
  describe_tensors(p);
  CREATE_SETTINGS(p, Activation);
  CUDNN(p, cudnnSetActivationDescriptor, p->settings, f->mode, CUDNN_PROPAGATE_NAN, 0);
  CUDNN(p, cudnnSetActivationDescriptorSwishBeta, p->settings, 1);
}

static void forward(plan *p, const om_call *call) {
  CUDNN(p, cudnnActivationForward, p->backend->handle, p->settings, FACTOR(p, 1),
        OPERAND(p, call, "x"), FACTOR(p, 0), OPERAND(p, call, "y"));
}

static void backward(plan *p, const om_call *call) {
  CUDNN(p, cudnnActivationBackward, p->backend->handle, p->settings, FACTOR(p, 1),
        OPERAND(p, call, "y"), OPERAND(p, call, "dy"), OPERAND(p, call, "x"), FACTOR(p, 0),
        OPERAND(p, call, "dx"));
}

static void copy(plan *p, const om_call *call) {
  CUDNN(p, cudnnTransformTensor, p->backend->handle, FACTOR(p, 1), OPERAND(p, call, "x"),
        FACTOR(p, 0), OPERAND(p, call, "y"));
}

static void build_graph(plan *p) {
  const function *f = function_of(p);
  bool gradient = om_is_op(p->problem, "act.bwd");
  applies(p, !gradient || f->backward != NONE);
  om_tensor t[] = {view_of(p, gradient ? "dx" : "y"), view_of(p, "x"),
                   view_of(p, gradient ? "dy" : "x")};
  as_plain_images(p, t, 3, OM_NHWC);
  double slope = om_real(p->problem, "slope");
  bool leaks = strcmp(om_word(p->problem, "fn"), "leaky_relu") == 0;
  require(p, gradient || !leaks || slope <= 1,
          "cuDNN's leaky ReLU is max(x, slope * x), so it needs a slope of at most 1");
  if (gradient && leaks) /* it takes +Inf to be past an upper clip */
    p->declares = "drops_nan";
  if (strstr(om_word(p->problem, "fn"), "tanh")) /* the GPU's instruction is sure of 11 bits */
    p->declares = "approximate=5e-4";
  descriptor how = MAKE(
      p, POINTWISE,
      VALUE(POINTWISE_MODE, POINTWISE_MODE, cudnnPointwiseMode_t,
            gradient ? f->backward : f->forward),
      VALUE(POINTWISE_MATH_PREC, DATA_TYPE, cudnnDataType_t, compute_type(p)),
      VALUE(POINTWISE_NAN_PROPAGATION, NAN_PROPOGATION, cudnnNanPropagation_t, CUDNN_PROPAGATE_NAN),
      VALUES(POINTWISE_RELU_LOWER_CLIP_SLOPE, DOUBLE, leaks, &slope));
  descriptor result = graph_tensor(p, t[0]);
  ADD_OPERATION(p, POINTWISE, LINK(OPERATION_POINTWISE_PW_DESCRIPTOR, how),
                LINK(OPERATION_POINTWISE_XDESC, graph_tensor(p, t[1])),
                LINK(OPERATION_POINTWISE_YDESC, gradient ? NULL : result),
                LINK(OPERATION_POINTWISE_DYDESC, gradient ? graph_tensor(p, t[2]) : NULL),
                LINK(OPERATION_POINTWISE_DXDESC, gradient ? result : NULL));
  finish_graph(p);
}

const method activation_methods[] = {
    {"act.fwd", "activation", build_call, forward},       {"act.fwd", NULL, build_graph},
    {"act.bwd", "activation", build_call, backward},      {"act.bwd", NULL, build_graph},
    {"copy", "transform_tensor", describe_tensors, copy}, {NULL},
};
