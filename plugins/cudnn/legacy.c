#include "plugins/cudnn/legacy.h"

#include <inttypes.h>
#include <opmatch/elements.h>

static void destroy_tensor(void *tensor) {
  lib.cudnnDestroyTensorDescriptor(tensor);
}

void describe(plan *p, const om_tensor *tensor) {
  int dims[OM_MAX_RANK], strides[OM_MAX_RANK];
  for (int axis = 0; going(p) && axis < tensor->rank; axis++) {
    require(p, tensor->dims[axis] * tensor->strides[axis] <= INT32_MAX,
            "outside its graph API cuDNN counts in 32 bits, and %s spans %" PRId64 " elements",
            tensor->name, span_of(tensor));
    require(p, tensor->strides[axis] > 0, "cuDNN takes no stride of 0, as %s has", tensor->name);
    dims[axis] = (int)tensor->dims[axis];
    strides[axis] = (int)tensor->strides[axis];
  }
  cudnnDataType_t type = cudnn_type(p, tensor);
  cudnnTensorDescriptor_t made = NULL;
  if (CUDNN(p, cudnnCreateTensorDescriptor, &made) && own(p, made, destroy_tensor) &&
      CUDNN(p, cudnnSetTensorNdDescriptor, made, type, tensor->rank, dims, strides))
    p->tensors[om_tensor_index(p->problem, tensor->name)] = made;
}

void describe_all(plan *p, const om_tensor *tensors, int count) {
  for (int i = 0; i < count; i++)
    describe(p, &tensors[i]);
}

cudnnTensorDescriptor_t described(const plan *p, const char *name) {
  return p->tensors[om_tensor_index(p->problem, name)];
}

void rehearse(plan *p) {
  plan *scratch = plan_new(p->backend, p->problem, NULL, p->why);

  void *data[MOST_TENSORS] = {NULL};
  for (uint32_t i = 0; i < p->problem->tensor_count && going(scratch); i++) {
    const om_tensor *tensor = om_tensor_at(p->problem, i);
    size_t size = om_format_of(tensor->dtype)->size;
    int64_t span = om_element_count(tensor) ? span_of(tensor) : 0;
    char *memory = plan_device_memory(scratch, (tensor->offset + span) * size);
    if (going(scratch))
      data[i] =
          tensor->in_place_of ? data[tensor->in_place_of - 1] : memory + tensor->offset * size;
  }
  om_call call = {sizeof call,
                  p->backend,
                  p->problem,
                  .data = data,
                  .workspace = plan_device_memory(scratch, p->workspace),
                  .stream = p->backend->cuda.stream};
  p->status = scratch->status;
  if (CUDNN(p, cudnnSetStream, p->backend->handle, call.stream))
    p->method->run(p, &call);
  check_cuda(p, "a first run on zeros", cudaDeviceSynchronize());
  plan_free(scratch);
}
