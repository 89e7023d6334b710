#include "plugins/cpu_ref/widen.h"

#include <stdlib.h>

#include "plugins/cpu_ref/loops/blocks.h"

static bool is_grid(const om_tensor *tensor) {
  return strchr(tensor->name, '_');
}

om_problem *widened(const om_problem *problem, bool dense) {
  om_problem *wide = malloc(problem->size);
  if (!wide)
    return NULL;
  memcpy(wide, problem, problem->size);
  wide->dtype = OM_F32;
  /* A factor's copy is made from its grids too, which `pack` may not have. */
  for (uint32_t i = 0; i < wide->tensor_count; i++)
    wide->constant =
        is_grid(om_tensor_at(wide, i)) && !(problem->constant >> i & 1) ? 0 : wide->constant;
  for (uint32_t i = 0; i < wide->tensor_count; i++) {
    om_tensor *t = (om_tensor *)om_tensor_at(wide, i);
    if (is_grid(t))
      continue;
    /* Threads that copied to one element would race. */
    if (dense || (t->dtype != OM_F32 && span_of(t) != om_element_count(t)))
      *t = dense_like(*t, OM_F32);
    t->dtype = OM_F32;
  }
  return wide;
}

static uint64_t copy_size(const om_tensor *tensor, const om_tensor *wide) {
  bool same = memcmp(tensor, wide, sizeof *wide) == 0;
  return same ? 0 : (om_element_count(wide) * sizeof(float) + 255) / 256 * 256;
}

bool can_widen(const om_problem *problem, const om_problem *wide) {
  job rehearsal = {problem, .threads = 1};
  for (uint32_t i = 0; i < problem->tensor_count; i++)
    if (!decode_factor(&rehearsal, (placed){om_tensor_at(wide, i)}, om_tensor_at(wide, i)->name))
      return false;
  return true;
}

uint64_t widening_workspace(const om_problem *problem, const om_problem *wide) {
  uint64_t bytes = 0;
  for (uint32_t i = 0; i < problem->tensor_count; i++)
    bytes += copy_size(om_tensor_at(problem, i), om_tensor_at(wide, i));
  return bytes;
}

om_call widened_call(const om_call *call, const om_problem *wide, int threads, uint32_t inputs,
                     void *data[static MOST_TENSORS]) {
  job copying = {call->problem, call->data, threads};
  om_call inner = *call;
  inner.problem = wide;
  inner.data = data;
  for (uint32_t i = 0; i < wide->tensor_count; i++) {
    const om_tensor *tensor = om_tensor_at(call->problem, i), *copy = om_tensor_at(wide, i);
    uint64_t size = copy_size(tensor, copy);
    data[i] = size ? inner.workspace : call->data[i];
    inner.workspace = size ? (char *)inner.workspace + size : inner.workspace;
    if (size && tensor->access & OM_READ && inputs >> i & 1)
      decode_factor(&copying, (placed){copy, data[i]}, tensor->name);
  }
  return inner;
}

om_status run_widened(const om_call *call, const om_problem *wide, const algorithm *a,
                      const offer *o, om_message *why) {
  void *data[MOST_TENSORS];
  job copying = {wide, data, o->threads};
  om_call inner = widened_call(call, wide, o->threads, ~o->packed_inputs, data);
  om_status status = a->run(&inner, o, why);
  for (uint32_t i = 0; i < wide->tensor_count; i++) {
    const om_tensor *tensor = om_tensor_at(call->problem, i), *copy = om_tensor_at(wide, i);
    if (data[i] != call->data[i] && tensor->access & OM_WRITE)
      copy_tensor(&copying, tensor, call->data[i], copy, data[i]);
  }
  return status;
}
