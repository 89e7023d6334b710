#include "tests/plugins/tamper.h"

#include <stdlib.h>

om_status with_input(const turn *t, int index, double (*change)(operand o, int64_t i)) {
  operand real = operand_at(t, index), copy = real;
  copy.data = calloc(om_element_offset(real.tensor, real.count - 1) + 1, sizeof(double));
  for (int64_t i = 0; i < real.count; i++)
    set(copy, i, change(real, i));
  void *data[16];
  memcpy((void *)data, (const void *)t->call->data, t->call->problem->tensor_count * sizeof *data);
  data[index] = copy.data;
  om_call call = *t->call;
  call.data = data;
  om_status status = run_wrapped(t, &call);
  free(copy.data);
  return status;
}

om_status with_key(const turn *t, const char *key, om_key_type type, const void *value,
                   size_t size) {
  om_problem *problem = malloc(t->call->problem->size);
  memcpy(problem, t->call->problem, t->call->problem->size);
  memcpy((void *)om_key_value(problem, key, type), value, size);
  om_call call = *t->call;
  call.problem = problem;
  om_status status = run_wrapped(t, &call);
  free(problem);
  return status;
}

om_status map_output(const turn *t, double (*change)(double value, const turn *t)) {
  operand out = main_output(t);
  om_status status = run_wrapped(t, t->call);
  for (int64_t i = 0; i < out.count; i++)
    set(out, i, change(get(out, i), t));
  return status;
}

om_status skipping(const turn *t, bool (*skips)(operand out, int64_t i)) {
  operand out = main_output(t);
  size_t size = om_format_of(out.tensor->dtype)->size;
  uint64_t *old = calloc(out.count, sizeof *old);
  for (int64_t i = 0; i < out.count; i++)
    memcpy(&old[i], (char *)out.data + om_element_offset(out.tensor, i) * size, size);
  om_status status = run_wrapped(t, t->call);
  for (int64_t i = 0; i < out.count; i++)
    if (skips(out, i))
      memcpy((char *)out.data + om_element_offset(out.tensor, i) * size, &old[i], size);
  free(old);
  return status;
}
