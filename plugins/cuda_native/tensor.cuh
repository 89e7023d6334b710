/* A tensor as the launch code sees it, and ways to view it. */
#pragma once

#include <initializer_list>
#include <opmatch/elements.h>

#include "plugins/common/axes.h"

/* One that the problem lacks is all zeros, and has no type. */
struct Tensor : om_tensor {
  char *data;

  explicit operator bool() const {
    return dtype != 0;
  }

  int element_size() const {
    return om_format_of(dtype)->size;
  }

  /* Elements to 16 bytes, if they are floating-point ones. */
  int pack_width() const {
    return dtype == OM_F32 ? 4 : 8;
  }

  int64_t count() const {
    return om_element_count(this);
  }

  /* Along an axis of a shape of `full_rank` that this broadcasts to. */
  int64_t stride_within(int full_rank, int axis) const {
    int own = axis - (full_rank - rank);
    return own >= 0 && dims[own] > 1 ? strides[own] : 0;
  }

  Tensor with_access(int wanted) const {
    Tensor view = *this;
    view.access = wanted;
    return view;
  }

  /* The slice that starts this many elements on. */
  Tensor advanced(int64_t elements) const {
    Tensor view = *this;
    view.offset += elements;
    view.data = data ? data + elements * element_size() : nullptr;
    return view;
  }

  /* A vector, as one that broadcasts along all axes of an image but its channels. */
  Tensor per_channel(int image_rank) const {
    Tensor view = *this;
    while (view && view.rank < image_rank - 1)
      insert_axis(&view, 1, 1, 0);
    return view;
  }

  /* With `shape`'s sizes, and not moving along the axes from `first` to `last`. */
  Tensor pinned(const om_tensor &shape, int first, int last) const {
    Tensor view = *this;
    for (int axis = 0; axis < rank; axis++) {
      view.dims[axis] = shape.dims[axis];
      view.strides[axis] = axis >= first && axis <= last ? 0 : strides[axis];
    }
    return view;
  }
};

/* Not memory: its "offsets" are the coordinates along one axis of `shape`. */
inline Tensor coordinates(const om_tensor &shape, int axis) {
  Tensor counter = {};
  counter.rank = shape.rank;
  for (int i = 0; i < shape.rank; i++) {
    counter.dims[i] = shape.dims[i];
    counter.strides[i] = i == axis;
  }
  return counter;
}

/* The tensor with three spatial axes, the new ones first. */
inline Tensor as_volume(Tensor tensor) {
  while (tensor && tensor.rank < 5)
    insert_axis(&tensor, 2, 1, 0);
  return tensor;
}
