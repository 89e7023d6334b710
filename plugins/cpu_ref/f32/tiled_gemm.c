/* The matrix product as a contraction, which takes any strides and can pack a constant factor. */
#include "plugins/cpu_ref/f32/contraction.h"

static contraction product_of(const om_problem *problem, void *const *data, float *packed) {
  static const char *const names[OPERANDS] = {"a", "b", "c", "bias"};
  contraction c = {.alpha = (float)om_real(problem, "alpha"),
                   (float)om_real(problem, "beta"),
                   NO_OPERAND,
                   packed};
  int64_t down[OPERANDS] = {0}, across[OPERANDS] = {0};
  for (operand of = OF_A; of < OPERANDS; of++) {
    int index = om_tensor_index(problem, names[of]);
    if (index < 0)
      continue;
    const om_tensor *tensor = om_tensor_at(problem, index);
    c.data[of] = data ? data[index] : NULL;
    c.items.strides[of] = tensor->rank == 3 ? tensor->strides[0] : 0;
    down[of] = tensor->rank > 1 ? tensor->strides[tensor->rank - 2] : 0;
    across[of] = tensor->strides[tensor->rank - 1];
    c.constant = of <= OF_B && problem->constant >> index & 1 ? of : c.constant;
  }
  const om_tensor *a = om_tensor_named(problem, "a"), *result = om_tensor_named(problem, "c");
  c.items.size = result->rank == 3 ? result->dims[0] : 1;
  nest_axis(&c.rows, (strided_axis){a->dims[a->rank - 2], {down[OF_A], 0, down[OF_C]}});
  nest_axis(&c.columns, (strided_axis){result->dims[result->rank - 1],
                                       {0, across[OF_B], across[OF_C], across[OF_BIAS]}});
  nest_axis(&c.terms, (strided_axis){a->dims[a->rank - 1], {across[OF_A], down[OF_B]}});
  return is_better_swapped(&c) ? with_factors_swapped(c) : c;
}

static bool suits(const om_problem *problem, offer *o) {
  contraction c = product_of(problem, NULL, NULL);
  int b = om_tensor_index(problem, "b");
  o->name = "tiled";
  o->workspace = contraction_workspace(&c, o->threads);
  o->packed = contraction_packed(&c);
  o->packed_inputs =
      !o->packed ? 0 : 1U << (problem->constant >> b & 1 ? b : om_tensor_index(problem, "a"));
  return has_avx2() && om_tensor_named(problem, "c")->rank <= 3;
}

static void pack(const om_call *call, const offer *o) {
  contraction c = product_of(call->problem, call->data, call->packed);
  pack_contraction(&c, o->threads);
}

static om_status run(const om_call *call, const offer *o, om_message *why) {
  (void)why;
  contraction c = product_of(call->problem, call->data, call->packed);
  run_contraction(&c, call->workspace, o->threads);
  return OM_OK;
}

const algorithm f32_tiled_gemm = {"gemm", 1, suits, run, .pack = pack};
