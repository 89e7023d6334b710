/* Reading and writing a call's tensors by logical index. */
#pragma once

#include "tests/plugins/faulty.h"

typedef struct {
  const om_tensor *tensor;
  void *data;
  int64_t count;
} operand;

static inline operand operand_at(const turn *t, int index) {
  const om_tensor *tensor = om_tensor_at(t->call->problem, index);
  return (operand){tensor, t->call->data[index], om_element_count(tensor)};
}

static inline operand named(const turn *t, const char *name) {
  return operand_at(t, om_tensor_index(t->call->problem, name));
}

static inline operand optional(const turn *t, const char *name) {
  return om_tensor_named(t->call->problem, name) ? named(t, name) : (operand){0};
}

/* The first of the floating-point outputs that have the most elements, or else the last output. */
static inline operand main_output(const turn *t) {
  int best = -1;
  for (int i = 0; i < (int)t->call->problem->tensor_count; i++) {
    operand o = operand_at(t, i);
    if (o.tensor->access & OM_WRITE && om_format_of(o.tensor->dtype)->precision &&
        (best < 0 || o.count > operand_at(t, best).count))
      best = i;
  }
  return operand_at(t, best < 0 ? (int)t->call->problem->tensor_count - 1 : best);
}

static inline double get(operand o, int64_t index) {
  return om_load(o.tensor->dtype, o.data, om_element_offset(o.tensor, index));
}

static inline void set(operand o, int64_t index, double value) {
  om_store(o.tensor->dtype, o.data, om_element_offset(o.tensor, index), value);
}
