#include "core/ops/scaling.h"

#include <inttypes.h>

bool om_check_grid(const char *key, om_shape grid, const char *name, om_shape tensor,
                   GError **error) {
  if (grid.rank != tensor.rank)
    return om_fail(error, "%s needs %d sizes: the number of blocks along each axis of %s", key,
                   tensor.rank, name);
  for (int axis = 0; axis < grid.rank; axis++)
    if (tensor.dims[axis] % grid.dims[axis])
      return om_fail(error,
                     "%s has %" PRId64 " blocks along axis %d, which do not divide %s's %" PRId64
                     "; give the number of blocks, and not their size",
                     key, grid.dims[axis], axis, name, tensor.dims[axis]);
  return true;
}

static const char *type_of(const om_tensor *tensor) {
  return om_format_of(tensor->dtype)->name;
}

static bool check_grid(const om_case *c, int index, GError **error) {
  const om_tensor_rule *rule = c->rules[index];
  const om_tensor *factor = &c->tensors[om_case_tensor(c, rule->of)];
  if (rule->role == OM_SCALE && !om_is_small(factor->dtype))
    return om_fail(error, "%s is for a factor of eight or four bits, but %s.dtype is %s",
                   rule->name, factor->name, type_of(factor));
  if (rule->role == OM_ZERO_POINT && om_is_float(factor->dtype))
    return om_fail(error, "%s is for a factor of integers, but %s.dtype is %s", rule->name,
                   factor->name, type_of(factor));
  return om_check_grid(rule->name, om_case_shape(c, rule->name), factor->name,
                       om_case_shape(c, factor->name), error);
}

static bool check_integer_sum(const om_case *c, const om_tensor *sum, GError **error) {
  for (int i = 0; i < c->tensor_count; i++) {
    const om_tensor *t = &c->tensors[i];
    if (c->rules[i]->role == OM_SCALE)
      return om_fail(error, "%s.dtype=i32 is an exact sum, so it takes no %s", sum->name, t->name);
    if (om_is_float(t->dtype))
      return om_fail(error, "%s.dtype=i32 needs integers in %s too, and %s.dtype is %s", sum->name,
                     t->name, t->name, type_of(t));
  }
  double beta = om_case_number(c, "beta", 0);
  return (om_case_number(c, "alpha", 1) == 1 && (beta == 0 || beta == 1)) ||
         om_fail(error, "%s.dtype=i32 takes no alpha, and only 0 or 1 for beta", sum->name);
}

bool om_check_scaled_product(const om_case *c, GError **error) {
  for (int i = 0; i < c->tensor_count; i++)
    if (om_is_grid(c->rules[i]) && !check_grid(c, i, error))
      return false;
  const om_tensor *sum = &c->tensors[om_case_role(c, OM_SUM)];
  int bias = om_case_role(c, OM_ADDEND);
  if (bias >= 0 && c->tensors[bias].dtype == OM_I32 && sum->dtype != OM_I32)
    return om_fail(error, "bias.dtype=i32 needs %s.dtype=i32", sum->name);
  return sum->dtype != OM_I32 || check_integer_sum(c, sum, error);
}

/* A grid's values along one row. */
typedef struct {
  const om_view *grid;
  int64_t start, block;
} grid_row;

static grid_row row_of(const om_view *grid, const om_tensor *factor, const int64_t *at) {
  int last = factor->rank - 1;
  if (!grid->data)
    return (grid_row){grid, 0, factor->dims[last]};
  grid_row row = {grid, 0, factor->dims[last] / grid->dims[last]};
  for (int axis = 0; axis < last; axis++)
    row.start += at[axis] / (factor->dims[axis] / grid->dims[axis]) * grid->strides[axis];
  return row;
}

static double value_in(const grid_row *row, int64_t block, double absent) {
  const om_view *grid = row->grid;
  return grid->data
             ? om_load(grid->dtype, grid->data, row->start + block * grid->strides[grid->rank - 1])
             : absent;
}

double om_scale_row(double *row, int64_t count, const om_tensor *factor, const int64_t *at,
                    const om_view *scale, const om_view *zero) {
  grid_row scales = row_of(scale, factor, at), zeros = row_of(zero, factor, at);
  int64_t first = at[factor->rank - 1], s = first / scales.block, z = first / zeros.block;
  double largest = 0;
  for (int64_t i = 0, end; i < count; i = end) {
    double by = value_in(&scales, s, 1), less = value_in(&zeros, z, 0);
    end = MIN(MIN((s + 1) * scales.block, (z + 1) * zeros.block) - first, count);
    for (int64_t j = i; j < end; j++)
      row[j] = by * (row[j] - less);
    largest = fabs(by * less) > largest ? fabs(by * less) : largest;
    s += first + end == (s + 1) * scales.block;
    z += first + end == (z + 1) * zeros.block;
  }
  return largest;
}
