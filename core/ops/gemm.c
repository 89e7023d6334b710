/* The matrix product, with optional batch axes and scales on either factor. */
#include <inttypes.h>

#include "core/ops/catalogue.h"
#include "core/ops/scaling.h"
#include "core/reference/products.h"

typedef struct {
  int64_t a_batch, b_batch; /* their matrices. The one with fewer repeats */
  int64_t m, n, k, b_rows;
} sizes;

static int64_t matrices_in(int rank, const int64_t *dims) {
  return rank > 2 ? *dims * matrices_in(rank - 1, dims + 1) : 1;
}

static sizes sizes_from(int a_rank, const int64_t *a, int b_rank, const int64_t *b) {
  return (sizes){.a_batch = matrices_in(a_rank, a),
                 .b_batch = matrices_in(b_rank, b),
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
  om_shape a = om_case_shape(c, "a"), b = om_case_shape(c, "b");
  for (int back = 3; back <= MIN(a.rank, b.rank); back++)
    if (a.dims[a.rank - back] != b.dims[b.rank - back])
      return om_fail(error,
                     "a has a batch of %" PRId64 " but b has one of %" PRId64
                     "; leave the axis out of a factor that all items share",
                     a.dims[a.rank - back], b.dims[b.rank - back]);
  return true;
}

static om_shape c_shape(const om_case *c) {
  om_shape a = om_case_shape(c, "a"), b = om_case_shape(c, "b"), shape = a.rank > b.rank ? a : b;
  shape.dims[shape.rank - 2] = sizes_of(c).m;
  shape.dims[shape.rank - 1] = sizes_of(c).n;
  return shape;
}

static uint32_t since(const om_case *c) {
  return c_shape(c).rank > 3 ? OM_SMALL_TYPES_REVISION : 1;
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
  for (int64_t item = first; item < MAX(s.a_batch, s.b_batch); item += s.a_batch)
    for (int64_t n = 0; n < s.n; n++)
      use((item * s.m + m) * s.n + n, (item % s.b_batch * s.k + k) * s.n + n, data);
}

typedef struct {
  const double *a, *b;
  sizes s;
  const double *offsets; /* as in om_evaluation */
} factors;

static void row_times_columns(const void *operands, int64_t index, int64_t count, sum *sums) {
  const factors *f = operands;
  const sizes *s = &f->s;
  int64_t column = index % s->n, row = index / s->n % s->m, item = index / s->n / s->m;
  const double *a = f->a + (item % s->a_batch * s->m + row) * s->k;
  const double *b = f->b + item % s->b_batch * s->k * s->n + column;
  add_products_to((neighbours){sums, count, 1, 1}, b, s->n, a, 1, s->k);
  /* A kernel may multiply the codes as they are, and take the zero points out afterwards. */
  double of_b = 0;
  for (int64_t k = 0; f->offsets[1] != 0 && k < s->k; k++)
    of_b += fabs(a[k]) * f->offsets[1];
  for (int64_t i = 0; i < count; i++)
    sums[i].carried += of_b, sums[i].loose = f->offsets[0] != 0 || f->offsets[1] != 0;
  for (int64_t k = 0; f->offsets[0] != 0 && k < s->k; k++)
    for (int64_t i = 0; i < count; i++)
      sums[i].carried += (fabs(b[k * s->n + i]) + f->offsets[1]) * f->offsets[0];
}

static void evaluate_gemm(const evaluation *e) {
  const om_tensor *a = om_tensor_named(e->problem, "a"), *b = om_tensor_named(e->problem, "b");
  factors f = {input_named(e, "a"), input_named(e, "b"),
               sizes_from(a->rank, a->dims, b->rank, b->dims), e->request->offsets};
  evaluate_products(e, &(products){.output = "c",
                                   .channel_axis = MAX(a->rank, b->rank) - 1,
                                   .bias = input_named(e, "bias"),
                                   .alpha = om_real(e->problem, "alpha"),
                                   .sum_run = row_times_columns,
                                   .operands = &f});
}

static const om_axis_rule matrices = {"matrices", OM_RUN_OF_AXES}, rows = {"rows"},
                          columns = {"columns"}, terms = {"terms"};

static const om_key_rule a = {"a", OM_SHAPE_KEY, NULL, "MxK, after any batch axes",
                              .range = {2, OM_MAX_RANK}};
static const om_key_rule b = {
    "b", OM_SHAPE_KEY, NULL,
    "KxN, after any batch axes. One factor may lack the other's first ones",
    .range = {2, OM_MAX_RANK}};
static const om_key_rule ta = {"ta", OM_SWITCH_KEY, "0", "a is stored transposed; its shape stays"};
static const om_key_rule tb = {"tb", OM_SWITCH_KEY, "0", "b is stored transposed; its shape stays"};
static const om_key_rule alpha = {"alpha", OM_REAL_KEY, "1", "scales the product"};
static const om_key_rule a_scale =
    OM_GRID_KEY("a_scale", "the number of blocks along each axis of a; each has a scale");
static const om_key_rule b_scale = OM_GRID_KEY("b_scale", "the same for b");
static const om_key_rule a_zero = OM_GRID_KEY(
    "a_zero", "likewise for zero points, which are subtracted before the scale applies");
static const om_key_rule b_zero = OM_GRID_KEY("b_zero", "the same for b");

const om_op om_gemm = {
    .name = "gemm",
    .also_called = "matmul mm bmm addmm baddbmm linear dense sgemm hgemm inner_product",
    .summary = "matrix product: c = alpha * a * b + bias + beta * c",
    .example = "gemm a=128x768 b=768x3072 tb=1 bias=1",
    .small_example = "gemm a=9x16 b=16x24 bias=1",
    .keys = OM_KEYS(&a, &b, &ta, &tb, &alpha, &om_beta_key, &om_bias_key, &a_scale, &b_scale,
                    &a_zero, &b_zero),
    .tensors = OM_TENSORS(
        {"a", OM_READ, "a", .transposed_by = "ta", .ignores_layout = true, .role = OM_LEFT,
         .other_types = OM_CODE_TYPES, .axes = {&matrices, &rows, &terms}},
        {"b", OM_READ, "b", .transposed_by = "tb", .ignores_layout = true, .role = OM_RIGHT,
         .other_types = OM_CODE_TYPES, .axes = {&matrices, &terms, &columns}},
        {"bias", OM_READ, .shape = bias_shape, .only_with = "bias", .role = OM_ADDEND,
         .other_types = 1 << OM_I32, .axes = {&columns}},
        OM_SCALE_OF("a"), OM_SCALE_OF("b"), OM_ZERO_POINT_OF("a"), OM_ZERO_POINT_OF("b"),
        {"c", OM_WRITE, .shape = c_shape, .read_with = "beta", .ignores_layout = true,
         .role = OM_SUM, .other_types = 1 << OM_I32, .axes = {&matrices, &rows, &columns}}),
    .free = {&matrices, &rows, &columns},
    .reductions = OM_REDUCTIONS({"a", OM_MULTIPLIED, {&terms}}),
    .check = check,
    .check_types = om_check_scaled_product,
    .since = since,
    .work = work,
    .uses = uses,
    .reference = {evaluate_gemm},
};
