/* The reference as an algorithm: widen the inputs, evaluate, and round the outputs once. A defined
 * op has `steps` too, which rounds after each. */
#include <inttypes.h>

#include "core/graph/graph.h"
#include "core/ops/catalogue.h"
#include "core/ops/scaling.h"
#include "plugins/cpu_ref/algorithm.h"

/* Of the sums that the harness takes in parts, and that this takes in one go. */
static int64_t longest_sum(const om_op *op, const om_problem *problem) {
  int64_t terms = om_element_count(om_tensor_at(problem, 0)), sums = terms;
  for (uint32_t i = 0; op->summed[0] && i < problem->tensor_count; i++)
    if (om_tensor_at(problem, i)->access & OM_WRITE)
      sums = smaller(sums, om_element_count(om_tensor_at(problem, i)));
  return terms / larger(sums, 1);
}

static bool suits(const om_problem *problem, offer *o) {
  o->name = o->variant ? "steps" : "reference";
  for (uint32_t i = 0; i < problem->tensor_count; i++) {
    const om_tensor *tensor = om_tensor_at(problem, i);
    int copies = (tensor->access & OM_READ ? 1 : 0) + (tensor->access & OM_WRITE ? 2 : 0);
    o->workspace += copies * om_element_count(tensor) * sizeof(double);
  }
  const om_op *op = om_op_named(problem->op, NULL);
  if (op && om_tensor_at(problem, 0)->dtype == OM_F64 &&
      longest_sum(op, problem) > OM_LONGEST_CHAIN)
    snprintf(o->declares, sizeof o->declares, "long_sums=%" PRId64, longest_sum(op, problem));
  return om_graph_of(problem) || (op && !o->variant);
}

static om_tensor as_doubles(om_tensor tensor) {
  tensor.dtype = OM_F64;
  om_tensor_lay_out(&tensor, OM_NCHW);
  return tensor;
}

static void convert(const om_tensor *to, void *to_data, const om_tensor *from,
                    const void *from_data) {
  int last = to->rank - 1;
  for (int64_t row = 0, count = om_element_count(to); row < count; row += to->dims[last]) {
    int64_t to_start = om_element_offset(to, row), from_start = om_element_offset(from, row);
    for (int64_t i = 0; i < to->dims[last]; i++)
      om_store(to->dtype, to_data, to_start + i * to->strides[last],
               om_load(from->dtype, from_data, from_start + i * from->strides[last]));
  }
}

static om_view grid_of(const om_call *call, const om_tensor *factor, const char *suffix) {
  char name[2 * OM_NAME_SIZE];
  snprintf(name, sizeof name, "%s_%s", factor->name, suffix);
  const om_tensor *grid = om_tensor_named(call->problem, name);
  return grid && !om_graph_of(call->problem) ? om_view_of(grid, om_data(call, name)) : (om_view){0};
}

/* The reference takes a factor's real values. */
static void apply_grids(const om_call *call, const om_tensor *factor, double *values) {
  om_view scale = grid_of(call, factor, "scale"), zero = grid_of(call, factor, "zero");
  int64_t length = factor->dims[factor->rank - 1], at[OM_MAX_RANK];
  for (int64_t i = 0; (scale.data || zero.data) && i < om_element_count(factor); i += length) {
    om_element_coordinates(factor, i, at);
    om_scale_row(values + i, length, factor, at, &scale, &zero);
  }
}

static om_status run(const om_call *call, const offer *o, om_message *why) {
  (void)why;
  const om_problem *problem = call->problem;
  om_evaluation request = {problem};
  double *next = call->workspace;
  for (uint32_t i = 0; i < problem->tensor_count; i++) {
    const om_tensor *tensor = om_tensor_at(problem, i);
    int64_t count = om_element_count(tensor);
    if (tensor->access & OM_READ) {
      om_tensor doubles = as_doubles(*tensor);
      convert(&doubles, next, tensor, call->data[i]);
      apply_grids(call, tensor, next);
      request.inputs[i] = next;
      next += count;
    }
    if (tensor->access & OM_WRITE) {
      request.values[i] = next;
      request.errors[i] = next + count;
      next += 2 * count;
    }
  }
  om_evaluate(!om_graph_of(problem) ? &om_op_named(problem->op, NULL)->reference
              : o->variant          ? &om_stepwise_reference
                                    : &om_graph_reference,
              &request, o->threads);
  for (uint32_t i = 0; i < problem->tensor_count; i++)
    if (request.values[i]) {
      om_tensor doubles = as_doubles(*om_tensor_at(problem, i));
      convert(om_tensor_at(problem, i), call->data[i], &doubles, request.values[i]);
    }
  return OM_OK;
}

const algorithm rounded_reference = {"", 2, suits, run, .any_type = true};
