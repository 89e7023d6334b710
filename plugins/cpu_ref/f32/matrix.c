#include "plugins/cpu_ref/f32/matrix.h"

#include <cblas.h>
#include <limits.h>

/* Smaller products are over before another thread has woken. */
#define PRODUCTS_WORTH_A_THREAD 0x1p16

static bool is_row_major(matrix m) {
  return (m.columns == 1 || m.column_stride == 1) && (m.rows == 1 || m.row_stride >= m.columns);
}

static int leading(matrix m) {
  m = is_row_major(m) ? m : transposed(m);
  return (int)(m.rows == 1 ? m.columns : m.row_stride);
}

bool suits_blas(matrix m) {
  return (is_row_major(m) || is_row_major(transposed(m))) &&
         larger(larger(m.rows, m.columns), larger(m.row_stride, m.column_stride)) <= INT_MAX;
}

static void sgemm(scaling s, matrix a, matrix b, matrix c) {
  if (!is_row_major(c)) {
    sgemm(s, transposed(b), transposed(a), transposed(c));
    return;
  }
  for (int64_t i = 0; s.clear_first && i < c.rows; i++)
    memset(c.data + i * c.row_stride, 0, c.columns * sizeof *c.data);
  cblas_sgemm(CblasRowMajor, is_row_major(a) ? CblasNoTrans : CblasTrans,
              is_row_major(b) ? CblasNoTrans : CblasTrans, (int)c.rows, (int)c.columns,
              (int)a.columns, s.alpha, a.data, leading(a), b.data, leading(b), s.beta, c.data,
              leading(c));
}

void multiply_matrices(scaling s, matrix a, matrix b, matrix c, int threads) {
  double products = (double)c.rows * (double)c.columns * (double)a.columns;
  if (threads == 1 || products < 2 * PRODUCTS_WORTH_A_THREAD) {
    sgemm(s, a, b, c);
    return;
  }
  /* Each thread packs its own rows of a and columns of b, so the squarest blocks cost least. */
  int down = 1;
  for (int d = 2; d <= threads; d++)
    if (threads % d == 0 &&
        c.rows / d + c.columns * d / threads < c.rows / down + c.columns * down / threads)
      down = d;
  int across = threads / down;
#pragma omp parallel for num_threads(threads)
  for (int block = 0; block < threads; block++) {
    int64_t top = share(c.rows, block / across, down),
            bottom = share(c.rows, block / across + 1, down);
    int64_t left = share(c.columns, block % across, across);
    int64_t right = share(c.columns, block % across + 1, across);
    if (top < bottom && left < right)
      sgemm(s, rows_of(a, top, bottom), columns_of(b, left, right),
            columns_of(rows_of(c, top, bottom), left, right));
  }
}

VECTORIZED static void add_to_some_rows(matrix m, const float *values, int64_t stride) {
  if (m.column_stride < m.row_stride)
    for (int64_t i = 0; i < m.rows; i++)
      for (int64_t j = 0; j < m.columns; j++)
        m.data[i * m.row_stride + j * m.column_stride] += values[i * stride];
  else
    for (int64_t j = 0; j < m.columns; j++)
      for (int64_t i = 0; i < m.rows; i++)
        m.data[i * m.row_stride + j * m.column_stride] += values[i * stride];
}

void add_to_rows(matrix m, const float *values, int64_t stride, int threads) {
#pragma omp parallel for num_threads(threads)
  for (int part = 0; part < threads; part++)
    add_to_some_rows(
        columns_of(m, share(m.columns, part, threads), share(m.columns, part + 1, threads)), values,
        stride);
}

VECTORIZED static void sum_some_rows(matrix m, float *sums, int64_t stride) {
  if (m.column_stride == 1)
    for (int64_t i = 0; i < m.rows; i++) {
      float total = 0;
#pragma omp simd reduction(+ : total)
      for (int64_t j = 0; j < m.columns; j++)
        total += m.data[i * m.row_stride + j];
      sums[i * stride] += total;
    }
  else
    for (int64_t j = 0; j < m.columns; j++)
      for (int64_t i = 0; i < m.rows; i++)
        sums[i * stride] += m.data[i * m.row_stride + j * m.column_stride];
}

void sum_rows(matrix m, float *sums, int64_t stride, int threads) {
#pragma omp parallel for num_threads(threads)
  for (int part = 0; part < threads; part++) {
    int64_t first = share(m.rows, part, threads);
    sum_some_rows(rows_of(m, first, share(m.rows, part + 1, threads)), sums + first * stride,
                  stride);
  }
}
