#include "tests/plugins/shape_faults.h"

#include <stdlib.h>

#include "tests/plugins/tamper.h"

static int64_t place(operand o, int64_t i, int axis) {
  for (int inner = o.tensor->rank - 1; inner > axis; inner--)
    i /= o.tensor->dims[inner];
  return i % o.tensor->dims[axis];
}

static bool in_channel_tail(operand o, int64_t i) {
  return place(o, i, 1) >= o.tensor->dims[1] / 8 * 8;
}

static bool in_vector_body(operand o, int64_t i) {
  return i < o.count / 16 * 16;
}

static bool in_scalar_tail(operand o, int64_t i) {
  return !in_vector_body(o, i);
}

static bool in_a_second_block(operand o, int64_t i) {
  return place(o, i, 0) == 200;
}

static bool left_over_by_threads(operand o, int64_t i) {
  const char *setting = getenv("OMP_NUM_THREADS");
  int64_t threads = setting ? strtol(setting, NULL, 10) : 1;
  return threads > 0 && threads < 1024 && i >= o.count / threads * threads;
}

om_status skips_channel_tail(const turn *t) {
  return skipping(t, in_channel_tail);
}

om_status skips_vector_body(const turn *t) {
  return skipping(t, in_vector_body);
}

om_status skips_scalar_tail(const turn *t) {
  return skipping(t, in_scalar_tail);
}

om_status skips_large_blocks(const turn *t) {
  return skipping(t, in_a_second_block);
}

om_status splits_unevenly(const turn *t) {
  return skipping(t, left_over_by_threads);
}

static double without_left_column(operand o, int64_t i) {
  return place(o, i, o.tensor->rank - 1) == 0 ? 0 : get(o, i);
}

static double without_term_320(operand o, int64_t i) {
  return place(o, i, o.tensor->rank - 1) == 320 ? 0 : get(o, i);
}

static double as_if_dense(operand o, int64_t i) {
  return om_load(o.tensor->dtype, o.data, i);
}

static double at_31_bits(operand o, int64_t i) {
  return om_load(OM_F32, o.data, (om_element_offset(o.tensor, i) * 4 & INT32_MAX) / 4);
}

om_status loses_left_border(const turn *t) {
  return with_input(t, 0, without_left_column);
}

om_status drops_past_320(const turn *t) {
  return with_input(t, 0, without_term_320);
}

om_status assumes_dense(const turn *t) {
  return with_input(t, 1, as_if_dense);
}

om_status wraps_offsets(const turn *t) {
  return with_input(t, 0, at_31_bits);
}

/* Takes the output's layout from the first input's channel stride, which says nothing when that
 * input has one channel. */
om_status guesses_layout(const turn *t) {
  operand out = main_output(t);
  om_status status = run_wrapped(t, t->call);
  const om_tensor *x = operand_at(t, 0).tensor;
  if (x->dims[1] > 1 || !om_is_dense(out.tensor, OM_NHWC))
    return status;
  double *values = malloc(out.count * sizeof *values);
  for (int64_t i = 0; i < out.count; i++)
    values[i] = get(out, i);
  for (int64_t i = 0; i < out.count; i++)
    om_store(out.tensor->dtype, out.data, i, values[i]);
  free(values);
  return status;
}
