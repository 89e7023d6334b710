/* Arithmetic on two tensors, through cudnnOpTensor and as a graph. */
#include "plugins/cudnn/graph.h"
#include "plugins/cudnn/legacy.h"

enum { NONE = -1 };

typedef struct {
  const char *name;
  int op; /* a cudnnOpTensorOp_t */
  double b_factor;
  cudnnPointwiseMode_t mode;
} function;

static const function functions[] = {
    {"add", CUDNN_OP_TENSOR_ADD, 1, CUDNN_POINTWISE_ADD},
    {"sub", CUDNN_OP_TENSOR_ADD, -1, CUDNN_POINTWISE_SUB},
    {"mul", CUDNN_OP_TENSOR_MUL, 1, CUDNN_POINTWISE_MUL},
    {"div", NONE, 1, CUDNN_POINTWISE_DIV},
    {"max", CUDNN_OP_TENSOR_MAX, 1, CUDNN_POINTWISE_MAX},
    {NULL},
};

static const function *function_of(plan *p) {
  return entry_for_fn(p, functions, sizeof *functions);
}

static bool broadcasts(const plan *p, const char *name) {
  return om_element_count(om_tensor_named(p->problem, name)) <
         om_element_count(om_tensor_named(p->problem, "y"));
}

static void build_call(plan *p) {
  const function *f = function_of(p);
  om_tensor tensors[] = {view_of(p, "y"), view_of(p, "a"), view_of(p, "b")};
  applies(p, f->op != NONE);
  require(p, !broadcasts(p, "a") || !broadcasts(p, "b"),
          "cudnnOpTensor needs a or b to have y's shape");
  require_one_type(p, "cudnnOpTensor", tensors, 3);
  as_plain_images(p, tensors, 3, OM_NCHW);
  describe_all(p, tensors, 3);
  CREATE_SETTINGS(p, OpTensor);
  CUDNN(p, cudnnSetOpTensorDescriptor, p->settings, f->op, compute_type(p), CUDNN_PROPAGATE_NAN);
}

/* Only the second operand may broadcast. */
static void run(plan *p, const om_call *call) {
  const char *names[] = {"a", "b"};
  double factors[] = {1, function_of(p)->b_factor};
  int first = broadcasts(p, "a"), second = !first;
  CUDNN(p, cudnnOpTensor, p->backend->handle, p->settings, FACTOR(p, factors[first]),
        OPERAND(p, call, names[first]), FACTOR(p, factors[second]), OPERAND(p, call, names[second]),
        FACTOR(p, 0), OPERAND(p, call, "y"));
}

static void build_graph(plan *p) {
  om_tensor t[] = {view_of(p, "y"), view_of(p, "a"), view_of(p, "b")};
  as_plain_images(p, t, 3, OM_NHWC);
  add_pointwise(p, function_of(p)->mode, graph_tensor(p, t[1]), graph_tensor(p, t[2]),
                graph_tensor(p, t[0]));
  p->declares =
      function_of(p)->mode == CUDNN_POINTWISE_MAX ? "drops_nan" : NULL; /* its kernel calls fmaxf */
  finish_graph(p);
}

const method binary_methods[] = {
    {"binary", "op_tensor", build_call, run},
    {"binary", NULL, build_graph},
    {NULL},
};
