/* A stand-in for cuBLASLt's product in int8 and fp8. It reads the real library's descriptors, and
 * adds fp8 products as published models of Hopper's tensor cores do. */
#include "tests/cuda/lt.h"

#include <dlfcn.h>
#include <opmatch/elements.h>
#include <stdbool.h>

#include "plugins/cudnn/libraries.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { GROUP = 32, BLOCK = 128, FRACTION_BITS = 13 };

static __typeof__(&cublasLtMatmulDescGetAttribute) get_of_product;
static __typeof__(&cublasLtMatrixLayoutGetAttribute) get_of_layout;

#define GET(getter, object, attribute, into)                                                       \
  getter(object, attribute, &(into), sizeof(into), &(size_t){0})

typedef struct {
  const void *data;
  int32_t dtype, batch, mode;
  int64_t rows, columns, leading, step;
  const float *scales;
} matrix;

static int32_t our_type(int32_t theirs) {
  static const int32_t types[] = {[CUDA_R_32F] = OM_F32,     [CUDA_R_16F] = OM_F16,
                                  [CUDA_R_16BF] = OM_BF16,   [CUDA_R_32I] = OM_I32,
                                  [CUDA_R_8I] = OM_I8,       [CUDA_R_8F_E4M3] = OM_E4M3,
                                  [CUDA_R_8F_E5M2] = OM_E5M2};
  return types[theirs];
}

static matrix matrix_of(cublasLtMatrixLayout_t layout, const void *data) {
  matrix m = {data};
  GET(get_of_layout, layout, CUBLASLT_MATRIX_LAYOUT_TYPE, m.dtype);
  GET(get_of_layout, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, m.batch);
  GET(get_of_layout, layout, CUBLASLT_MATRIX_LAYOUT_ROWS, m.rows);
  GET(get_of_layout, layout, CUBLASLT_MATRIX_LAYOUT_COLS, m.columns);
  GET(get_of_layout, layout, CUBLASLT_MATRIX_LAYOUT_LD, m.leading);
  GET(get_of_layout, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, m.step);
  m.dtype = our_type(m.dtype);
  return m;
}

static int64_t offset_in(const matrix *m, int64_t item, int64_t row, int64_t column) {
  return item * m->step + row + column * m->leading;
}

static double element(const matrix *m, int64_t item, int64_t row, int64_t column) {
  return om_load(m->dtype, m->data, offset_in(m, item, row, column));
}

static double scale_of(const matrix *m, int64_t term, int64_t column) {
  switch (m->mode) {
#if CUBLAS_VERSION >= 120900
  case CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F:
    return m->scales[column];
  case CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F:
    return m->scales[term / BLOCK * m->columns + column];
  case CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F:
    return m->scales[column / BLOCK * ((m->rows / BLOCK + 3) / 4 * 4) + term / BLOCK];
#endif
  default:
    return m->scales ? *m->scales : 1;
  }
}

static double truncated(double value, double largest) {
  if (largest == 0 || !isfinite(largest))
    return value;
  double unit = ldexp(1, ilogb(largest) - FRACTION_BITS);
  return trunc(value / unit) * unit;
}

static double add_group(double sum, const double *products) {
  double largest = fabs(sum);
  for (int i = 0; i < GROUP; i++)
    largest = fmax(largest, fabs(products[i]));
  sum = truncated(sum, largest);
  for (int i = 0; i < GROUP; i++)
    sum += truncated(products[i], largest);
  return truncated(sum, fabs(sum));
}

static double dot(const matrix *a, const matrix *b, int64_t item, int64_t i, int64_t j, bool fast) {
  double total = 0, sum = 0;
  for (int64_t first = 0; first < a->rows; first += GROUP) {
    double products[GROUP] = {0};
    for (int64_t k = first; k < first + GROUP && k < a->rows; k++)
      products[k - first] = element(a, item, k, i) * element(b, item, k, j);
    if (a->dtype == OM_I8) {
      for (int k = 0; k < GROUP; k++)
        total += products[k];
      continue;
    }
    sum = add_group(sum, products);
    if (first + GROUP >= a->rows || (!fast && (first + GROUP) % BLOCK == 0)) {
      total = (float)(total + sum * scale_of(a, first, i) * scale_of(b, first, j));
      sum = 0;
    }
  }
  return total;
}

