/* Convolution's three passes. The bias and its gradient take a call of their own, as they do in the
 * frameworks: fused into the graph, they would rule out most engines. */
#include "plugins/cudnn/conv.h"

#include "plugins/cudnn/legacy.h"

enum { FORWARD, DATA, WEIGHTS };

static const struct {
  cudnnBackendDescriptorType_t operation;
  const char *x, *w, *y, *bias;
  cudnnBackendAttributeName_t x_is, w_is, y_is, convolution_is, alpha_is, beta_is;
} passes[] = {
#define ATTRIBUTES(PASS, X, W, Y)                                                                  \
  CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_##X, CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_##W,    \
      CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_##Y,                                               \
      CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_CONV_DESC,                                         \
      CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_ALPHA,                                             \
      CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_BETA
    [FORWARD] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, "x", "w", "y", "bias",
                 ATTRIBUTES(FORWARD, X, W, Y)},
    [DATA] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, "dx", "w", "dy", "",
              ATTRIBUTES(BWD_DATA, DX, W, DY)},
    [WEIGHTS] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, "x", "dw", "dy",
                 "dbias", ATTRIBUTES(BWD_FILTER, X, DW, DY)},
};

/* cuDNN tells the groups from the filter's channels. The keys are the node's, if there is one. */
static descriptor make_convolution(plan *p, const om_node *node, int64_t axes) {
  static const char *const keys[] = {"stride", "dilation", "pad", "pad_end"};
  int64_t lists[4][3] = {{1}, {1}, {0}, {0}};
  int64_t given = (node ? node->rank : om_tensor_at(p->problem, 0)->rank) - 2;
  for (int k = 0; k < 4; k++)
    memcpy(lists[k] + axes - given,
           node ? om_node_integers(p->problem, node, keys[k]) : om_integers(p->problem, keys[k]),
           given * sizeof **lists);
  return MAKE(p, CONVOLUTION,
              VALUE(CONVOLUTION_COMP_TYPE, DATA_TYPE, cudnnDataType_t, compute_type(p)),
              VALUE(CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, cudnnConvolutionMode_t,
                    CUDNN_CROSS_CORRELATION),
              VALUES(CONVOLUTION_SPATIAL_DIMS, INT64, 1, &axes),
              VALUES(CONVOLUTION_FILTER_STRIDES, INT64, axes, lists[0]),
              VALUES(CONVOLUTION_DILATIONS, INT64, axes, lists[1]),
              VALUES(CONVOLUTION_PRE_PADDINGS, INT64, axes, lists[2]),
              VALUES(CONVOLUTION_POST_PADDINGS, INT64, axes, lists[3]));
}

static void require_packed(plan *p, const om_tensor *w) {
  int64_t weights = om_element_count(w);
  require(p, !going(p) || om_element_offset(w, weights - 1) == weights - 1,
          "cuDNN needs %s to have no gaps or repeats", w->name);
}

/* The parts are x, w, y and the convolution. */
static void add_pass(plan *p, int variant, const descriptor parts[static 4], double beta) {
  __auto_type pass = &passes[variant];
  cudnnBackendAttributeType_t real = is_double(p) ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT;
  attribute attributes[] = {link_to(pass->x_is, &parts[0]),
                            link_to(pass->w_is, &parts[1]),
                            link_to(pass->y_is, &parts[2]),
                            link_to(pass->convolution_is, &parts[3]),
                            {pass->alpha_is, real, 1, FACTOR(p, 1)},
                            {pass->beta_is, real, 1, FACTOR(p, beta)},
                            {.count = -1}};
  add_operation(p, make(p, pass->operation, "OPERATION_CONVOLUTION", attributes));
}

void add_convolution(plan *p, const om_node *node, om_tensor x, om_tensor w, descriptor y) {
  require_packed(p, &w);
  descriptor parts[] = {graph_tensor(p, x), graph_tensor(p, w), y,
                        make_convolution(p, node, x.rank - 2)};
  add_pass(p, FORWARD, parts, 0);
}

static void build(plan *p) {
  __auto_type pass = &passes[p->method->variant];
  om_tensor x = as_image(p, view_of(p, pass->x), OM_NCHW),
            w = as_image(p, view_of(p, pass->w), OM_NCHW),
            y = as_image(p, view_of(p, pass->y), OM_NCHW);
  require_packed(p, &w);
  if (om_tensor_named(p->problem, pass->bias)) {
    om_tensor both[] = {y, as_channels(p, view_of(p, pass->bias), &y, OM_NCHW)};
    require_one_type(p, "cuDNN", both, 2);
    describe_all(p, both, 2);
    p->suffix = "+bias";
  }
  int64_t outputs = om_element_count(p->method->variant == WEIGHTS ? &w
                                     : p->method->variant == DATA  ? &x
                                                                   : &y);
  p->terms = (om_element_count(&y) * (om_element_count(&w) / w.dims[0]) + outputs - 1) / outputs;
  descriptor parts[] = {graph_tensor(p, x), graph_tensor(p, w), graph_tensor(p, y),
                        make_convolution(p, NULL, x.rank - 2)};
  add_pass(p, p->method->variant, parts, om_real(p->problem, "beta"));
  finish_graph(p);
}

static void add_bias(plan *p, const om_call *call) {
  if (om_data(call, "bias"))
    CUDNN(p, cudnnAddTensor, p->backend->handle, FACTOR(p, 1), OPERAND(p, call, "bias"),
          FACTOR(p, 1), OPERAND(p, call, "y"));
}

static void sum_bias(plan *p, const om_call *call) {
  if (om_data(call, "dbias"))
    CUDNN(p, cudnnConvolutionBackwardBias, p->backend->handle, FACTOR(p, 1), OPERAND(p, call, "dy"),
          FACTOR(p, 0), OPERAND(p, call, "dbias"));
}

const method conv_methods[] = {
    {"conv.fwd", NULL, build, add_bias, FORWARD},
    {"conv.dgrad", NULL, build, NULL, DATA},
    {"conv.wgrad", NULL, build, sum_bias, WEIGHTS},
    {NULL},
};
