/* The matrix product on OpenBLAS. Threads take whole items of a batch, or share each product. */
#include "plugins/cpu_ref/f32/matrix.h"

static matrix shape_of(const om_tensor *tensor) {
  const int64_t *dims = tensor->dims + tensor->rank - 2,
                *strides = tensor->strides + tensor->rank - 2;
  return (matrix){NULL, dims[0], dims[1], strides[0], strides[1]};
}

static matrix item_of(const om_call *call, const char *name, int64_t item) {
  const om_tensor *tensor = om_tensor_named(call->problem, name);
  matrix m = shape_of(tensor);
  m.data = (float *)om_data(call, name) + om_element_offset(tensor, item * m.rows * m.columns);
  return m;
}

static bool suits(const om_problem *problem, offer *o) {
  o->name = "sgemm";
  return suits_blas(shape_of(om_tensor_named(problem, "a"))) &&
         suits_blas(shape_of(om_tensor_named(problem, "b"))) &&
         suits_blas(shape_of(om_tensor_named(problem, "c")));
}

static void multiply_item(const om_call *call, int64_t item, int threads) {
  const om_problem *problem = call->problem;
  const om_tensor *bias = om_tensor_named(problem, "bias");
  matrix c = item_of(call, "c", item);
  scaling s = {(float)om_real(problem, "alpha"), (float)om_real(problem, "beta")};
  multiply_matrices(s, item_of(call, "a", item), item_of(call, "b", item), c, threads);
  if (bias)
    add_to_rows(transposed(c), om_data(call, "bias"), bias->strides[0], threads);
}

static om_status run(const om_call *call, const offer *o, om_message *why) {
  (void)why;
  const om_tensor *c = om_tensor_named(call->problem, "c");
  int64_t items = om_element_count(c) / c->dims[c->rank - 2] / c->dims[c->rank - 1],
          dealt = items - items % o->threads;
#pragma omp parallel for num_threads(o->threads) if (dealt > 0)
  for (int64_t item = 0; item < dealt; item++)
    multiply_item(call, item, 1);
  for (int64_t item = dealt; item < items; item++)
    multiply_item(call, item, o->threads);
  return OM_OK;
}

const algorithm f32_gemm = {"gemm", 1, suits, run};
