#include "plugins/common/views.h"

/* From the last axis to the first, it pairs off the shortest runs that hold as many elements. */
bool reshape_view(om_tensor *view, const om_node *shape) {
  om_tensor reshaped = *view;
  reshaped.rank = shape->rank;
  memcpy(reshaped.dims, shape->dims, sizeof reshaped.dims);
  int64_t stride = 1;
  for (int from = view->rank, to = shape->rank; to > 0;) {
    int from_end = from, to_end = to;
    for (int64_t had = 1, wanted = shape->dims[--to]; had != wanted;)
      if (had < wanted)
        had *= view->dims[--from];
      else
        wanted *= shape->dims[--to];
    if (from < from_end &&
        !merge_axes(view->dims + from, view->strides + from, from_end - from, &stride))
      return false;
    for (int axis = to_end - 1; axis >= to; stride *= shape->dims[axis--])
      reshaped.strides[axis] = stride;
  }
  *view = reshaped;
  return true;
}

void permute_view(om_tensor *view, const int64_t *axes, bool backwards) {
  const om_tensor before = *view;
  for (int axis = 0; axis < view->rank; axis++) {
    int64_t from = backwards ? axis : axes[axis], to = backwards ? axes[axis] : axis;
    view->dims[to] = before.dims[from];
    view->strides[to] = before.strides[from];
  }
}

void expand_view(om_tensor *view, const om_node *shape) {
  while (view->rank < shape->rank)
    insert_axis(view, 0, 1, 0);
  for (int axis = 0; axis < view->rank; axis++) {
    view->strides[axis] = view->dims[axis] == shape->dims[axis] ? view->strides[axis] : 0;
    view->dims[axis] = shape->dims[axis];
  }
}

void shrink_view(om_tensor *view) {
  int64_t span = span_of(view);
  for (int axis = 0; axis < view->rank; axis++)
    if (view->strides[axis] == 0) {
      view->dims[axis] = 1;
      view->strides[axis] = span;
    }
}
