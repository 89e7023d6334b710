/* Convolution's three passes. */
#include "plugins/onednn/grids.h"

enum { X, W, Y, B };

static bool reshape(const om_problem *problem, const operand *o, om_tensor *tensor) {
  if (o->kind == WEIGHTS)
    split_groups(tensor, om_integer(problem, "groups"));
  return true;
}

static int64_t setting(const ingredients *in, const char *key, int axis) {
  return (in->head ? om_node_integers(in->problem, in->head, key)
                   : om_integers(in->problem, key))[axis];
}

static dnnl_status_t create(dnnl_primitive_desc_t *primitive, const ingredients *in) {
  const om_problem *problem = in->problem;
  const dnnl_memory_desc_t *md = in->md;
  dnnl_dims_t stride = {0}, gaps = {0}, pad = {0}, pad_end = {0};
  int rank = in->head ? in->head->rank : om_tensor_at(problem, 0)->rank;
  for (int axis = 0; axis < rank - 2; axis++) {
    stride[axis] = setting(in, "stride", axis);
    gaps[axis] = setting(in, "dilation", axis) - 1; /* oneDNN's dilation counts from 0 */
    pad[axis] = setting(in, "pad", axis);
    pad_end[axis] = setting(in, "pad_end", axis);
  }
  if (in->head || om_is_op(problem, "conv.fwd"))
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

#define CONVOLUTION .most_axes = 5, .multiplies = true, .reshape = reshape, .create = create

const recipe conv_fwd_recipe = {
    "conv.fwd",
    {
        [X] = {DNNL_ARG_SRC, "x", DATA},
        [W] = {DNNL_ARG_WEIGHTS, "w", WEIGHTS},
        [Y] = {DNNL_ARG_DST, "y", DATA},
        [B] = {DNNL_ARG_BIAS, "bias", BIAS},
        GRIDS_OF(DNNL_ARG_SRC, "x_scale", "x_zero"),
        GRIDS_OF(DNNL_ARG_WEIGHTS, "w_scale", "w_zero"),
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
