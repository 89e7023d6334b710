/* Finds the user's cuDNN and cuBLAS, and holds their functions: `lib.cudnnCreate(…)`. */
#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cudnn.h>
#include <opmatch/plugin.h>

// clang-format off
#define CUDNN_FUNCTIONS(X) \
  X(cudnnGetVersion) X(cudnnGraphVersionCheck) X(cudnnOpsVersionCheck) X(cudnnCnnVersionCheck) \
  X(cudnnAdvVersionCheck) X(cudnnGetErrorString) X(cudnnGetLastErrorString) X(cudnnCreate) \
  X(cudnnDestroy) X(cudnnSetStream) X(cudnnBackendCreateDescriptor) \
  X(cudnnBackendDestroyDescriptor) X(cudnnBackendSetAttribute) X(cudnnBackendGetAttribute) \
  X(cudnnBackendFinalize) X(cudnnBackendExecute) X(cudnnCreateTensorDescriptor) \
  X(cudnnSetTensorNdDescriptor) X(cudnnDestroyTensorDescriptor) X(cudnnAddTensor) \
  X(cudnnTransformTensor) X(cudnnConvolutionBackwardBias) \
  X(cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize) \
  X(cudnnGetBatchNormalizationBackwardExWorkspaceSize) \
  X(cudnnGetBatchNormalizationTrainingExReserveSpaceSize) \
  X(cudnnBatchNormalizationForwardTrainingEx) X(cudnnBatchNormalizationForwardInference) \
  X(cudnnBatchNormalizationBackwardEx) X(cudnnCreatePoolingDescriptor) \
  X(cudnnSetPoolingNdDescriptor) X(cudnnDestroyPoolingDescriptor) \
  X(cudnnGetPoolingNdForwardOutputDim) X(cudnnPoolingForward) X(cudnnPoolingBackward) \
  X(cudnnSoftmaxForward) X(cudnnSoftmaxBackward) X(cudnnCreateActivationDescriptor) \
  X(cudnnSetActivationDescriptor) X(cudnnSetActivationDescriptorSwishBeta) \
  X(cudnnDestroyActivationDescriptor) X(cudnnActivationForward) X(cudnnActivationBackward) \
  X(cudnnCreateOpTensorDescriptor) X(cudnnSetOpTensorDescriptor) \
  X(cudnnDestroyOpTensorDescriptor) X(cudnnOpTensor) X(cudnnCreateReduceTensorDescriptor) \
  X(cudnnSetReduceTensorDescriptor) X(cudnnDestroyReduceTensorDescriptor) \
  X(cudnnGetReductionWorkspaceSize) X(cudnnReduceTensor) X(cudnnCreateCTCLossDescriptor) \
  X(cudnnSetCTCLossDescriptor_v9) X(cudnnDestroyCTCLossDescriptor) \
  X(cudnnGetCTCLossWorkspaceSize_v8) X(cudnnCTCLoss_v8)

/* cuBLAS links cuBLASLt, so that one's functions are found through it. */
#define CUBLAS_FUNCTIONS(X) \
  X(cublasGetProperty) X(cublasGetStatusString) X(cublasCreate_v2) X(cublasDestroy_v2) \
  X(cublasSetStream_v2) X(cublasSetWorkspace_v2) X(cublasSetMathMode) \
  X(cublasGemmStridedBatchedEx) X(cublasLtGetVersion) X(cublasLtMatrixLayoutCreate) \
  X(cublasLtMatrixLayoutSetAttribute) X(cublasLtMatrixLayoutDestroy) X(cublasLtMatmulDescCreate) \
  X(cublasLtMatmulDescSetAttribute) X(cublasLtMatmulDescDestroy) \
  X(cublasLtMatmulPreferenceCreate) X(cublasLtMatmulPreferenceSetAttribute) \
  X(cublasLtMatmulPreferenceDestroy) X(cublasLtMatmulAlgoGetHeuristic) X(cublasLtMatmul)
// clang-format on

extern struct libraries {
#define DECLARE(function) __typeof__(&function) function; /* NOLINT(bugprone-macro-parentheses) */
  CUDNN_FUNCTIONS(DECLARE)
  CUBLAS_FUNCTIONS(DECLARE)
#undef DECLARE
} lib;

/* Returns OM_UNSUPPORTED if either is missing. They stay loaded until the process ends. */
om_status load_libraries(om_message *why);

/* cuDNN lists the engines that it compiles at run time only if it finds a driver. Where there is
 * none, this loads the toolkit's stub of one, if it can. */
void stand_in_for_driver(void);
