#include "plugins/cudnn/views.h"

#include <opmatch/elements.h>

enum { IMAGE_RANK = 4, MOST_IMAGE_RANK = 5 };

om_tensor view_of(const plan *p, const char *name) {
  return *om_tensor_at(p->problem, om_tensor_index(p->problem, name));
}

/* Leaves `layout` alone if the tensor's strides do not tell. */
static void read_layout(const om_tensor *tensor, om_layout *layout) {
  for (int axis = 2; axis < tensor->rank && tensor->dims[1] > 1; axis++)
    if (tensor->dims[axis] > 1)
      *layout = tensor->strides[1] < tensor->strides[axis] ? OM_NHWC : OM_NCHW;
}

void settle_strides(om_tensor *tensor, om_layout layout) {
  int64_t reach = 1;
  for (int place = tensor->rank - 1; place >= 0; place--) {
    int axis = om_stored_axis(layout, tensor->rank, place);
    if (tensor->dims[axis] == 1)
      tensor->strides[axis] = reach;
    if (tensor->dims[axis] * tensor->strides[axis] > reach)
      reach = tensor->dims[axis] * tensor->strides[axis];
  }
}

om_tensor as_image(const plan *p, om_tensor tensor, om_layout usual) {
  for (uint32_t i = p->problem->tensor_count; i-- > 0;)
    read_layout(om_tensor_at(p->problem, i), &usual);
  read_layout(&tensor, &usual);
  while (tensor.rank < IMAGE_RANK)
    insert_axis(&tensor, 2, 1, 0);
  settle_strides(&tensor, usual);
  return tensor;
}

om_tensor as_channels(plan *p, om_tensor vector, const om_tensor *image, om_layout layout) {
  require(p, om_is_dense(&vector, OM_NCHW), "cuDNN needs %s to be dense", vector.name);
  insert_axis(&vector, 0, 1, 0);
  while (vector.rank < image->rank)
    insert_axis(&vector, 2, 1, 0);
  settle_strides(&vector, layout);
  return vector;
}

/* The graph's pointwise kernels take tiles of 16 rows and 32 channels, in a grid that has room for
 * this many channels. So one long run is better cut into rows. */
enum { MOST_CHANNELS = 65535 * 32, SHORTEST_ROW = 32, LONGEST_ROW = 1024, PACK = 8 };

static void cut_into_rows(om_tensor *tensors, int count) {
  int64_t length = tensors->dims[0], row = length;
  for (int64_t size = SHORTEST_ROW; size <= LONGEST_ROW && size < length; size++)
    if (length % size == 0 && (size % PACK == 0 || row % PACK != 0 || row == length))
      row = size;
  for (om_tensor *t = tensors; t < tensors + count; t++) {
    bool broadcasts = t->dims[0] == 1;
    t->dims[0] = broadcasts ? 1 : row;
    insert_axis(t, 0, broadcasts ? 1 : length / row, row * t->strides[0]);
  }
}

void as_plain_images(plan *p, om_tensor *tensors, int count, om_layout layout) {
  simplify_axes(tensors, count);
  if (!require(p, tensors->rank <= MOST_IMAGE_RANK,
               "cuDNN takes %d axes, and these shapes and strides need %d", MOST_IMAGE_RANK,
               tensors->rank))
    return;
  if (layout == OM_NHWC && tensors->rank == 1)
    cut_into_rows(tensors, count);
  require(p, layout != OM_NHWC || tensors->dims[tensors->rank - 1] <= MOST_CHANNELS,
          "cuDNN's graph takes rows of at most %d elements", MOST_CHANNELS);
  for (om_tensor *t = tensors; t < tensors + count; t++) {
    if (t->rank == 1)
      insert_axis(t, 0, 1, 0);
    if (layout == OM_NHWC)
      move_axis(t, t->rank - 1, 1);
    while (t->rank < IMAGE_RANK)
      insert_axis(t, t->rank, 1, 0);
    settle_strides(t, layout);
  }
}

cudnnDataType_t cudnn_type(plan *p, const om_tensor *tensor) {
  switch (tensor->dtype) {
  case OM_F64:
    return CUDNN_DATA_DOUBLE;
  case OM_F16:
    return CUDNN_DATA_HALF;
  case OM_BF16:
    return CUDNN_DATA_BFLOAT16;
  case OM_I32:
    return CUDNN_DATA_INT32;
  default:
    require(p, tensor->dtype == OM_F32, "this plugin has no %s for %s.dtype=%s", p->problem->op,
            tensor->name, om_format_of(tensor->dtype)->name);
    return CUDNN_DATA_FLOAT;
  }
}

bool is_double(const plan *p) {
  return p->input_type == OM_F64;
}

cudnnDataType_t compute_type(const plan *p) {
  return is_double(p) ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
}

void require_aligned(plan *p, const char *call, const om_tensor *tensor, int bytes) {
  int64_t steps = tensor->offset;
  for (int axis = 0; axis < tensor->rank; axis++)
    steps |= tensor->dims[axis] > 1 && tensor->strides[axis] > 1 ? tensor->strides[axis] : 0;
  require(p, steps * om_format_of(tensor->dtype)->size % bytes == 0,
          "%s needs each row of %s to start at a multiple of %d bytes", call, tensor->name, bytes);
}

void require_one_type(plan *p, const char *call, const om_tensor *tensors, int count) {
  for (int i = 1; i < count; i++)
    require(p, tensors[i].dtype == tensors->dtype, "%s needs %s and %s to have one type", call,
            tensors->name, tensors[i].name);
}

void require_same_strides(plan *p, const char *call, const om_tensor *a, const om_tensor *b) {
  for (int axis = 0; axis < a->rank; axis++)
    require(p, a->dims[axis] == 1 || a->strides[axis] == b->strides[axis],
            "%s needs %s and %s to have the same strides", call, a->name, b->name);
}
