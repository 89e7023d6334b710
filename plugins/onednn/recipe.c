#include "plugins/onednn/recipe.h"

int formats_of_choice(const om_problem *problem, formats *tries) {
  const formats everything = {dnnl_format_tag_any, dnnl_format_tag_any};
  const formats weights = {dnnl_format_tag_undef, dnnl_format_tag_any};
  /* Its fast kernels take channels-last data as it is, and want channels-first data blocked. */
  bool takes_data = om_tensor_at(problem, 0)->strides[1] == 1;
  tries[0] = takes_data ? weights : everything;
  tries[1] = takes_data ? everything : weights;
  tries[2] = (formats){dnnl_format_tag_undef, dnnl_format_tag_undef};
  return 3;
}

void prepend_axis(om_tensor *tensor, int64_t size, int64_t stride) {
  memmove(tensor->dims + 1, tensor->dims, tensor->rank * sizeof *tensor->dims);
  memmove(tensor->strides + 1, tensor->strides, tensor->rank * sizeof *tensor->strides);
  tensor->dims[0] = size;
  tensor->strides[0] = stride;
  tensor->rank++;
}
