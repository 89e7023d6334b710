/* How a tensor lies in its region of the arena. */
#pragma once

#include <glib.h>

#include "core/tensor/view.h"

/* In bytes, so half of one for a packed type. */
static inline double element_size(const om_tensor *tensor) {
  return om_format_of(tensor->dtype)->bits / 8.0;
}

static inline bool has_gaps(const om_tensor *tensor) {
  return om_tensor_span(tensor) > (double)om_element_count(tensor);
}

/* The axis along which the tensor lies in pieces, or -1. */
static inline int far_axis(const om_tensor *tensor) {
  enum { FAR_GAP = 1 << 20, FAR_SPAN = 64 << 20 }; /* bytes */
  int axis = 0;
  for (int i = 0; i < tensor->rank; i++)
    axis = tensor->dims[i] > 1 &&
                   (tensor->dims[axis] == 1 || tensor->strides[i] > tensor->strides[axis])
               ? i
               : axis;
  om_tensor slice = *tensor;
  slice.dims[axis] = 1;
  double gap = (double)tensor->strides[axis] - om_tensor_span(&slice), size = element_size(tensor);
  return tensor->dims[axis] > 1 && gap * size >= FAR_GAP && om_tensor_span(tensor) * size > FAR_SPAN
             ? axis
             : -1;
}

/* The elements of each of its pieces. */
static inline om_tensor slice_of(const om_tensor *tensor) {
  om_tensor slice = *tensor;
  if (far_axis(tensor) >= 0)
    slice.dims[far_axis(tensor)] = 1;
  return slice;
}
