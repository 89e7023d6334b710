/* gemm, on cuBLAS. That has no bias, which cuDNN then adds. */
#include <inttypes.h>

#include "plugins/cudnn/blas.h"

enum { STRICT, TF32 };

/* A batch of matrices as cuBLAS sees it: stored by columns, and perhaps transposed before use. */
typedef struct {
  const char *name;
  cublasOperation_t operation;
  cudaDataType type;
  int leading;
  int64_t batch_stride;
} operand;

typedef struct {
  operand left, right, product;
  int rows, columns, depth, batch;
} product;

static operand operand_of(plan *p, om_tensor m) {
  bool by_columns = leading_size(&m);
  if (!by_columns)
    move_axis(&m, 2, 1);
  require(p, leading_size(&m),
          "cuBLAS needs the rows or the columns of %s to be dense, and not to overlap", m.name);
  require(p, (leading_size(&m) | m.dims[0] | m.dims[1] | m.dims[2]) <= INT32_MAX,
          "cuBLAS counts in 32 bits, and %s is too long for that", m.name);
  return (operand){om_tensor_named(p->problem, m.name)->name,
                   by_columns ? CUBLAS_OP_N : CUBLAS_OP_T, blas_type(m.dtype),
                   (int)leading_size(&m), m.dims[0] > 1 ? m.strides[0] : 0};
}

static void describe_bias(plan *p, om_tensor c) {
  move_axis(&c, 2, 1);
  insert_axis(&c, 3, 1, 0);
  settle_strides(&c, c.strides[1] == 1 ? OM_NHWC : OM_NCHW);
  om_tensor both[] = {c, as_channels(p, view_of(p, "bias"), &c, OM_NCHW)};
  require_one_type(p, "cudnnAddTensor", both, 2);
  describe_all(p, both, 2);
  p->suffix = "+bias";
}

static void build(plan *p) {
  applies(p, !has_small_factor(p));
  om_tensor m[] = {batch_of(p, "a"), batch_of(p, "b"), batch_of(p, "c")};
  const char *override = getenv("NVIDIA_TF32_OVERRIDE");
  bool half = is_half(m[0].dtype), tf32 = p->method->variant == TF32;
  applies(p, !tf32 || (m[0].dtype == OM_F32 && p->backend->cuda.properties.major >= 8 &&
                       !(override && strcmp(override, "0") == 0)));
  require_one_type(p, "cuBLAS", m, 2);
  require(p, m[2].dtype == m[0].dtype || (half && m[2].dtype == OM_F32),
          "cuBLAS needs c to have a's type, or f32 if that is a half type");
  if (om_tensor_named(p->problem, "bias"))
    describe_bias(p, m[2]);
  p->declares = tf32 ? "tf32" : half ? "truncating" : NULL;
  p->workspace = BLAS_WORKSPACE;

  /* The product must be stored by columns. If it is by rows, compute its transpose: b' times a'. */
  bool flipped = !leading_size(&m[2]);
  for (int i = 0; flipped && i < 3; i++)
    move_axis(&m[i], 2, 1);
  product *job = p->settings = plan_memory(p, sizeof *job);
  if (going(p))
    *job = (product){operand_of(p, m[flipped]), operand_of(p, m[!flipped]), operand_of(p, m[2]),
                     (int)m[2].dims[1],         (int)m[2].dims[2],          (int)m[flipped].dims[2],
                     (int)m[2].dims[0]};
}

#define CUBLAS(p, function, ...) BLAS(p, function, (p)->backend->blas, __VA_ARGS__)
#define MATRIX(call, m) om_data(call, (m).name), (m).type, (m).leading, (m).batch_stride

static void run(plan *p, const om_call *call) {
  const product *job = p->settings;
  cublasComputeType_t arithmetic = is_double(p)                 ? CUBLAS_COMPUTE_64F
                                   : p->method->variant == TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                : CUBLAS_COMPUTE_32F;
  /* In this order, since setting the stream resets the workspace. */
  CUBLAS(p, cublasSetStream_v2, call->stream);
  CUBLAS(p, cublasSetWorkspace_v2, call->workspace, BLAS_WORKSPACE);
  CUBLAS(p, cublasSetMathMode, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  CUBLAS(p, cublasGemmStridedBatchedEx, job->left.operation, job->right.operation, job->rows,
         job->columns, job->depth, FACTOR(p, om_real(p->problem, "alpha")), MATRIX(call, job->left),
         MATRIX(call, job->right), FACTOR(p, om_real(p->problem, "beta")),
         MATRIX(call, job->product), job->batch, arithmetic, CUBLAS_GEMM_DEFAULT);
  if (om_data(call, "bias"))
    CUDNN(p, cudnnAddTensor, p->backend->handle, FACTOR(p, 1), OPERAND(p, call, "bias"),
          FACTOR(p, 1), OPERAND(p, call, "c"));
}

const method gemm_methods[] = {
    {"gemm", "cublas", build, run, STRICT},
    {"gemm", "cublas:tf32", build, run, TF32},
    {NULL},
};
