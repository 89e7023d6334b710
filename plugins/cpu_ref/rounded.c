/* The reference as an algorithm: widen the inputs, evaluate, and round the outputs once. */
#include <opmatch/elements.h>

#include "plugins/cpu_ref/algorithm.h"
#include "plugins/cpu_ref/reference/evaluation.h"

enum { MOST_TENSORS = 16 };

static bool suits(const om_problem *problem, offer *o) {
  o->name = "reference";
  for (uint32_t i = 0; i < problem->tensor_count; i++) {
    const om_tensor *tensor = om_tensor_at(problem, i);
    int copies = (tensor->access & OM_READ ? 1 : 0) + (tensor->access & OM_WRITE ? 2 : 0);
    o->workspace += copies * om_element_count(tensor) * sizeof(double);
  }
  return problem->tensor_count <= MOST_TENSORS;
}

/* Copies between a tensor and dense doubles, a row at a time. */
static void convert(const om_tensor *tensor, void *data, double *dense, bool storing) {
  int64_t length = tensor->dims[tensor->rank - 1], step = tensor->strides[tensor->rank - 1];
  int64_t count = om_element_count(tensor);
#pragma omp parallel for
  for (int64_t row = 0; row < count; row += larger(length, 1)) {
    int64_t start = om_element_offset(tensor, row);
    for (int64_t i = 0; i < length; i++)
      if (storing)
        om_store(tensor->dtype, data, start + i * step, dense[row + i]);
      else
        dense[row + i] = om_load(tensor->dtype, data, start + i * step);
  }
}

static om_status run(const om_call *call, const offer *o, om_message *why) {
  (void)o;
  const om_problem *problem = call->problem;
  const double *inputs[MOST_TENSORS] = {NULL};
  double *values[MOST_TENSORS] = {NULL}, *errors[MOST_TENSORS] = {NULL}, *next = call->workspace;
  for (uint32_t i = 0; i < problem->tensor_count; i++) {
    const om_tensor *tensor = om_tensor_at(problem, i);
    int64_t count = om_element_count(tensor);
    if (tensor->access & OM_READ) {
      convert(tensor, call->data[i], next, false);
      inputs[i] = next;
      next += count;
    }
    if (tensor->access & OM_WRITE) {
      values[i] = next;
      errors[i] = next + count;
      next += 2 * count;
    }
  }
  om_evaluation request = {sizeof request, 0,      problem, &(om_declarations){0},
                           inputs,         values, errors};
  om_status status = reference_table.evaluate(&request, why);
  for (uint32_t i = 0; status == OM_OK && i < problem->tensor_count; i++)
    if (values[i])
      convert(om_tensor_at(problem, i), call->data[i], values[i], true);
  return status;
}

const algorithm rounded_reference = {"", 1, suits, run};
