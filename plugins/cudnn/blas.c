#include "plugins/cudnn/blas.h"

#include <opmatch/elements.h>

static int64_t matrices_in(const om_tensor *t) {
  return om_element_count(t) / t->dims[t->rank - 2] / t->dims[t->rank - 1];
}

om_tensor batch_of(plan *p, const char *name) {
  om_tensor tensor = view_of(p, name);
  int64_t count = matrices_in(&tensor), stride;
  require(p, count == 1 || count == matrices_in(om_tensor_named(p->problem, "c")),
          "cuBLAS needs %s to have all of the batch axes, or none", name);
  require(p, merge_axes(tensor.dims, tensor.strides, tensor.rank - 2, &stride),
          "cuBLAS needs %s.strides to space the matrices evenly", name);
  while (tensor.rank > 2)
    remove_axis(&tensor, 0);
  insert_axis(&tensor, 0, count, count > 1 ? stride : 0);
  return tensor;
}

int64_t leading_size(const om_tensor *matrices) {
  int64_t rows = matrices->dims[1], leading = matrices->dims[2] > 1 ? matrices->strides[2] : rows;
  return (rows == 1 || matrices->strides[1] == 1) && leading >= rows ? leading : 0;
}

cudaDataType blas_type(int32_t dtype) {
  static const cudaDataType types[] = {[OM_F64] = CUDA_R_64F,      [OM_F32] = CUDA_R_32F,
                                       [OM_F16] = CUDA_R_16F,      [OM_BF16] = CUDA_R_16BF,
                                       [OM_I32] = CUDA_R_32I,      [OM_E4M3] = CUDA_R_8F_E4M3,
                                       [OM_E5M2] = CUDA_R_8F_E5M2, [OM_I8] = CUDA_R_8I};
  return types[dtype];
}

bool has_small_factor(const plan *p) {
  return om_is_small(view_of(p, "a").dtype) || om_is_small(view_of(p, "b").dtype);
}

bool check_blas(plan *p, const char *doing, cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS)
    return going(p);
  bool declined = status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH;
  p->status = om_say(p->why, declined ? OM_UNSUPPORTED : failure_on(p->backend), "%s says: %s",
                     doing, lib.cublasGetStatusString(status));
  return false;
}
