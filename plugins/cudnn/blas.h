/* gemm's tensors as cuBLAS and cuBLASLt see them: batches of matrices that are stored by columns.
 */
#pragma once

#include "plugins/cudnn/legacy.h"

/* What cuBLAS's manual asks for on Hopper, the most of any architecture. */
enum { BLAS_WORKSPACE = 32 << 20 };

/* With exactly one batch axis, of size 1 if all items share the matrix. */
om_tensor batch_of(plan *p, const char *name);

/* The distance between the columns, or 0 if the matrices are not stored by columns. */
int64_t leading_size(const om_tensor *matrices);

cudaDataType blas_type(int32_t dtype);

/* Whether either factor has eight or four bits. */
bool has_small_factor(const plan *p);

/* Calls a function of either library, unless the plan has failed. */
#define BLAS(p, function, ...)                                                                     \
  check_blas(p, #function, going(p) ? lib.function(__VA_ARGS__) : CUBLAS_STATUS_SUCCESS)

/* Returns whether the plan is still going. */
bool check_blas(plan *p, const char *doing, cublasStatus_t status);
