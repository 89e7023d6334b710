#include "core/reference/evaluation.h"

#include "core/base/parallel.h"

rounding rounding_of(int32_t dtype) {
  const om_format *format = om_format_of(dtype);
  int least_normal = format->min_exponent;
  /* A kernel may flush its subnormals to zero, but storing a half type must keep them. */
  double tiny = ldexp(1, om_is_narrow(dtype) ? least_normal - format->precision : least_normal);
  double largest = om_has_short_range(dtype) ? om_largest(format) * (65000.0 / 65504)
                                             : ldexp(1, format->max_exponent - 7);
  return (rounding){ldexp(1, -format->precision), tiny, largest};
}

const double *input_named(const evaluation *e, const char *name) {
  int index = om_tensor_index(e->problem, name);
  return index < 0 ? NULL : e->request->inputs[index];
}

const int64_t *dims_named(const evaluation *e, const char *name) {
  return om_tensor_at(e->problem, om_tensor_index(e->problem, name))->dims;
}

output output_named(const evaluation *e, const char *name) {
  int index = om_tensor_index(e->problem, name);
  if (index < 0)
    return (output){NULL};
  return (output){.tensor = om_tensor_at(e->problem, index),
                  .old = e->request->inputs[index],
                  .values = e->request->values[index],
                  .errors = e->request->errors[index],
                  .margin = e->margin,
                  .loose = e->loose,
                  .running = e->request->running[index],
                  .times = e->request->times};
}

int64_t origin_of(const evaluation *e, const char *name, int dimension) {
  return e->request->origins[om_tensor_index(e->problem, name)][dimension];
}

int64_t whole_size_of(const evaluation *e, const char *name, int dimension) {
  int index = om_tensor_index(e->problem, name);
  return (e->request->wholes ? &e->request->wholes[index] : om_tensor_at(e->problem, index))
      ->dims[dimension];
}

om_tensor dense_tensor(const evaluation *e, const char *name) {
  om_tensor tensor = *om_tensor_named(e->problem, name);
  int64_t stride = 1;
  for (int axis = tensor.rank - 1; axis >= 0; stride *= tensor.dims[axis--])
    tensor.strides[axis] = stride;
  return tensor;
}

lines lines_along(const evaluation *e, const char *name, int64_t axis) {
  om_tensor tensor = dense_tensor(e, name);
  return (lines){om_element_count(&tensor) / tensor.dims[axis], tensor.dims[axis],
                 tensor.strides[axis]};
}

bounded key_named(const evaluation *e, const char *name) {
  return constant(&e->arithmetic, om_real(e->problem, name));
}

OM_VECTORIZED bool om_all_finite(const double *values, int64_t count) {
  int64_t others = 0;
  for (int64_t i = 0; i < count; i++)
    others += !(fabs(values[i]) < INFINITY);
  return !others;
}

bool all_integers(const double *values, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    if (values[i] != rint(values[i]))
      return false;
  return true;
}

void *zeroed(int64_t count, size_t size) {
  return g_malloc0_n(count + 1, size);
}

bounded maybe_stored(const evaluation *e, const output *out, bounded number) {
  const om_format *format = om_format_of(out->tensor->dtype);
  if (e->arithmetic.worst_step || om_power_of_two(-format->precision) <= e->arithmetic.step.unit ||
      !isfinite(number.value))
    return number;
  if (isinf(om_round(out->tensor->dtype, fabs(number.value) + OM_ERROR_SCALES * number.error)))
    return unspecified(number.value);
  double half_ulp = om_power_of_two(om_exponent(format, number.value) - format->precision);
  return (bounded){number.value, number.error + half_ulp / OM_ERROR_SCALES};
}

bounded blend(const evaluation *e, const output *out, int64_t index, bounded beta, bounded result) {
  if (!out->old)
    return result;
  bounded old = exact(out->old[index]);
  if (beta.value != 1)
    old = maybe_stored(e, out, multiply(&e->arithmetic, beta, old));
  return add(&e->arithmetic, maybe_stored(e, out, result), old);
}
