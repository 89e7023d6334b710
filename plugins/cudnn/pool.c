/* Max and average pooling. The backward pass finds the maxima again, and takes no indices. */
#include <inttypes.h>

#include "plugins/cudnn/legacy.h"

#define CALL "cuDNN's pooling"

enum { AVERAGE = -1 };

static void set_window(plan *p, int axes) {
  static const char *const keys[] = {"kernel", "pad", "stride"};
  int lists[3][3] = {{1}, {0}, {1}}, given = om_tensor_at(p->problem, 0)->rank - 2;
  const int64_t *dilation = om_integers(p->problem, "dilation");
  for (int axis = 0; axis < given; axis++) {
    require(p, !dilation || dilation[axis] == 1, CALL " needs dilation=1");
    for (int k = 0; k < 3; k++)
      lists[k][axes - given + axis] = (int)om_integers(p->problem, keys[k])[axis];
  }
  cudnnPoolingMode_t mode = p->method->variant != AVERAGE ? (cudnnPoolingMode_t)p->method->variant
                            : om_integer(p->problem, "count_pad")
                                ? CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
                                : CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
  CREATE_SETTINGS(p, Pooling);
  CUDNN(p, cudnnSetPoolingNdDescriptor, p->settings, mode, CUDNN_PROPAGATE_NAN, axes, lists[0],
        lists[1], lists[2]);
}

static void build_between(plan *p, const char *large, const char *small) {
  om_tensor both[] = {as_image(p, view_of(p, large), OM_NCHW),
                      as_image(p, view_of(p, small), OM_NCHW)};
  require(p, !om_integer(p->problem, "indices"), CALL " needs indices=0: it does not give them");
  require_one_type(p, CALL, both, 2);
  describe_all(p, both, 2);
  set_window(p, both->rank - 2);
  int dims[OM_MAX_RANK] = {0};
  CUDNN(p, cudnnGetPoolingNdForwardOutputDim, p->settings, described(p, large), both->rank, dims);
  for (int axis = 0; axis < both->rank; axis++)
    require(p, dims[axis] == both[1].dims[axis],
            CALL " needs ceil=0: it rounds the output's size down");
}

static void build_forward(plan *p) {
  build_between(p, "x", "y");
  if (p->method->variant != AVERAGE)
    p->declares = "saturates"; /* it starts from the least number, not from -Inf */
}

/* Each window adds to dx with an atomic, in dx's own type. */
static void declare_atomics(plan *p) {
  enum { ROOM = 64 };
  const int64_t *kernel = om_integers(p->problem, "kernel"),
                *stride = om_integers(p->problem, "stride");
  int64_t windows = 1;
  for (int axis = 0; axis < om_tensor_at(p->problem, 0)->rank - 2; axis++)
    windows *= (kernel[axis] + stride[axis] - 1) / stride[axis];
  char *words = plan_memory(p, ROOM);
  snprintf(words, ROOM, "half_partials=%" PRId64 ",nondeterministic", windows);
  p->declares = is_half(p->problem->dtype) && windows > 1 ? words : "nondeterministic";
}

static void build_backward(plan *p) {
  static const char *const pairs[][2] = {{"x", "dx"}, {"y", "dy"}};
  for (int i = 0; i < 2 && p->method->variant != AVERAGE; i++) {
    om_tensor both[] = {view_of(p, pairs[i][0]), view_of(p, pairs[i][1])};
    require_one_type(p, CALL, both, 2);
    require_same_strides(p, CALL, &both[0], &both[1]);
  }
  build_between(p, "dx", "dy");
  if (p->method->variant == CUDNN_POOLING_MAX)
    declare_atomics(p);
}

static void forward(plan *p, const om_call *call) {
  CUDNN(p, cudnnPoolingForward, p->backend->handle, p->settings, FACTOR(p, 1),
        OPERAND(p, call, "x"), FACTOR(p, 0), OPERAND(p, call, "y"));
}

/* An average's gradient needs neither x nor y, so any memory of their sizes serves. */
static void backward(plan *p, const om_call *call) {
  bool average = p->method->variant == AVERAGE;
  CUDNN(p, cudnnPoolingBackward, p->backend->handle, p->settings, FACTOR(p, 1), described(p, "dy"),
        om_data(call, average ? "dy" : "y"), OPERAND(p, call, "dy"), described(p, "dx"),
        om_data(call, average ? "dx" : "x"), FACTOR(p, 0), OPERAND(p, call, "dx"));
}

const method pool_methods[] = {
    {"maxpool.fwd", "max", build_forward, forward, CUDNN_POOLING_MAX},
    {"maxpool.bwd", "max", build_backward, backward, CUDNN_POOLING_MAX},
    {"maxpool.bwd", "max_deterministic", build_backward, backward, CUDNN_POOLING_MAX_DETERMINISTIC},
    {"avgpool.fwd", "average", build_forward, forward, AVERAGE},
    {"avgpool.bwd", "average", build_backward, backward, AVERAGE},
    {NULL},
};
