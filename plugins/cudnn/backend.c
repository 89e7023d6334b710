#include "plugins/cudnn/backend.h"

#include <strings.h>

#include "plugins/cudnn/graph.h"

/* The published figures of an H100 SXM, under the keys that cuDNN reads. */
static const unsigned char H100[] = {
#include "plugins/cudnn/h100.json.inc"
};

static om_status describe_gpu(backend *b, const char *device, om_backend *report, om_message *why) {
  if (strcasecmp(device, "h100") != 0)
    return om_say(
        why, OM_FAILED,
        "device=%s: it can plan only for device=h100; a GPU that is here is chosen by gpu=N",
        device);
  om_status status = load_libraries(why);
  if (status != OM_OK)
    return status;
  stand_in_for_driver();
  plan *p = b->own = plan_new(b, NULL, NULL, why);
  b->absent_gpu =
      MAKE(p, DEVICEPROP, VALUES(DEVICEPROP_JSON_REPRESENTATION, CHAR, sizeof H100 - 1, H100));
  b->cuda.properties.major = 9;
  report->list_only = true;
  snprintf(report->hardware, sizeof report->hardware, "an H100 that is only described");
  return p->status;
}

static om_status start_gpu(backend *b, const char *gpu, om_backend *report, om_message *why) {
  om_status status = om_cuda_start(&b->cuda, gpu, report, why);
  if (status == OM_UNSUPPORTED)
    strncat(why->text, "; `explain -b cudnn,device=h100` needs no GPU",
            sizeof why->text - strlen(why->text) - 1);
  if (status != OM_OK || (status = load_libraries(why)) != OM_OK)
    return status;
  cudnnStatus_t dnn = lib.cudnnCreate(&b->handle);
  if (dnn != CUDNN_STATUS_SUCCESS)
    return om_say(why, OM_UNSUPPORTED, "cudnnCreate gave %s", lib.cudnnGetErrorString(dnn));
  cublasStatus_t blas = lib.cublasCreate_v2(&b->blas);
  if (blas != CUBLAS_STATUS_SUCCESS)
    return om_say(why, OM_UNSUPPORTED, "cublasCreate says: %s", lib.cublasGetStatusString(blas));
  return OM_OK;
}

static void report_versions(om_backend *report) {
  int blas[3] = {0};
  for (libraryPropertyType part = MAJOR_VERSION; part <= PATCH_LEVEL; part++)
    lib.cublasGetProperty(part, &blas[part]);
  size_t dnn = lib.cudnnGetVersion();
  snprintf(report->version, sizeof report->version,
           "cuDNN %zu.%zu.%zu, cuBLAS %d.%d.%d, CUDA %d.%d", dnn / 10000, dnn / 100 % 100,
           dnn % 100, blas[0], blas[1], blas[2], CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
}

om_status open_backend(const om_option *options, size_t count, om_backend *report,
                       om_message *why) {
  const char *gpu = NULL, *device = NULL;
  for (const om_option *option = options; option < options + count; option++)
    if (strcmp(option->key, "gpu") == 0)
      gpu = option->value;
    else if (strcmp(option->key, "device") == 0)
      device = option->value;
    else
      return om_say(why, OM_FAILED, "it has no option '%s', only gpu and device", option->key);
  if (gpu && device)
    return om_say(why, OM_FAILED,
                  "give gpu= for a GPU that is here or device= for one that is not, but not both");

  backend *b = or_die(calloc(1, sizeof *b));
  pthread_mutex_init(&b->lock, NULL);
  om_status status = device ? describe_gpu(b, device, report, why) : start_gpu(b, gpu, report, why);
  if (status != OM_OK) {
    close_backend(b);
    return status;
  }
  report_versions(report);
  report->state = b;
  return OM_OK;
}

void close_backend(void *state) {
  backend *b = state;
  if (b->own)
    plan_free(b->own);
  if (b->blas)
    lib.cublasDestroy_v2(b->blas);
  if (b->handle)
    lib.cudnnDestroy(b->handle);
  if (b->cuda.stream)
    om_cuda_stop(&b->cuda);
  free(b);
}