static cublasStatus_t heuristic(cublasLtHandle_t h, cublasLtMatmulDesc_t product,
                                cublasLtMatrixLayout_t a_is, cublasLtMatrixLayout_t b_is,
                                cublasLtMatrixLayout_t c_is, cublasLtMatrixLayout_t d_is,
                                cublasLtMatmulPreference_t wish, int wanted,
                                cublasLtMatmulHeuristicResult_t *results, int *found) {
  int32_t ta, tb;
  GET(get_of_product, product, CUBLASLT_MATMUL_DESC_TRANSA, ta);
  GET(get_of_product, product, CUBLASLT_MATMUL_DESC_TRANSB, tb);
  *found = ta == CUBLAS_OP_T && tb == CUBLAS_OP_N &&
           (matrix_of(a_is, NULL).leading | matrix_of(b_is, NULL).leading) % 16 == 0;
  return *found ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

static cublasStatus_t matmul(cublasLtHandle_t h, cublasLtMatmulDesc_t product, const void *alpha,
                             const void *a_data, cublasLtMatrixLayout_t a_is, const void *b_data,
                             cublasLtMatrixLayout_t b_is, const void *beta, const void *c_data,
                             cublasLtMatrixLayout_t c_is, void *d_data, cublasLtMatrixLayout_t d_is,
                             const cublasLtMatmulAlgo_t *algorithm, void *workspace, size_t bytes,
                             cudaStream_t stream) {
  matrix a = matrix_of(a_is, a_data), b = matrix_of(b_is, b_data), c = matrix_of(c_is, c_data),
         d = matrix_of(d_is, d_data), bias = {NULL};
  int32_t factor_type, epilogue;
  int8_t fast;
  GET(get_of_product, product, CUBLASLT_MATMUL_DESC_SCALE_TYPE, factor_type);
  GET(get_of_product, product, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
  GET(get_of_product, product, CUBLASLT_MATMUL_DESC_FAST_ACCUM, fast);
  GET(get_of_product, product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias.data);
  GET(get_of_product, product, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, bias.dtype);
  GET(get_of_product, product, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, a.scales);
  GET(get_of_product, product, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, b.scales);
#if CUBLAS_VERSION >= 120900
  GET(get_of_product, product, CUBLASLT_MATMUL_DESC_A_SCALE_MODE, a.mode);
  GET(get_of_product, product, CUBLASLT_MATMUL_DESC_B_SCALE_MODE, b.mode);
#endif
  if (a.rows != b.rows || a.columns != d.rows || b.columns != d.columns || a.batch != d.batch ||
      b.batch != d.batch)
    return CUBLAS_STATUS_INVALID_VALUE;
  double times = om_load(our_type(factor_type), alpha, 0),
         keep = om_load(our_type(factor_type), beta, 0);
  for (int64_t item = 0; item < d.batch; item++)
    for (int64_t j = 0; j < d.columns; j++)
      for (int64_t i = 0; i < d.rows; i++) {
        double value = times * dot(&a, &b, item, i, j, fast);
        value += keep != 0 ? keep * element(&c, item, i, j) : 0;
        value +=
            epilogue == CUBLASLT_EPILOGUE_BIAS ? om_load(our_type(bias.dtype), bias.data, i) : 0;
        om_store(d.dtype, d_data, offset_in(&d, item, i, j), value);
      }
  return CUBLAS_STATUS_SUCCESS;
}

void stand_in_for_cublaslt(void) {
  char file[32];
  snprintf(file, sizeof file, "libcublasLt.so.%d", CUBLAS_VER_MAJOR);
  void *library = dlopen(file, RTLD_LAZY);
  get_of_product = dlsym(library, "cublasLtMatmulDescGetAttribute");
  get_of_layout = dlsym(library, "cublasLtMatrixLayoutGetAttribute");
  lib.cublasLtMatmulAlgoGetHeuristic = heuristic;
  lib.cublasLtMatmul = matmul;
}
