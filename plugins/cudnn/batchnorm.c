/* Batch norm through its own calls, in each of their modes. norm.c has it as a graph. */
#include "plugins/cudnn/legacy.h"

typedef struct {
  size_t reserve_at, reserve; /* the forward pass's notes for the backward one, in the workspace */
} space;

enum { ALIGNMENT = 256 };

#define CALL "cuDNN's batch norm"

/* The small tensors all share one descriptor, which is scale's. */
static void describe_tensors(plan *p) {
  om_tensor x = as_image(p, view_of(p, "x"), OM_NCHW);
  require(p, x.rank <= 5, CALL " takes at most 3 spatial axes");
  for (uint32_t i = 0; going(p) && i < p->problem->tensor_count; i++) {
    om_tensor tensor = *om_tensor_at(p->problem, i);
    if (tensor.rank == 1) {
      tensor = as_channels(p, tensor, &x, OM_NCHW);
      require(p, tensor.dtype == (is_double(p) ? OM_F64 : OM_F32), CALL " needs %s in %s",
              tensor.name, is_double(p) ? "f64" : "f32");
    } else {
      tensor = as_image(p, tensor, OM_NCHW);
      require_one_type(p, CALL, (om_tensor[]){x, tensor}, 2);
      require_same_strides(p, CALL, &x, &tensor);
    }
    describe(p, &tensor);
  }
  /* With one value to a channel in each image, the modes compute the same. */
  applies(p, p->method->variant != CUDNN_BATCHNORM_PER_ACTIVATION ||
                 om_element_count(&x) == x.dims[0] * x.dims[1]);
}

static void build_training(plan *p) {
  if (p->method->variant == CUDNN_BATCHNORM_SPATIAL_PERSISTENT) /* as its header warns */
    p->declares = "limited_range";
  describe_tensors(p);
  space *s = p->settings = plan_memory(p, sizeof *s);
  cudnnHandle_t handle = p->backend->handle;
  cudnnBatchNormMode_t mode = p->method->variant;
  if (!going(p) || !handle)
    return;
  cudnnTensorDescriptor_t x = described(p, "x"), small = described(p, "scale");
  CUDNN(p, cudnnGetBatchNormalizationTrainingExReserveSpaceSize, handle, mode,
        CUDNN_BATCHNORM_OPS_BN, NULL, x, &s->reserve);
  if (om_is_op(p->problem, "batchnorm.fwd")) {
    CUDNN(p, cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize, handle, mode,
          CUDNN_BATCHNORM_OPS_BN, x, x, x, small, NULL, &s->reserve_at);
  } else {
    require(p, !s->reserve, CALL " wants notes from its own forward pass in this mode");
    CUDNN(p, cudnnGetBatchNormalizationBackwardExWorkspaceSize, handle, mode,
          CUDNN_BATCHNORM_OPS_BN, x, x, x, NULL, x, small, NULL, &s->reserve_at);
  }
  s->reserve_at = (s->reserve_at + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  p->workspace = s->reserve_at + s->reserve;
}

static void train(plan *p, const om_call *call) {
  const space *s = p->settings;
  CUDNN(p, cudnnBatchNormalizationForwardTrainingEx, p->backend->handle, p->method->variant,
        CUDNN_BATCHNORM_OPS_BN, FACTOR(p, 1), FACTOR(p, 0), OPERAND(p, call, "x"), NULL, NULL,
        OPERAND(p, call, "y"), OPERAND(p, call, "scale"), om_data(call, "shift"),
        om_real(p->problem, "momentum"), om_data(call, "running_mean"),
        om_data(call, "running_var"), om_real(p->problem, "eps"), om_data(call, "mean"),
        om_data(call, "rstd"), NULL, call->workspace, s->reserve_at,
        s->reserve ? (char *)call->workspace + s->reserve_at : NULL, s->reserve);
}

static void infer(plan *p, const om_call *call) {
  CUDNN(p, cudnnBatchNormalizationForwardInference, p->backend->handle, p->method->variant,
        FACTOR(p, 1), FACTOR(p, 0), OPERAND(p, call, "x"), OPERAND(p, call, "y"),
        OPERAND(p, call, "scale"), om_data(call, "shift"), om_data(call, "running_mean"),
        om_data(call, "running_var"), om_real(p->problem, "eps"));
}

static void differentiate(plan *p, const om_call *call) {
  CUDNN(p, cudnnBatchNormalizationBackwardEx, p->backend->handle, p->method->variant,
        CUDNN_BATCHNORM_OPS_BN, FACTOR(p, 1), FACTOR(p, om_real(p->problem, "beta")), FACTOR(p, 1),
        FACTOR(p, 0), OPERAND(p, call, "x"), NULL, NULL, OPERAND(p, call, "dy"), NULL, NULL,
        OPERAND(p, call, "dx"), OPERAND(p, call, "scale"), NULL, om_data(call, "dscale"),
        om_data(call, "dshift"), om_real(p->problem, "eps"), om_data(call, "mean"),
        om_data(call, "rstd"), NULL, call->workspace, p->workspace, NULL, 0);
}

const method batchnorm_methods[] = {
    {"batchnorm.fwd", "spatial", build_training, train, CUDNN_BATCHNORM_SPATIAL},
    {"batchnorm.fwd", "spatial_persistent", build_training, train,
     CUDNN_BATCHNORM_SPATIAL_PERSISTENT},
    {"batchnorm.fwd", "per_activation", build_training, train, CUDNN_BATCHNORM_PER_ACTIVATION},
    {"batchnorm.infer", "spatial", describe_tensors, infer, CUDNN_BATCHNORM_SPATIAL},
    {"batchnorm.infer", "per_activation", describe_tensors, infer, CUDNN_BATCHNORM_PER_ACTIVATION},
    {"batchnorm.bwd", "spatial", build_training, differentiate, CUDNN_BATCHNORM_SPATIAL},
    {"batchnorm.bwd", "spatial_persistent", build_training, differentiate,
     CUDNN_BATCHNORM_SPATIAL_PERSISTENT},
    {"batchnorm.bwd", "per_activation", build_training, differentiate,
     CUDNN_BATCHNORM_PER_ACTIVATION},
    {NULL},
};
