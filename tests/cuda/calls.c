/* Stand-ins for those calls of cuDNN and cuBLAS that need a GPU, written from their manuals, in
 * f32. They read the real library's descriptors, so the cudnn plugin's reshaping, factors and order
 * of arguments all go through `check`. Graphs are declined. */
#include <dlfcn.h>
#include <math.h>
#include <stdbool.h>

#include "plugins/cudnn/libraries.h"
#include "tests/cuda/lt.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define REAL(function)                                                                             \
  ((__typeof__(&(function)))dlsym(dlopen("libcudnn.so.9", RTLD_LAZY), #function))
#define F32(pointer) (*(const float *)(pointer))
#define OPERAND(name) cudnnTensorDescriptor_t name##_is, const void *name##_data
#define RESULT(name) cudnnTensorDescriptor_t name##_is, void *name##_data
#define READ(name) view name = view_of(name##_is, name##_data)

enum { RANK = 5, WORKSPACE = 1000 };

typedef struct {
  float *data;
  int dims[RANK], strides[RANK];
} view;

typedef struct {
  int at[RANK];
  bool done;
} place;

static view view_of(cudnnTensorDescriptor_t descriptor, const void *data) {
  view v = {(float *)data, {1, 1, 1, 1, 1}};
  cudnnDataType_t type;
  int rank;
  REAL(cudnnGetTensorNdDescriptor)(descriptor, RANK, &type, &rank, v.dims, v.strides);
  for (; rank < RANK; rank++)
    v.dims[rank] = 1;
  return v;
}

static bool is_f32(cudnnTensorDescriptor_t descriptor) {
  cudnnDataType_t type;
  REAL(cudnnGetTensorNdDescriptor)(descriptor, RANK, &type, &(int){0}, (int[RANK]){0},
                                   (int[RANK]){0});
  return type == CUDNN_DATA_FLOAT;
}

/* An axis of size 1 broadcasts. */
static float *at(view v, place p) {
  for (int axis = 0; axis < RANK; axis++)
    v.data += v.dims[axis] > 1 ? p.at[axis] * v.strides[axis] : 0;
  return v.data;
}

/* Steps through the axes that `whole` has and `fixed` lacks. */
static bool step(place *p, view whole, view fixed) {
  for (int axis = RANK - 1; axis >= 0; axis--) {
    if (fixed.dims[axis] > 1)
      continue;
    if (++p->at[axis] < whole.dims[axis])
      return true;
    p->at[axis] = 0;
  }
  return false;
}

#define EACH_WITHIN(p, from, whole, fixed)                                                         \
  for (place p = (from); !(p).done;                                                                \
       (p).done = !step(&(p), whole, fixed)) /* NOLINT(bugprone-macro-parentheses) */
#define EACH(p, v) EACH_WITHIN (p, (place){{0}}, v, (view){NULL})

static void blend(float *out, const void *alpha, double value, const void *beta) {
  *out = (float)(F32(alpha) * value + (F32(beta) != 0 ? F32(beta) * (double)*out : 0));
}

static double larger(double a, double b) {
  return a > b || isnan(a) ? a : b;
}

static cudnnStatus_t add_tensor(cudnnHandle_t h, const void *alpha, OPERAND(a), const void *beta,
                                RESULT(c)) {
  if (!is_f32(a_is))
    return CUDNN_STATUS_NOT_SUPPORTED;
  READ(a);
  READ(c);
  EACH (p, c)
    blend(at(c, p), alpha, *at(a, p), beta);
  return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t op_tensor(cudnnHandle_t h, cudnnOpTensorDescriptor_t how, const void *alpha1,
                               OPERAND(a), const void *alpha2, OPERAND(b), const void *beta,
                               RESULT(c)) {
  cudnnOpTensorOp_t op;
  REAL(cudnnGetOpTensorDescriptor)(how, &op, &(cudnnDataType_t){0}, &(cudnnNanPropagation_t){0});
  READ(a);
  READ(b);
  READ(c);
  if (memcmp(a.dims, c.dims, sizeof a.dims) != 0)
    return CUDNN_STATUS_BAD_PARAM;
  EACH (p, c) {
    double x = F32(alpha1) * *at(a, p), y = F32(alpha2) * *at(b, p);
    blend(at(c, p), &(float){1},
          op == CUDNN_OP_TENSOR_ADD   ? x + y
          : op == CUDNN_OP_TENSOR_MUL ? x * y
                                      : larger(x, y),
          beta);
  }
  return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t reduction_workspace(cudnnHandle_t h, cudnnReduceTensorDescriptor_t how,
                                         cudnnTensorDescriptor_t a, cudnnTensorDescriptor_t c,
                                         size_t *bytes) {
  *bytes = WORKSPACE;
  return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t reduce_tensor(cudnnHandle_t h, cudnnReduceTensorDescriptor_t how,
                                   void *indices, size_t indices_bytes, void *workspace,
                                   size_t bytes, const void *alpha, OPERAND(a), const void *beta,
                                   RESULT(c)) {
  cudnnReduceTensorOp_t op;
  REAL(cudnnGetReduceTensorDescriptor)(how, &op, &(cudnnDataType_t){0}, &(cudnnNanPropagation_t){0},
                                       &(cudnnReduceTensorIndices_t){0}, &(cudnnIndicesType_t){0});
  READ(a);
  READ(c);
  memset(workspace, 0, WORKSPACE);
  EACH (p, c) {
    double sum = 0, count = 0, most = -INFINITY, sign = op == CUDNN_REDUCE_TENSOR_MIN ? -1 : 1;
    EACH_WITHIN (q, p, a, c) {
      sum += *at(a, q);
      most = larger(most, sign * *at(a, q));
      count++;
    }
    blend(at(c, p), alpha,
          op == CUDNN_REDUCE_TENSOR_ADD   ? sum
          : op == CUDNN_REDUCE_TENSOR_AVG ? sum / count
                                          : sign * most,
          beta);
  }
  return CUDNN_STATUS_SUCCESS;
}

/* One element for each of softmax's sums. */
static view sums_of(view v, cudnnSoftmaxMode_t mode) {
  for (int axis = 1; axis < (mode == CUDNN_SOFTMAX_MODE_CHANNEL ? 2 : RANK); axis++)
    v.dims[axis] = 1;
  return v;
}

static cudnnStatus_t softmax_forward(cudnnHandle_t h, cudnnSoftmaxAlgorithm_t algorithm,
                                     cudnnSoftmaxMode_t mode, const void *alpha, OPERAND(x),
                                     const void *beta, RESULT(y)) {
  READ(x);
  READ(y);
  EACH (p, sums_of(x, mode)) {
    double most = -INFINITY, sum = 0;
    EACH_WITHIN (q, p, x, sums_of(x, mode))
      most = larger(most, *at(x, q));
    EACH_WITHIN (q, p, x, sums_of(x, mode))
      sum += exp(*at(x, q) - most);
    EACH_WITHIN (q, p, x, sums_of(x, mode))
      blend(at(y, q), alpha,
            algorithm == CUDNN_SOFTMAX_LOG ? *at(x, q) - most - log(sum)
                                           : exp(*at(x, q) - most) / sum,
            beta);
  }
  return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t softmax_backward(cudnnHandle_t h, cudnnSoftmaxAlgorithm_t algorithm,
                                      cudnnSoftmaxMode_t mode, const void *alpha, OPERAND(y),
                                      OPERAND(dy), const void *beta, RESULT(dx)) {
  READ(y);
  READ(dy);
  READ(dx);
  bool logs = algorithm == CUDNN_SOFTMAX_LOG;
  EACH (p, sums_of(y, mode)) {
    double sum = 0;
    EACH_WITHIN (q, p, y, sums_of(y, mode))
      sum += *at(dy, q) * (logs ? 1.0 : *at(y, q));
    EACH_WITHIN (q, p, y, sums_of(y, mode))
      blend(at(dx, q), alpha,
            logs ? *at(dy, q) - exp((double)*at(y, q)) * sum : *at(y, q) * (*at(dy, q) - sum),
            beta);
  }
  return CUDNN_STATUS_SUCCESS;
}

static cudnnActivationMode_t mode_of(cudnnActivationDescriptor_t how, double *swish_beta) {
  cudnnActivationMode_t mode;
  REAL(cudnnGetActivationDescriptor)(how, &mode, &(cudnnNanPropagation_t){0}, &(double){0});
  REAL(cudnnGetActivationDescriptorSwishBeta)(how, swish_beta);
  return mode;
}

static cudnnStatus_t activation_forward(cudnnHandle_t h, cudnnActivationDescriptor_t how,
                                        const void *alpha, OPERAND(x), const void *beta,
                                        RESULT(y)) {
  double b;
  cudnnActivationMode_t mode = mode_of(how, &b);
  READ(x);
  READ(y);
  EACH (p, y) {
    double v = *at(x, p), values[] = {[CUDNN_ACTIVATION_SIGMOID] = 1 / (1 + exp(-v)),
                                      [CUDNN_ACTIVATION_RELU] = larger(v, 0),
                                      [CUDNN_ACTIVATION_TANH] = tanh(v),
                                      [CUDNN_ACTIVATION_SWISH] = v / (1 + exp(-b * v))};
    blend(at(y, p), alpha, values[mode], beta);
  }
  return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t activation_backward(cudnnHandle_t h, cudnnActivationDescriptor_t how,
                                         const void *alpha, OPERAND(y), OPERAND(dy), OPERAND(x),
                                         const void *beta, RESULT(dx)) {
  double b;
  cudnnActivationMode_t mode = mode_of(how, &b);
  READ(x);
  READ(y);
  READ(dy);
  READ(dx);
  EACH (p, dx) {
    double in = *at(x, p), out = *at(y, p), g = *at(dy, p), s = 1 / (1 + exp(-b * in));
    double values[] = {[CUDNN_ACTIVATION_SIGMOID] = g * out * (1 - out),
                       [CUDNN_ACTIVATION_RELU] = in <= 0 ? 0 : g,
                       [CUDNN_ACTIVATION_TANH] = g * (1 - out * out),
                       [CUDNN_ACTIVATION_SWISH] = g * s * (1 + b * in * (1 - s))};
    blend(at(dx, p), alpha, values[mode], beta);
  }
  return CUDNN_STATUS_SUCCESS;
}

typedef struct {
  cudnnPoolingMode_t mode;
  view window;
  int pad[RANK], stride[RANK];
} pooling;

static pooling pooling_of(cudnnPoolingDescriptor_t how) {
  pooling w = {.window.dims = {1, 1, 1, 1, 1}, .stride = {1, 1, 1, 1, 1}};
  int axes;
  REAL(cudnnGetPoolingNdDescriptor)(how, 3, &w.mode, &(cudnnNanPropagation_t){0}, &axes,
                                    w.window.dims + 2, w.pad + 2, w.stride + 2);
  return w;
}

static bool reach(const pooling *w, view x, place output, place tap, place *input) {
  bool inside = true;
  for (int axis = 0; axis < RANK; axis++) {
    input->at[axis] = output.at[axis] * w->stride[axis] - w->pad[axis] + tap.at[axis];
    inside &= input->at[axis] >= 0 && input->at[axis] < x.dims[axis];
  }
  return inside;
}

/* The weight of an input in an output of this value. */
static double share(const pooling *w, view x, place output, place input, float value) {
  if (w->mode == CUDNN_POOLING_MAX || w->mode == CUDNN_POOLING_MAX_DETERMINISTIC)
    return *at(x, input) == value || isnan(*at(x, input));
  int count = 0;
  EACH (tap, w->window)
    count +=
        reach(w, x, output, tap, &input) || w->mode == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
  return 1.0 / count;
}

static cudnnStatus_t pooling_forward(cudnnHandle_t h, cudnnPoolingDescriptor_t how,
                                     const void *alpha, OPERAND(x), const void *beta, RESULT(y)) {
  pooling w = pooling_of(how);
  READ(x);
  READ(y);
  EACH (p, y) {
    double most = -INFINITY, mean = 0;
    place q;
    EACH (tap, w.window)
      if (reach(&w, x, p, tap, &q)) {
        most = larger(most, *at(x, q));
        mean += share(&w, x, p, q, 0) * *at(x, q);
      }
    blend(at(y, p), alpha, w.mode == CUDNN_POOLING_MAX ? most : mean, beta);
  }
  return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t pooling_backward(cudnnHandle_t h, cudnnPoolingDescriptor_t how,
                                      const void *alpha, OPERAND(y), OPERAND(dy), OPERAND(x),
                                      const void *beta, RESULT(dx)) {
  pooling w = pooling_of(how);
  READ(x);
  READ(y);
  READ(dy);
  READ(dx);
  EACH (p, dx)
    blend(at(dx, p), alpha, 0, beta);
  EACH (p, y) {
    place q;
    EACH (tap, w.window)
      if (reach(&w, x, p, tap, &q) && share(&w, x, p, q, *at(y, p)) != 0)
        blend(at(dx, q), alpha, share(&w, x, p, q, *at(y, p)) * *at(dy, p), &(float){1});
  }
  return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t batchnorm_inference(cudnnHandle_t h, cudnnBatchNormMode_t mode,
                                         const void *alpha, const void *beta, OPERAND(x), RESULT(y),
                                         OPERAND(scale), const void *shift, const void *mean,
                                         const void *variance, double eps) {
  READ(x);
  READ(y);
  READ(scale);
  EACH (p, y) {
    ptrdiff_t c = at(scale, p) - scale.data;
    double normal =
        (*at(x, p) - (double)((const float *)mean)[c]) / sqrt(((const float *)variance)[c] + eps);
    blend(at(y, p), alpha, normal * scale.data[c] + ((const float *)shift)[c], beta);
  }
  return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t batchnorm_training(cudnnHandle_t h, cudnnBatchNormMode_t mode,
                                        cudnnBatchNormOps_t ops, const void *alpha,
                                        const void *beta, OPERAND(x), OPERAND(z), RESULT(y),
                                        OPERAND(scale), const void *shift, double factor,
                                        void *running_mean, void *running_variance, double eps,
                                        void *saved_mean, void *saved_rstd,
                                        cudnnActivationDescriptor_t activation, void *workspace,
                                        size_t bytes, void *reserve, size_t reserve_bytes) {
  READ(x);
  READ(y);
  READ(scale);
  memset(workspace, 0, WORKSPACE);
  EACH (p, scale) {
    double mean = 0, squares = 0, n = 0;
    EACH_WITHIN (q, p, x, scale)
      mean += *at(x, q), n++;
    mean /= n;
    EACH_WITHIN (q, p, x, scale)
      squares += (*at(x, q) - mean) * (*at(x, q) - mean);
    ptrdiff_t c = at(scale, p) - scale.data;
    double rstd = 1 / sqrt(squares / n + eps);
    EACH_WITHIN (q, p, x, scale)
      blend(at(y, q), alpha, (*at(x, q) - mean) * rstd * scale.data[c] + ((const float *)shift)[c],
            beta);
    ((float *)saved_mean)[c] = (float)mean;
    ((float *)saved_rstd)[c] = (float)rstd;
    blend((float *)running_mean + c, &(float){(float)factor}, mean, &(float){(float)(1 - factor)});
    blend((float *)running_variance + c, &(float){(float)factor}, squares / (n - 1),
          &(float){(float)(1 - factor)});
  }
  return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t batchnorm_backward(cudnnHandle_t h, cudnnBatchNormMode_t mode,
                                        cudnnBatchNormOps_t ops, const void *alpha,
                                        const void *beta, const void *small_alpha,
                                        const void *small_beta, OPERAND(x), OPERAND(y), OPERAND(dy),
                                        RESULT(dz), RESULT(dx), OPERAND(scale), const void *shift,
                                        void *dscale, void *dshift, double eps,
                                        const void *saved_mean, const void *saved_rstd,
                                        cudnnActivationDescriptor_t activation, void *workspace,
                                        size_t bytes, void *reserve, size_t reserve_bytes) {
  READ(x);
  READ(dy);
  READ(dx);
  READ(scale);
  memset(workspace, 0, WORKSPACE);
  EACH (p, scale) {
    ptrdiff_t c = at(scale, p) - scale.data;
    double mean = ((const float *)saved_mean)[c], rstd = ((const float *)saved_rstd)[c], sum = 0,
           moment = 0, n = 0;
    EACH_WITHIN (q, p, x, scale)
      sum += *at(dy, q), moment += *at(dy, q) * (*at(x, q) - mean) * rstd, n++;
    EACH_WITHIN (q, p, x, scale)
      blend(at(dx, q), alpha,
            scale.data[c] * rstd * (*at(dy, q) - sum / n - (*at(x, q) - mean) * rstd * moment / n),
            beta);
    blend((float *)dscale + c, small_alpha, moment, small_beta);
    blend((float *)dshift + c, small_alpha, sum, small_beta);
  }
  return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t training_workspace(cudnnHandle_t h, cudnnBatchNormMode_t mode,
                                        cudnnBatchNormOps_t ops, cudnnTensorDescriptor_t x,
                                        cudnnTensorDescriptor_t z, cudnnTensorDescriptor_t y,
                                        cudnnTensorDescriptor_t small,
                                        cudnnActivationDescriptor_t activation, size_t *bytes) {
  *bytes = WORKSPACE;
  return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t backward_workspace(cudnnHandle_t h, cudnnBatchNormMode_t mode,
                                        cudnnBatchNormOps_t ops, cudnnTensorDescriptor_t x,
                                        cudnnTensorDescriptor_t y, cudnnTensorDescriptor_t dy,
                                        cudnnTensorDescriptor_t dz, cudnnTensorDescriptor_t dx,
                                        cudnnTensorDescriptor_t small,
                                        cudnnActivationDescriptor_t activation, size_t *bytes) {
  *bytes = WORKSPACE;
  return CUDNN_STATUS_SUCCESS;
}

static cublasStatus_t gemm(cublasHandle_t h, cublasOperation_t ta, cublasOperation_t tb, int m,
                           int n, int k, const void *alpha, const void *a_data, cudaDataType a_type,
                           int lda, long long a_step, const void *b_data, cudaDataType b_type,
                           int ldb, long long b_step, const void *beta, void *c_data,
                           cudaDataType c_type, int ldc, long long c_step, int batch,
                           cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  if (a_type != CUDA_R_32F)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  if (lda < (ta ? k : m) || ldb < (tb ? n : k) || ldc < m)
    return CUBLAS_STATUS_INVALID_VALUE;
  view a = {(float *)a_data, {batch, m, 1, k, 1}, {(int)a_step, ta ? lda : 1, 0, ta ? 1 : lda}};
  view b = {(float *)b_data, {batch, 1, n, k, 1}, {(int)b_step, 0, tb ? 1 : ldb, tb ? ldb : 1}};
  view c = {c_data, {batch, m, n, 1, 1}, {(int)c_step, 1, ldc}};
  EACH (p, c) {
    double sum = 0;
    for (place q = p; q.at[3] < k; q.at[3]++)
      sum += (double)*at(a, q) * *at(b, q);
    blend(at(c, p), alpha, sum, beta);
  }
  return CUBLAS_STATUS_SUCCESS;
}

static int succeed(void) {
  return 0;
}

static int decline(void) {
  return CUDNN_STATUS_NOT_SUPPORTED;
}

static int make_handle(void **handle) {
  *handle = &lib;
  return 0;
}

/* The linker sends the plugin's call here. */
// NOLINTBEGIN(bugprone-reserved-identifier)
om_status __real_load_libraries(om_message *why), __wrap_load_libraries(om_message *why);

om_status __wrap_load_libraries(om_message *why) {
  om_status status = __real_load_libraries(why);
  lib.cudnnCreate = (void *)make_handle;
  lib.cublasCreate_v2 = (void *)make_handle;
  void *idle[] = {&lib.cudnnDestroy,
                  &lib.cudnnSetStream,
                  &lib.cublasDestroy_v2,
                  &lib.cublasSetStream_v2,
                  &lib.cublasSetWorkspace_v2,
                  &lib.cublasSetMathMode,
                  &lib.cudnnGetBatchNormalizationTrainingExReserveSpaceSize};
  for (size_t i = 0; i < sizeof idle / sizeof *idle; i++)
    *(void **)idle[i] = (void *)succeed;
  lib.cudnnBackendCreateDescriptor = (void *)decline;
  lib.cudnnGetCTCLossWorkspaceSize_v8 = (void *)decline;
  lib.cudnnAddTensor = lib.cudnnTransformTensor = add_tensor;
  lib.cudnnOpTensor = op_tensor;
  lib.cudnnGetReductionWorkspaceSize = reduction_workspace;
  lib.cudnnReduceTensor = reduce_tensor;
  lib.cudnnSoftmaxForward = softmax_forward;
  lib.cudnnSoftmaxBackward = softmax_backward;
  lib.cudnnActivationForward = activation_forward;
  lib.cudnnActivationBackward = activation_backward;
  lib.cudnnPoolingForward = pooling_forward;
  lib.cudnnPoolingBackward = pooling_backward;
  lib.cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize = training_workspace;
  lib.cudnnGetBatchNormalizationBackwardExWorkspaceSize = backward_workspace;
  lib.cudnnBatchNormalizationForwardTrainingEx = batchnorm_training;
  lib.cudnnBatchNormalizationForwardInference = batchnorm_inference;
  lib.cudnnBatchNormalizationBackwardEx = batchnorm_backward;
  lib.cublasGemmStridedBatchedEx = gemm;
  if (status == OM_OK)
    stand_in_for_cublaslt();
  return status;
}
// NOLINTEND(bugprone-reserved-identifier)
