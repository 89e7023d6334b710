/* Reductions, through cudnnReduceTensor and as a graph. */
#include "plugins/cudnn/graph.h"
#include "plugins/cudnn/legacy.h"

static cudnnReduceTensorOp_t operator_of(plan *p) {
  static const struct function {
    const char *name;
    cudnnReduceTensorOp_t op;
  } functions[] = {{"sum", CUDNN_REDUCE_TENSOR_ADD},
                   {"mean", CUDNN_REDUCE_TENSOR_AVG},
                   {"max", CUDNN_REDUCE_TENSOR_MAX},
                   {"min", CUDNN_REDUCE_TENSOR_MIN},
                   {NULL}};
  return ((const struct function *)entry_for_fn(p, functions, sizeof *functions))->op;
}

static void reshape(plan *p, om_tensor *both, om_layout layout) {
  both[0] = view_of(p, "x");
  both[1] = view_of(p, "y");
  require(p, om_element_count(&both[1]) < om_element_count(&both[0]),
          "cuDNN needs one of the reduced axes to be longer than 1");
  as_plain_images(p, both, 2, layout);
}

static void build_call(plan *p) {
  om_tensor both[2];
  reshape(p, both, OM_NCHW);
  require_one_type(p, "cudnnReduceTensor", both, 2);
  describe_all(p, both, 2);
  cudnnReduceTensorOp_t op = operator_of(p);
  if (op == CUDNN_REDUCE_TENSOR_MAX || op == CUDNN_REDUCE_TENSOR_MIN)
    p->declares = "saturates"; /* it starts from the largest number, not from infinity */
  CREATE_SETTINGS(p, ReduceTensor);
  CUDNN(p, cudnnSetReduceTensorDescriptor, p->settings, op, compute_type(p), CUDNN_PROPAGATE_NAN,
        CUDNN_REDUCE_TENSOR_NO_INDICES, CUDNN_32BIT_INDICES);
  if (p->backend->handle)
    CUDNN(p, cudnnGetReductionWorkspaceSize, p->backend->handle, p->settings, described(p, "x"),
          described(p, "y"), &p->workspace);
}

static void run(plan *p, const om_call *call) {
  CUDNN(p, cudnnReduceTensor, p->backend->handle, p->settings, NULL, 0, call->workspace,
        p->workspace, FACTOR(p, 1), OPERAND(p, call, "x"), FACTOR(p, 0), OPERAND(p, call, "y"));
}

static void build_graph(plan *p) {
  om_tensor both[2];
  reshape(p, both, OM_NHWC);
  /* The engines take any strides, and then write as if there were none. */
  require(p, om_is_dense(&both[1], OM_NHWC),
          "cuDNN's graph for reduce needs y to be dense, in x's layout");
  add_reduction(p, operator_of(p), graph_tensor(p, both[0]), graph_tensor(p, both[1]));
  p->uses_atomics = operator_of(p) == CUDNN_REDUCE_TENSOR_ADD;
  p->declares = p->uses_atomics ? NULL : "drops_nan"; /* its kernel calls fmaxf or fminf */
  finish_graph(p);
}

const method reduce_methods[] = {
    {"reduce", "reduce_tensor", build_call, run},
    {"reduce", NULL, build_graph},
    {NULL},
};
