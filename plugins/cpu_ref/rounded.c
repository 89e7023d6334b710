/* The reference as an algorithm: widen the inputs, evaluate, and round the outputs once. */
#include "plugins/cpu_ref/algorithm.h"
#include "plugins/cpu_ref/convert.h"
#include "plugins/cpu_ref/reference/evaluation.h"

static bool suits(const om_problem *problem, offer *o) {
  o->name = "reference";
  for (uint32_t i = 0; i < problem->tensor_count; i++) {
    const om_tensor *tensor = om_tensor_at(problem, i);
    int copies = (tensor->access & OM_READ ? 1 : 0) + (tensor->access & OM_WRITE ? 2 : 0);
    o->workspace += copies * om_element_count(tensor) * sizeof(double);
  }
  return problem->tensor_count <= MOST_TENSORS;
}

static om_tensor as_doubles(om_tensor tensor) {
  tensor.dtype = OM_F64;
  return made_dense(tensor);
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
      om_tensor doubles = as_doubles(*tensor);
      convert(&doubles, next, tensor, call->data[i]);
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
    if (values[i]) {
      om_tensor doubles = as_doubles(*om_tensor_at(problem, i));
      convert(om_tensor_at(problem, i), call->data[i], &doubles, values[i]);
    }
  return status;
}

const algorithm rounded_reference = {"", 1, suits, run};
