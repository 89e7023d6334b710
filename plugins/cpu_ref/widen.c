#include "plugins/cpu_ref/widen.h"

#include <stdlib.h>

#include "plugins/cpu_ref/convert.h"

enum { FEWEST_ELEMENTS = 1 << 18 };

bool is_worth_widening(const om_problem *problem) {
  int64_t elements = 0;
  for (uint32_t i = 0; i < problem->tensor_count; i++) {
    const om_tensor *tensor = om_tensor_at(problem, i);
    if (tensor->dtype != OM_F32 && tensor->dtype != OM_F16 && tensor->dtype != OM_BF16)
      return false;
    elements += tensor->dtype == OM_F32 ? 0 : om_element_count(tensor);
  }
  return elements >= FEWEST_ELEMENTS;
}

om_problem *widened(const om_problem *problem) {
  om_problem *wide = malloc(problem->size);
  if (!wide)
    return NULL;
  memcpy(wide, problem, problem->size);
  wide->dtype = OM_F32;
  for (uint32_t i = 0; i < wide->tensor_count; i++)
    ((om_tensor *)om_tensor_at(wide, i))->dtype = OM_F32;
  return wide;
}

static uint64_t copy_size(const om_tensor *tensor) {
  return tensor->dtype == OM_F32 ? 0 : (span_of(tensor) * sizeof(float) + 255) / 256 * 256;
}

uint64_t widening_workspace(const om_problem *problem) {
  uint64_t bytes = 0;
  for (uint32_t i = 0; i < problem->tensor_count; i++)
    bytes += copy_size(om_tensor_at(problem, i));
  return bytes;
}

om_status run_widened(const om_call *call, const om_problem *wide, const algorithm *a,
                      const offer *o, om_message *why) {
  void *data[MOST_TENSORS];
  om_call inner = *call;
  inner.problem = wide;
  inner.data = data;
  for (uint32_t i = 0; i < wide->tensor_count; i++) {
    const om_tensor *tensor = om_tensor_at(call->problem, i);
    data[i] = copy_size(tensor) ? inner.workspace : call->data[i];
    inner.workspace = (char *)inner.workspace + copy_size(tensor);
    if (copy_size(tensor) && tensor->access & OM_READ)
      convert(om_tensor_at(wide, i), data[i], tensor, call->data[i]);
  }
  om_status status = a->run(&inner, o, why);
  for (uint32_t i = 0; i < wide->tensor_count; i++) {
    const om_tensor *tensor = om_tensor_at(call->problem, i);
    if (copy_size(tensor) && tensor->access & OM_WRITE)
      convert(tensor, call->data[i], om_tensor_at(wide, i), data[i]);
  }
  return status;
}
