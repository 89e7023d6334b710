/* Softmax and its logarithm, with the case's axis as cuDNN's channels. */
#include "plugins/cudnn/legacy.h"

#define CALL "cuDNN's softmax"

static void build(plan *p) {
  int count = (int)p->problem->tensor_count, axis = (int)om_integer(p->problem, "axis");
  om_tensor tensors[3] = {0};
  int64_t along[3] = {0}, size = om_tensor_at(p->problem, 0)->dims[axis];
  for (int i = 0; i < count; i++) {
    tensors[i] = *om_tensor_at(p->problem, i);
    along[i] = tensors[i].strides[axis];
    tensors[i].dims[axis] = 1;
  }
  require_one_type(p, CALL, tensors, count);
  if (count == 3)
    require_same_strides(p, CALL, om_tensor_at(p->problem, 0), om_tensor_at(p->problem, 1));
  simplify_axes(tensors, count);
  require(p, tensors->rank <= 3, CALL " takes 3 other axes, and these strides need %d",
          tensors->rank);
  /* The batch is the outermost of the others, if it is stored outside the axis. */
  bool has_batch = tensors->rank == 3 || tensors->strides[0] > along[0] || size == 1;
  for (int i = 0; going(p) && i < count; i++) {
    if (!has_batch)
      insert_axis(&tensors[i], 0, 1, 0);
    insert_axis(&tensors[i], 1, size, along[i]);
    while (tensors[i].rank < 4)
      insert_axis(&tensors[i], tensors[i].rank, 1, 0);
    settle_strides(&tensors[i], OM_NCHW);
    describe(p, &tensors[i]);
  }
  if (count == 2) {
    bool half = is_half(p->problem->dtype);
    p->declares = half ? "rounds=1" : NULL;
    if (om_integer(p->problem, "log"))
      p->declares = half ? "rounds=1,rounds_logits" : "rounds_logits";
  }
  /* With nothing after the channels the modes compute the same, in different kernels. */
  applies(p, p->method->variant == CUDNN_SOFTMAX_MODE_CHANNEL ||
                 tensors->dims[2] * tensors->dims[3] == 1);
}

static cudnnSoftmaxAlgorithm_t algorithm(const plan *p) {
  return om_integer(p->problem, "log") ? CUDNN_SOFTMAX_LOG : CUDNN_SOFTMAX_ACCURATE;
}

static void forward(plan *p, const om_call *call) {
  CUDNN(p, cudnnSoftmaxForward, p->backend->handle, algorithm(p), p->method->variant, FACTOR(p, 1),
        OPERAND(p, call, "x"), FACTOR(p, 0), OPERAND(p, call, "y"));
}

static void backward(plan *p, const om_call *call) {
  CUDNN(p, cudnnSoftmaxBackward, p->backend->handle, algorithm(p), p->method->variant, FACTOR(p, 1),
        OPERAND(p, call, "y"), OPERAND(p, call, "dy"), FACTOR(p, 0), OPERAND(p, call, "dx"));
}

const method softmax_methods[] = {
    {"softmax.fwd", "instance", build, forward, CUDNN_SOFTMAX_MODE_INSTANCE},
    {"softmax.fwd", "channel", build, forward, CUDNN_SOFTMAX_MODE_CHANNEL},
    {"softmax.bwd", "instance", build, backward, CUDNN_SOFTMAX_MODE_INSTANCE},
    {"softmax.bwd", "channel", build, backward, CUDNN_SOFTMAX_MODE_CHANNEL},
    {NULL},
};
