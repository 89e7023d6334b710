/* Reading and writing the safetensors format: https://github.com/huggingface/safetensors */
#pragma once

#include "core/base/error.h"
#include "core/tensor/view.h"

typedef struct om_safetensors om_safetensors;

/* Reads and validates the header, and none of the data. */
om_safetensors *om_safetensors_open(const char *path, GError **error);
void om_safetensors_free(om_safetensors *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_safetensors, om_safetensors_free)

/* NULL if the file has none under that key. */
const char *om_safetensors_metadata(const om_safetensors *file, const char *key);

/* The names of its tensors. The caller frees them. */
GStrv om_safetensors_names(const om_safetensors *file);

/* Fails unless the file holds, under `name`, a tensor of this one's shape and type. */
bool om_safetensors_expect(const om_safetensors *file, const char *name, const om_tensor *tensor,
                           GError **error);

/* A copy of a tensor's bytes, which the caller frees. */
void *om_safetensors_read(const om_safetensors *file, const char *name, int32_t dtype,
                          GError **error);

/* Writes each view, dense and in logical order, under the name of the tensor beside it. `metadata`
 * is keys and values in turn, and ends with NULL. The file appears whole or not at all. */
bool om_safetensors_write(const char *path, const om_tensor *tensors, const om_view *views,
                          int count, const char *const *metadata, GError **error);
