/* The matrix product in plain loops. */
#include "plugins/cpu_ref/reference/products.h"

typedef struct {
  const double *a, *b;
  int64_t m, n, k;
  bool a_batched, b_batched;
} factors;

static void row_times_columns(const void *operands, int64_t index, int64_t count, sum *sums) {
  const factors *f = operands;
  int64_t column = index % f->n, row = index / f->n % f->m, item = index / f->n / f->m;
  const double *a = f->a + (f->a_batched ? item * f->m * f->k : 0);
  const double *b = f->b + (f->b_batched ? item * f->k * f->n : 0);
  add_products_to((neighbours){sums, count, 1, 1}, b + column, f->n, a + row * f->k, 1, f->k);
}

void evaluate_gemm(const evaluation *e) {
  const om_tensor *a = om_tensor_named(e->problem, "a"), *b = om_tensor_named(e->problem, "b");
  factors f = {input_named(e, "a"),  input_named(e, "b"),  a->dims[a->rank - 2],
               b->dims[b->rank - 1], a->dims[a->rank - 1], a->rank == 3,
               b->rank == 3};
  int last_axis = f.a_batched || f.b_batched ? 2 : 1;
  evaluate_products(e, &(products){"c", last_axis, input_named(e, "bias"),
                                   om_real(e->problem, "alpha"), row_times_columns, &f});
}
