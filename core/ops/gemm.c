/* The matrix product, with an optional batch axis on either factor. */
#include <inttypes.h>

#include "core/ops/catalogue.h"
#include "core/reference/products.h"

typedef struct {
  int64_t a_batch, b_batch; /* 0 where the factor has no batch axis */
  int64_t m, n, k, b_rows;
} sizes;

static sizes sizes_from(int a_rank, const int64_t *a, int b_rank, const int64_t *b) {
  return (sizes){.a_batch = a_rank == 3 ? a[0] : 0,
                 .b_batch = b_rank == 3 ? b[0] : 0,
                 .m = a[a_rank - 2],
                 .n = b[b_rank - 1],
                 .k = a[a_rank - 1],
                 .b_rows = b[b_rank - 2]};
}

static sizes sizes_of(const om_case *c) {
  om_shape a = om_case_shape(c, "a"), b = om_case_shape(c, "b");
  return sizes_from(a.rank, a.dims, b.rank, b.dims);
}

static bool check(const om_case *c, GError **error) {
  sizes s = sizes_of(c);
  if (s.k != s.b_rows)
    return om_fail(error,
                   "a has %" PRId64 " columns but b has %" PRId64
                   " rows; give a as MxK and b as KxN, whatever ta and tb say",
                   s.k, s.b_rows);
  if (s.a_batch && s.b_batch && s.a_batch != s.b_batch)
    return om_fail(error,
                   "a has a batch of %" PRId64 " but b has one of %" PRId64
                   "; leave the axis out of a factor that all items share",
                   s.a_batch, s.b_batch);
  return true;
}

static om_shape c_shape(const om_case *c) {
  sizes s = sizes_of(c);
  int64_t batch = MAX(s.a_batch, s.b_batch);
  return batch ? (om_shape){3, {batch, s.m, s.n}} : (om_shape){2, {s.m, s.n}};
}

static om_shape bias_shape(const om_case *c) {
  return (om_shape){1, {sizes_of(c).n}};
}

static om_work work(const om_case *c) {
  sizes s = sizes_of(c);
  return (om_work){2 * (double)om_shape_count(c_shape(c), 0) * (double)s.k, s.k};
}

static void uses(const om_case *c, int64_t left, om_use_function *use, void *data) {
  const om_tensor *a = &c->tensors[0], *b = &c->tensors[1];
  sizes s = sizes_from(a->rank, a->dims, b->rank, b->dims);
  int64_t k = left % s.k, m = left / s.k % s.m, first = left / s.k / s.m;
  int64_t end = s.a_batch ? first + 1 : MAX(s.b_batch, 1);
  for (int64_t item = first; item < end; item++)
    for (int64_t n = 0; n < s.n; n++)
      use((item * s.m + m) * s.n + n, ((s.b_batch ? item : 0) * s.k + k) * s.n + n, data);
}

typedef struct {
  const double *a, *b;
  sizes s;
} factors;

static void row_times_columns(const void *operands, int64_t index, int64_t count, sum *sums) {
  const factors *f = operands;
  const sizes *s = &f->s;
  int64_t column = index % s->n, row = index / s->n % s->m, item = index / s->n / s->m;
  const double *a = f->a + (s->a_batch ? item * s->m * s->k : 0);
  const double *b = f->b + (s->b_batch ? item * s->k * s->n : 0);
  add_products_to((neighbours){sums, count, 1, 1}, b + column, s->n, a + row * s->k, 1, s->k);
}

static void evaluate_gemm(const evaluation *e) {
  const om_tensor *a = om_tensor_named(e->problem, "a"), *b = om_tensor_named(e->problem, "b");
  factors f = {input_named(e, "a"), input_named(e, "b"),
               sizes_from(a->rank, a->dims, b->rank, b->dims)};
  evaluate_products(e, &(products){.output = "c",
                                   .channel_axis = MAX(a->rank, b->rank) - 1,
                                   .bias = input_named(e, "bias"),
                                   .alpha = om_real(e->problem, "alpha"),
                                   .sum_run = row_times_columns,
                                   .operands = &f});
}

static const om_axis_rule matrices = {"matrices"}, rows = {"rows"}, columns = {"columns"},
                          terms = {"terms"};

static const om_key_rule a = {"a", OM_SHAPE_KEY, NULL, "[Bx]MxK", .range = {2, 3}};
static const om_key_rule b = {"b", OM_SHAPE_KEY, NULL, "[Bx]KxN", .range = {2, 3}};
static const om_key_rule ta = {"ta", OM_SWITCH_KEY, "0", "a is stored transposed; its shape stays"};
static const om_key_rule tb = {"tb", OM_SWITCH_KEY, "0", "b is stored transposed; its shape stays"};
static const om_key_rule alpha = {"alpha", OM_REAL_KEY, "1", "scales the product"};

const om_op om_gemm = {
    .name = "gemm",
    .also_called = "matmul mm bmm addmm baddbmm linear dense sgemm hgemm inner_product",
    .summary = "matrix product: c = alpha * a * b + bias + beta * c",
    .example = "gemm a=128x768 b=768x3072 tb=1 bias=1",
    .small_example = "gemm a=9x16 b=16x24 bias=1",
    .keys = OM_KEYS(&a, &b, &ta, &tb, &alpha, &om_beta_key, &om_bias_key),
    .tensors =
        OM_TENSORS({"a", OM_READ, "a", .transposed_by = "ta", .ignores_layout = true,
                    .role = OM_LEFT, .axes = {&matrices, &rows, &terms}},
                   {"b", OM_READ, "b", .transposed_by = "tb", .ignores_layout = true,
                    .role = OM_RIGHT, .axes = {&matrices, &terms, &columns}},
                   {"bias", OM_READ, .shape = bias_shape, .only_with = "bias", .role = OM_ADDEND,
                    .axes = {&columns}},
                   {"c", OM_WRITE, .shape = c_shape, .read_with = "beta", .ignores_layout = true,
                    .role = OM_SUM, .axes = {&matrices, &rows, &columns}}),
    .free = {&matrices, &rows, &columns},
    .reductions = OM_REDUCTIONS({"a", OM_MULTIPLIED, {&terms}}),
    .check = check,
    .work = work,
    .uses = uses,
    .reference = {evaluate_gemm},
};
