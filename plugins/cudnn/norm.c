/* Layer, RMS and batch norm, as the graph API's one operation for all three. */
#include <opmatch/elements.h>

#include "plugins/cudnn/graph.h"

/* Layer norm's x is rows x columns x 1 x 1, and its small tensors have 1 for one of the two. */
static om_tensor as_rows(plan *p, om_tensor tensor) {
  int rank = om_tensor_at(p->problem, 0)->rank, axis = rank - view_of(p, "scale").rank;
  require(p, om_is_dense(&tensor, OM_NCHW),
          "cuDNN's %s needs %s to be dense, with its last axis innermost", p->problem->op,
          tensor.name);
  int64_t columns = 1, count = om_element_count(&tensor);
  for (int inner = axis; inner < rank; inner++)
    columns *= tensor.dims[inner - (rank - tensor.rank)];
  memcpy(tensor.dims, (int64_t[]){count / columns, columns, 1, 1}, 4 * sizeof *tensor.dims);
  memcpy(tensor.strides, (int64_t[]){columns, 1, columns, columns}, 4 * sizeof *tensor.strides);
  tensor.rank = 4;
  return tensor;
}

static om_tensor reshaped(plan *p, const char *name) {
  om_tensor tensor = view_of(p, name);
  /* The engines plan for any offset, with the same code. */
  require(p, tensor.offset * om_format_of(tensor.dtype)->size % 16 == 0,
          "cuDNN's graph for %s needs %s to start at a multiple of 16 bytes", p->problem->op, name);
  if (p->method->variant != CUDNN_BATCH_NORM)
    return as_rows(p, tensor);
  om_tensor x = as_image(p, view_of(p, "x"), OM_NHWC);
  return tensor.rank == 1 ? as_channels(p, tensor, &x, OM_NHWC) : as_image(p, tensor, OM_NHWC);
}

/* NULL if this norm has no such tensor. */
static descriptor operand(plan *p, const char *name) {
  return om_tensor_named(p->problem, name) ? graph_tensor(p, reshaped(p, name)) : NULL;
}

static void require_likeness(plan *p) {
  const om_tensor *x = om_tensor_at(p->problem, 0), *mean = om_tensor_named(p->problem, "mean");
  for (uint32_t i = 1; p->method->variant == CUDNN_BATCH_NORM && i < p->problem->tensor_count; i++)
    if (om_tensor_at(p->problem, i)->rank == x->rank)
      require_same_strides(p, "cuDNN's graph for batch norm", x, om_tensor_at(p->problem, i));
  require(p, !mean || mean->dtype == om_tensor_named(p->problem, "rstd")->dtype,
          "cuDNN's graph for %s needs mean and rstd to have one type", p->problem->op);
}

static void build_forward(plan *p) {
  require_likeness(p);
  int rank = reshaped(p, "x").rank;
  descriptor momentum = p->method->variant == CUDNN_BATCH_NORM
                            ? graph_number(p, om_real(p->problem, "momentum"), rank)
                            : NULL;
  ADD_OPERATION(
      p, NORM_FORWARD,
      VALUE(OPERATION_NORM_FWD_MODE, NORM_MODE, cudnnBackendNormMode_t, p->method->variant),
      VALUE(OPERATION_NORM_FWD_PHASE, NORM_FWD_PHASE, cudnnBackendNormFwdPhase_t,
            CUDNN_NORM_FWD_TRAINING),
      LINK(OPERATION_NORM_FWD_XDESC, operand(p, "x")),
      LINK(OPERATION_NORM_FWD_SCALE_DESC, operand(p, "scale")),
      LINK(OPERATION_NORM_FWD_BIAS_DESC, operand(p, "shift")),
      LINK(OPERATION_NORM_FWD_EPSILON_DESC, graph_number(p, om_real(p->problem, "eps"), rank)),
      LINK(OPERATION_NORM_FWD_EXP_AVG_FACTOR_DESC, momentum),
      LINK(OPERATION_NORM_FWD_INPUT_RUNNING_MEAN_DESC, operand(p, "running_mean")),
      LINK(OPERATION_NORM_FWD_INPUT_RUNNING_VAR_DESC, operand(p, "running_var")),
      LINK(OPERATION_NORM_FWD_OUTPUT_RUNNING_MEAN_DESC, operand(p, "running_mean")),
      LINK(OPERATION_NORM_FWD_OUTPUT_RUNNING_VAR_DESC, operand(p, "running_var")),
      LINK(OPERATION_NORM_FWD_YDESC, operand(p, "y")),
      LINK(OPERATION_NORM_FWD_MEAN_DESC, operand(p, "mean")),
      LINK(OPERATION_NORM_FWD_INV_VARIANCE_DESC, operand(p, "rstd")));
  finish_graph(p);
}

static void build_backward(plan *p) {
  require_likeness(p);
  require(p, om_real(p->problem, "beta") == 0, "cuDNN's graph for batch norm needs beta=0");
  ADD_OPERATION(
      p, NORM_BACKWARD,
      VALUE(OPERATION_NORM_BWD_MODE, NORM_MODE, cudnnBackendNormMode_t, p->method->variant),
      LINK(OPERATION_NORM_BWD_XDESC, operand(p, "x")),
      LINK(OPERATION_NORM_BWD_DYDESC, operand(p, "dy")),
      LINK(OPERATION_NORM_BWD_SCALE_DESC, operand(p, "scale")),
      LINK(OPERATION_NORM_BWD_MEAN_DESC, operand(p, "mean")),
      LINK(OPERATION_NORM_BWD_INV_VARIANCE_DESC, operand(p, "rstd")),
      LINK(OPERATION_NORM_BWD_DXDESC, operand(p, "dx")),
      LINK(OPERATION_NORM_BWD_DSCALE_DESC, operand(p, "dscale")),
      LINK(OPERATION_NORM_BWD_DBIAS_DESC, operand(p, "dshift")));
  finish_graph(p);
}

const method norm_methods[] = {
    {"layernorm.fwd", NULL, build_forward, NULL, CUDNN_LAYER_NORM},
    {"layernorm.bwd", NULL, build_backward, NULL, CUDNN_LAYER_NORM},
    {"rmsnorm.fwd", NULL, build_forward, NULL, CUDNN_RMS_NORM},
    {"rmsnorm.bwd", NULL, build_backward, NULL, CUDNN_RMS_NORM},
    {"batchnorm.fwd", NULL, build_forward, NULL, CUDNN_BATCH_NORM},
    {"batchnorm.bwd", NULL, build_backward, NULL, CUDNN_BATCH_NORM},
    {NULL},
};
