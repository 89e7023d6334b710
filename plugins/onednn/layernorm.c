/* Layer norm and RMS norm, as a matrix with a row for each normalised run. */
#include "plugins/onednn/recipe.h"

enum { X, RESULT, SCALE, VARIANCE, MEAN, SHIFT, DSHIFT = SHIFT, DSCALE, DY };

static bool as_matrix(const om_problem *problem, const operand *o, om_tensor *tensor) {
  (void)o;
  const om_tensor was = *tensor;
  int axis = was.rank - om_tensor_named(problem, "scale")->rank;
  int64_t columns = 1;
  for (int inner = axis; inner < was.rank; inner++)
    columns *= was.dims[inner];
  *tensor = (om_tensor){.dtype = was.dtype,
                        .access = was.access,
                        .rank = 2,
                        .dims = {om_element_count(&was) / columns, columns},
                        .strides = {span_of(&was)}};
  return (tensor->dims[0] == 1 || merge_axes(was.dims, was.strides, axis, &tensor->strides[0])) &&
         merge_axes(was.dims + axis, was.strides + axis, was.rank - axis, &tensor->strides[1]);
}

static unsigned flags_of(const ingredients *in) {
  return dnnl_use_scale | (in->md[SHIFT] ? dnnl_use_shift : dnnl_rms_norm);
}

static dnnl_status_t create_forward(dnnl_primitive_desc_t *primitive, const ingredients *in) {
  return dnnl_layer_normalization_forward_primitive_desc_create(
      primitive, in->engine, in->md[VARIANCE] ? dnnl_forward_training : dnnl_forward_inference,
      in->md[X], in->md[RESULT], in->md[VARIANCE], (float)om_real(in->problem, "eps"), flags_of(in),
      in->attributes);
}

static dnnl_status_t create_backward(dnnl_primitive_desc_t *primitive, const ingredients *in) {
  return dnnl_layer_normalization_backward_primitive_desc_create(
      primitive, in->engine, dnnl_backward, in->md[RESULT], in->md[DY], in->md[X], in->md[VARIANCE],
      0, flags_of(in), NULL, in->attributes);
}

static void give_rstd(const om_call *call, const vector *vectors) {
  variance_to_rstd(vectors[VARIANCE], om_real(call->problem, "eps"));
}

static void take_rstd(const om_call *call, const vector *vectors) {
  (void)call;
  rstd_to_variance(vectors[VARIANCE]);
}

#define COMMON                                                                                     \
  [X] = {DNNL_ARG_SRC, "x", DATA}, [SCALE] = {DNNL_ARG_SCALE, "scale", FLOATS},                    \
  [VARIANCE] = {DNNL_ARG_VARIANCE, "rstd", FLOATS}, [MEAN] = {DNNL_ARG_MEAN, "mean", FLOATS}

#define FORWARD                                                                                    \
  {COMMON, [RESULT] = {DNNL_ARG_DST, "y", DATA}, [SHIFT] = {DNNL_ARG_SHIFT, "shift", FLOATS}},     \
      OM_MAX_RANK, .formats = plain_formats, .reshape = as_matrix, .create = create_forward,       \
      .after = give_rstd, .longest_sum = greatest_reduction

#define BACKWARD                                                                                   \
  {COMMON, [RESULT] = {DNNL_ARG_DIFF_SRC, "dx", DATA},                                             \
   [DSHIFT] = {DNNL_ARG_DIFF_SHIFT, "dshift", FLOATS},                                             \
   [DSCALE] = {DNNL_ARG_DIFF_SCALE, "dscale", FLOATS}, [DY] = {DNNL_ARG_DIFF_DST, "dy", DATA}},    \
      OM_MAX_RANK, .formats = plain_formats, .reshape = as_matrix, .create = create_backward,      \
      .before = take_rstd, .longest_sum = greatest_reduction

const recipe layernorm_fwd_recipe = {"layernorm.fwd", FORWARD};
const recipe layernorm_bwd_recipe = {"layernorm.bwd", BACKWARD};
const recipe rmsnorm_fwd_recipe = {"rmsnorm.fwd", FORWARD};
const recipe rmsnorm_bwd_recipe = {"rmsnorm.bwd", BACKWARD};
