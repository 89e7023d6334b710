/* Moving a tile of any type to and from floats. */
#pragma once

#include "plugins/cpu_ref/vectors/codes.h"

INLINED void move_one(int32_t dtype, bool loads, void *data, int64_t at, float *value) {
  typedef int32_t index __attribute__((may_alias));
  if (dtype == OM_F32 && loads)
    *value = ((float *)data)[at];
  else if (dtype == OM_F32)
    ((float *)data)[at] = *value;
  else if (dtype == OM_I64 && loads)
    *(index *)value = (int32_t)((int64_t *)data)[at];
  else if (dtype == OM_I64)
    ((int64_t *)data)[at] = *(index *)value;
  else if (dtype == OM_F64)
    loads ? *value = (float)((double *)data)[at] : (((double *)data)[at] = *value);
  else if (loads)
    *value = (dtype == OM_F16 ? from_f16((halves){((uint16_t *)data)[at]})
                              : from_bf16((halves){((uint16_t *)data)[at]}))[0];
  else
    ((uint16_t *)data)[at] = (dtype == OM_F16 ? to_f16 : to_bf16)((floats){*value})[0];
}

INLINED void move_square(int32_t dtype, bool loads, const tile *t, int64_t at, float *corner,
                         int64_t pitch) {
  floats rows[LANES];
#pragma GCC unroll 16
  for (int i = 0; i < LANES; i++)
    rows[i] = loads ? load_vector(dtype, t->data, at + i * t->step)
                    : load_vector(OM_F32, corner, i * pitch);
  transpose(rows);
#pragma GCC unroll 16
  for (int i = 0; i < LANES; i++)
    if (loads)
      *(stored_floats *)(corner + i * pitch) = rows[i];
    else
      store_vector(dtype, t->data, at + i * t->step, rows[i]);
}

INLINED void repeat(float value, int64_t count, float *row) {
  for (int64_t i = 0; i < count; i++)
    row[i] = value;
}

/* Moves a row's elements from the `first` on. */
INLINED void move_row(int32_t dtype, bool loads, const tile *t, int64_t start, float *row,
                      int64_t first) {
  bool in_vectors = dtype != OM_I64 && dtype != OM_F64;
  int64_t i = first, count = t->columns, step = t->step;
  void *data = t->data;
  if (step == 0 && loads && i < count) {
    move_one(dtype, true, data, start, &row[i]);
    repeat(row[i], count - i, row + i);
    return;
  }
  for (; in_vectors && step == 1 && i + LANES <= count; i += LANES)
    if (loads)
      store_vector(OM_F32, row, i, load_vector(dtype, data, start + i));
    else
      store_vector(dtype, data, start + i, load_vector(OM_F32, row, i));
  for (; i < count; i++)
    move_one(dtype, loads, data, start + i * step, &row[i]);
}

INLINED void move_as(int32_t dtype, bool loads, const tile *given, float *rows, int64_t pitch) {
  tile t = *given;
  if (t.step == 1 && t.row_step == t.columns && pitch == t.columns)
    t.columns *= t.rows, t.rows = 1;
  bool transposes = t.row_step == 1 && t.step > 1 && dtype != OM_I64 && dtype != OM_F64;
  int64_t square_rows = transposes ? t.rows / LANES * LANES : 0,
          square_columns = t.columns / LANES * LANES;
  for (int64_t i = 0; square_rows && i < square_columns; i += LANES)
    for (int64_t row = 0; row < square_rows; row += LANES)
      move_square(dtype, loads, &t, t.start + row + i * t.step, rows + row * pitch + i, pitch);
  for (int64_t i = 0; t.columns < LANES && t.rows >= LANES && i < t.columns; i++)
#pragma GCC unroll 4
    for (int64_t row = 0; row < t.rows; row++) /* the longer loop goes inside */
      move_one(dtype, loads, t.data, t.start + row * t.row_step + i * t.step,
               rows + row * pitch + i);
  if (t.columns < LANES && t.rows >= LANES)
    return;
  for (int64_t row = square_columns == t.columns ? square_rows : 0; row < t.rows; row++)
    move_row(dtype, loads, &t, t.start + row * t.row_step, rows + row * pitch,
             row < square_rows ? square_columns : 0);
}

INLINED void load_numbers(int32_t dtype, const void *data, int64_t start, int64_t step,
                          int64_t count, float *restrict row) {
  if (om_format_of(dtype)->bits == 4 && step == 1 && start % 2 == 0 && count % 2 == 0) {
    const uint8_t *bytes = (const uint8_t *)data + start / 2;
    for (int64_t i = 0; i < count / 2; i++) {
      row[2 * i] = (float)om_value_of_code(om_format_of(dtype), bytes[i] & 15);
      row[2 * i + 1] = (float)om_value_of_code(om_format_of(dtype), bytes[i] >> 4);
    }
    return;
  }
  for (int64_t i = 0; i < count; i++)
    row[i] = (float)om_load(dtype, data, start + i * step);
}

/* For codes and zero points. Threads that store them must not share a byte. */
INLINED void move_numbers(int32_t dtype, bool loads, const tile *given, float *rows,
                          int64_t pitch) {
  const tile t = *given;
  for (int64_t row = 0; row < t.rows; row++, rows += pitch) {
    int64_t start = t.start + row * t.row_step;
    if (!loads)
      for (int64_t i = 0; i < t.columns; i++)
        om_store(dtype, t.data, start + i * t.step, rows[i]);
    else if (t.step == 0)
      repeat((float)om_load(dtype, t.data, start), t.columns, rows);
    else if (t.step == 1)
      load_numbers(dtype, t.data, start, 1, t.columns, rows);
    else
      load_numbers(dtype, t.data, start, t.step, t.columns, rows);
  }
}

INLINED void move(bool loads, const tile *t, float *rows, int64_t pitch) {
  switch (t->dtype) {
  case OM_F16:
    move_as(OM_F16, loads, t, rows, pitch);
    break;
  case OM_BF16:
    move_as(OM_BF16, loads, t, rows, pitch);
    break;
  case OM_I64:
    move_as(OM_I64, loads, t, rows, pitch);
    break;
  case OM_F64:
    move_as(OM_F64, loads, t, rows, pitch);
    break;
  case OM_F32:
    move_as(OM_F32, loads, t, rows, pitch);
    break;
  case OM_E8M0:
    move_numbers(OM_E8M0, loads, t, rows, pitch);
    break;
  case OM_I32:
    move_numbers(OM_I32, loads, t, rows, pitch);
    break;
  default:
    FOR_CODE_TYPE(t->dtype, move_numbers, loads, t, rows, pitch);
  }
}
