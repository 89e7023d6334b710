/* The problem's tensors in the shapes and types that cuDNN expects. */
#pragma once

#include "plugins/cudnn/plan.h"

/* A copy to reshape. It keeps its name, by which its data is found. */
om_tensor view_of(const plan *p, const char *name);

/* Batch, channels and at least two spatial axes, with new ones after the channels. cuDNN reads the
 * layout off the strides, so those of size-1 axes are set to agree with the tensor's other axes,
 * else with the problem's other tensors, else with `usual`. */
om_tensor as_image(const plan *p, om_tensor tensor, om_layout usual);

/* A tensor of one axis, as 1 x C x 1 x 1 with as many axes as the image. */
om_tensor as_channels(plan *p, om_tensor vector, const om_tensor *image, om_layout layout);

/* Gives the size-1 axes the strides that they have in this layout. */
void settle_strides(om_tensor *tensor, om_layout layout);

/* For ops that treat all axes alike. Rewrites tensors that broadcast to the first as images, so
 * that the first is in this layout, whichever it came in: NCHW for a call, and NHWC for a graph. */
void as_plain_images(plan *p, om_tensor *tensors, int count, om_layout layout);

cudnnDataType_t cudnn_type(plan *p, const om_tensor *tensor);

/* The type of the arithmetic, and of scaling factors: double for f64 data, and else float. */
bool is_double(const plan *p);
cudnnDataType_t compute_type(const plan *p);

static inline bool is_half(int32_t dtype) {
  return dtype == OM_F16 || dtype == OM_BF16;
}

/* Of the first element, and of each row. */
void require_aligned(plan *p, const char *call, const om_tensor *tensor, int bytes);
void require_one_type(plan *p, const char *call, const om_tensor *tensors, int count);
void require_same_strides(plan *p, const char *call, const om_tensor *a, const om_tensor *b);
