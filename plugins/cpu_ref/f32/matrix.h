/* Strided f32 matrices, and their product on OpenBLAS. */
#pragma once

#include "plugins/common/axes.h"
#include "plugins/cpu_ref/algorithm.h"

typedef struct {
  float *data;
  int64_t rows, columns, row_stride, column_stride;
} matrix;

static inline matrix transposed(matrix m) {
  return (matrix){m.data, m.columns, m.rows, m.column_stride, m.row_stride};
}

static inline matrix rows_of(matrix m, int64_t first, int64_t end) {
  return (matrix){m.data + first * m.row_stride, end - first, m.columns, m.row_stride,
                  m.column_stride};
}

static inline matrix columns_of(matrix m, int64_t first, int64_t end) {
  return transposed(rows_of(transposed(m), first, end));
}

/* Whether BLAS can take it as it lies. */
bool suits_blas(matrix m);

typedef struct {
  float alpha, beta;
  bool clear_first;
} scaling;

/* c = alpha * a * b + beta * c, with c cut into a block for each thread. */
void multiply_matrices(scaling s, matrix a, matrix b, matrix c, int threads);

/* Adds one value to each row, or adds each row's sum to one value. */
void add_to_rows(matrix m, const float *values, int64_t stride, int threads);
void sum_rows(matrix m, float *sums, int64_t stride, int threads);
