/* CTC, with its labels on the device. cuDNN's descriptor accepts cases that its kernels then fault
 * on, so the limits are kept here. */
#include <inttypes.h>

#include "plugins/cudnn/legacy.h"

enum { LONGEST_LABEL = 255 };

typedef struct {
  cudnnCTCLossDescriptor_t loss;
  int *target_lengths, *input_lengths; /* on the device */
  bool ragged;
} batch;

static void require_support(plan *p, const om_tensor *x) {
  require(p, om_integer(p->problem, "blank") == 0, "cuDNN's CTC needs blank=0");
  for (uint32_t i = 0; i < p->problem->tensor_count; i++) {
    const om_tensor *tensor = om_tensor_at(p->problem, i);
    require(p, tensor->dtype == OM_F32 || tensor->dtype == OM_I32, "cuDNN's CTC needs dtype=f32");
    require(p, om_is_dense(tensor, OM_NCHW), "cuDNN's CTC needs %s to be dense", tensor->name);
  }
  for (int64_t n = 0; n < x->dims[1]; n++) {
    int64_t labels = om_integers(p->problem, "target_lengths")[n],
            frames = om_integers(p->problem, "input_lengths")[n];
    require(p, labels <= LONGEST_LABEL,
            "label length %" PRId64 " is over %d, the most that cuDNN's CTC takes", labels,
            LONGEST_LABEL);
    require(p, frames > 0, "cuDNN's CTC needs input lengths of at least 1");
    require(p, labels <= frames,
            "label length %" PRId64 " is over its input length, %" PRId64
            ", which cuDNN's CTC does not allow",
            labels, frames);
    /* Each repeated label needs a frame more. */
    require(p, !om_integer(p->problem, "zero_infinity") || 2 * labels - 1 <= frames,
            "cuDNN's CTC has no zero_infinity, and %" PRId64 " labels may not fit in %" PRId64
            " frames",
            labels, frames);
  }
}

static int *upload_lengths(plan *p, const char *key, int64_t count) {
  int *lengths = plan_memory(p, count * sizeof *lengths),
      *there = plan_device_memory(p, count * sizeof *lengths);
  for (int64_t n = 0; going(p) && n < count; n++)
    lengths[n] = (int)om_integers(p->problem, key)[n];
  if (going(p))
    p->status = om_cuda_upload(p->backend, there, lengths, count * sizeof *lengths, p->why);
  return there;
}

static void build(plan *p) {
  om_tensor both[] = {view_of(p, "x"), view_of(p, "dx")};
  require_support(p, both);
  for (int i = 0; i < 2; i++)
    settle_strides(&both[i], OM_NCHW);
  describe_all(p, both, 2);
  CREATE_SETTINGS(p, CTCLoss);
  CUDNN(p, cudnnSetCTCLossDescriptor_v9, p->settings, CUDNN_DATA_FLOAT,
        CUDNN_LOSS_NORMALIZATION_SOFTMAX, CUDNN_CTC_ZERO_OOB_GRADIENTS, LONGEST_LABEL);
  p->declares = p->method->variant == CUDNN_CTC_LOSS_ALGO_DETERMINISTIC ? NULL : "nondeterministic";
  batch *b = plan_memory(p, sizeof *b);
  if (!going(p))
    return;
  b->loss = p->settings;
  p->settings = b;
  for (int64_t n = 0; n < both->dims[1]; n++)
    b->ragged |= om_integers(p->problem, "input_lengths")[n] < both->dims[0];
  if (!p->backend->handle)
    return;
  b->target_lengths = upload_lengths(p, "target_lengths", both->dims[1]);
  b->input_lengths = upload_lengths(p, "input_lengths", both->dims[1]);
  CUDNN(p, cudnnGetCTCLossWorkspaceSize_v8, p->backend->handle, p->method->variant, b->loss,
        described(p, "x"), described(p, "dx"), &p->workspace);
}

static void run(plan *p, const om_call *call) {
  const batch *b = p->settings;
  /* cuDNN leaves the frames past an item's length unwritten. */
  if (b->ragged)
    check_cuda(p, "cudaMemsetAsync",
               cudaMemsetAsync(om_data(call, "dx"), 0,
                               om_element_count(om_tensor_at(p->problem, 0)) * sizeof(float),
                               call->stream));
  CUDNN(p, cudnnCTCLoss_v8, p->backend->handle, p->method->variant, b->loss, OPERAND(p, call, "x"),
        om_data(call, "targets"), b->target_lengths, b->input_lengths, om_data(call, "loss"),
        OPERAND(p, call, "dx"), p->workspace, call->workspace);
}

const method ctc_methods[] = {
    {"ctc", "deterministic", build, run, CUDNN_CTC_LOSS_ALGO_DETERMINISTIC},
    {"ctc", "non_deterministic", build, run, CUDNN_CTC_LOSS_ALGO_NON_DETERMINISTIC},
    {NULL},
};
