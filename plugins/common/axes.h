/* Rewriting tensors over other axes, with every element left where it is. For C and C++. */
#pragma once

#include <opmatch/problem.h>
#include <stdbool.h>

static inline void insert_axis(om_tensor *tensor, int axis, int64_t size, int64_t stride) {
  for (int later = tensor->rank++; later > axis; later--) {
    tensor->dims[later] = tensor->dims[later - 1];
    tensor->strides[later] = tensor->strides[later - 1];
  }
  tensor->dims[axis] = size;
  tensor->strides[axis] = stride;
}

/* Takes an axis out, which leaves the tensor's first slice along it. */
static inline void remove_axis(om_tensor *tensor, int axis) {
  for (tensor->rank--; axis < tensor->rank; axis++) {
    tensor->dims[axis] = tensor->dims[axis + 1];
    tensor->strides[axis] = tensor->strides[axis + 1];
  }
}

static inline void move_axis(om_tensor *tensor, int from, int to) {
  int64_t size = tensor->dims[from], stride = tensor->strides[from];
  remove_axis(tensor, from);
  insert_axis(tensor, to, size, stride);
}

/* Elements from the first to the last, gaps included. */
static inline int64_t span_of(const om_tensor *tensor) {
  return om_element_offset(tensor, om_element_count(tensor) - 1) + 1;
}

/* Makes one axis of `count` that follow each other in logical order, if their strides line up. */
static inline bool merge_axes(const int64_t *sizes, const int64_t *strides, int count,
                              int64_t *merged_stride) {
  int64_t inner = 1;
  *merged_stride = 1;
  for (int axis = count - 1; axis >= 0; inner *= sizes[axis--])
    if (sizes[axis] > 1 && inner == 1)
      *merged_stride = strides[axis];
    else if (sizes[axis] > 1 && strides[axis] != *merged_stride * inner)
      return false;
  return true;
}

static inline bool joins_next_axis(const om_tensor *tensor, int axis) {
  const int64_t *dims = tensor->dims + axis, *strides = tensor->strides + axis;
  return dims[0] == 1 ? dims[1] == 1 : dims[1] > 1 && strides[0] == strides[1] * dims[1];
}

/* Rewrites tensors that broadcast to the first one over as few axes as they all allow, at least
 * one, in the order that the first one stores them. */
static inline void simplify_axes(om_tensor *tensors, int count) {
  for (int t = 1; t < count; t++)
    while (tensors[t].rank < tensors->rank)
      insert_axis(&tensors[t], 0, 1, 0);
  for (int axis = tensors->rank - 1; axis >= 0 && tensors->rank > 1; axis--)
    for (int t = count - 1; t >= 0 && tensors->dims[axis] == 1; t--)
      remove_axis(&tensors[t], axis);
  for (int axis = 1; axis < tensors->rank; axis++) {
    int to = axis;
    while (to > 0 && tensors->strides[to - 1] < tensors->strides[axis])
      to--;
    for (int t = 0; t < count; t++)
      move_axis(&tensors[t], axis, to);
  }
  for (int axis = tensors->rank - 2; axis >= 0; axis--) {
    bool joins = true;
    for (int t = 0; t < count; t++)
      joins = joins && joins_next_axis(&tensors[t], axis);
    for (int t = 0; joins && t < count; t++) {
      tensors[t].dims[axis + 1] *= tensors[t].dims[axis];
      remove_axis(&tensors[t], axis);
    }
  }
}
