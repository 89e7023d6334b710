/* Convolution's three passes. */
#include "plugins/onednn/recipe.h"

enum { X, W, Y, B };

/* Grouped weights have an axis for the groups. */
static bool reshape(const om_problem *problem, const operand *o, om_tensor *tensor) {
  int64_t groups = om_integer(problem, "groups");
  if (o->kind == WEIGHTS && groups > 1) {
    tensor->dims[0] /= groups;
    insert_axis(tensor, 0, groups, tensor->dims[0] * tensor->strides[0]);
  }
  return true;
}

static dnnl_status_t create(dnnl_primitive_desc_t *primitive, const ingredients *in) {
  const om_problem *problem = in->problem;
  const dnnl_memory_desc_t *md = in->md;
  dnnl_dims_t stride = {0}, gaps = {0}, pad = {0}, pad_end = {0};
  for (int axis = 0; axis < om_tensor_at(problem, 0)->rank - 2; axis++) {
    stride[axis] = om_integers(problem, "stride")[axis];
    gaps[axis] = om_integers(problem, "dilation")[axis] - 1; /* oneDNN's dilation counts from 0 */
    pad[axis] = om_integers(problem, "pad")[axis];
    pad_end[axis] = om_integers(problem, "pad_end")[axis];
  }
  if (om_is_op(problem, "conv.fwd"))
    return dnnl_convolution_forward_primitive_desc_create(
        primitive, in->engine, dnnl_forward_training, dnnl_convolution_direct, md[X], md[W], md[B],
        md[Y], stride, gaps, pad, pad_end, in->attributes);
  if (om_is_op(problem, "conv.dgrad"))
    return dnnl_convolution_backward_data_primitive_desc_create(
        primitive, in->engine, dnnl_convolution_direct, md[X], md[W], md[Y], stride, gaps, pad,
        pad_end, NULL, in->attributes);
  return dnnl_convolution_backward_weights_primitive_desc_create(
      primitive, in->engine, dnnl_convolution_direct, md[X], md[W], md[B], md[Y], stride, gaps, pad,
      pad_end, NULL, in->attributes);
}

#define CONVOLUTION                                                                                \
  .most_axes = 5, .multiplies = true, .formats = formats_of_choice, .reshape = reshape,            \
  .create = create

const recipe conv_fwd_recipe = {
    "conv.fwd",
    {
        [X] = {DNNL_ARG_SRC, "x", DATA},
        [W] = {DNNL_ARG_WEIGHTS, "w", WEIGHTS},
        [Y] = {DNNL_ARG_DST, "y", DATA},
        [B] = {DNNL_ARG_BIAS, "bias", BIAS},
    },
    .sums = true,
    CONVOLUTION,
};

const recipe conv_dgrad_recipe = {
    "conv.dgrad",
    {
        [X] = {DNNL_ARG_DIFF_SRC, "dx", DATA},
        [W] = {DNNL_ARG_WEIGHTS, "w", WEIGHTS},
        [Y] = {DNNL_ARG_DIFF_DST, "dy", DATA},
    },
    CONVOLUTION,
};

const recipe conv_wgrad_recipe = {
    "conv.wgrad",
    {
        [X] = {DNNL_ARG_SRC, "x", DATA},
        [W] = {DNNL_ARG_DIFF_WEIGHTS, "dw", WEIGHTS},
        [Y] = {DNNL_ARG_DIFF_DST, "dy", DATA},
        [B] = {DNNL_ARG_DIFF_BIAS, "dbias", BIAS},
    },
    CONVOLUTION,
};
