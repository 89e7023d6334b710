#include "core/import/operand.h"

om_numbers om_packed_strides(om_numbers dims, om_numbers ranks) {
  om_numbers strides = om_numbers_repeat(1, dims.count);
  for (int i = 0; i < dims.count; i++)
    for (int j = 0; j < dims.count; j++)
      if (ranks.at[j] < ranks.at[i] || (ranks.at[j] == ranks.at[i] && j > i))
        strides.at[i] *= dims.at[j];
  return strides;
}

om_numbers om_dense_strides(om_numbers dims) {
  return om_packed_strides(dims, (om_numbers){0});
}

om_numbers om_channels_last_strides(om_numbers dims) {
  return om_packed_strides(dims, OM_NUMBERS(0, -1));
}

om_operand om_swap_axes(om_operand operand, int a, int b) {
  om_operand swapped = operand;
  swapped.dims.at[a] = operand.dims.at[b];
  swapped.dims.at[b] = operand.dims.at[a];
  swapped.strides.at[a] = operand.strides.at[b];
  swapped.strides.at[b] = operand.strides.at[a];
  return swapped;
}

static om_numbers replaced(om_numbers list, int first, int end, double value) {
  om_numbers head = om_numbers_part(list, 0, first);
  om_numbers_push(&head, value);
  return om_numbers_join(head, om_numbers_from(list, end));
}

bool om_merge_axes(om_operand *operand, int first, int end) {
  const om_numbers dims = operand->dims, strides = operand->strides;
  operand->dims = replaced(dims, first, end, om_numbers_product(om_numbers_part(dims, first, end)));
  if (!strides.count)
    return true;
  bool even = true;
  double size = 1, stride = om_number_at(strides, first), widest = 0;
  for (int axis = end - 1; axis >= first; axis--)
    if (om_number_at(dims, axis) != 1) {
      double step = om_number_at(strides, axis);
      stride = size == 1 ? step : stride;
      even &= step == stride * size;
      widest = fmax(widest, step);
      size *= om_number_at(dims, axis);
    }
  operand->strides = replaced(strides, first, end, even ? stride : widest);
  if (!even)
    operand->strides = om_packed_strides(operand->dims, operand->strides);
  return even;
}
