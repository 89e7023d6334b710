/* Batch normalisation. oneDNN deals in the variance and keeps no running statistics, so the rest is
 * done here, on the clock. */

#include "plugins/onednn/recipe.h"

enum { X, RESULT, SCALE, MEAN, VARIANCE, SHIFT, RUNNING_MEAN, RUNNING_VAR };
enum { DSHIFT = SHIFT, DSCALE, DY };

static dnnl_status_t create(dnnl_primitive_desc_t *primitive, const ingredients *in) {
  const om_problem *problem = in->problem;
  const dnnl_memory_desc_t *md = in->md;
  unsigned flags = dnnl_use_scale | dnnl_use_shift;

  if (om_is_op(problem, "batchnorm.bwd"))
    return dnnl_batch_normalization_backward_primitive_desc_create(
        primitive, in->engine, dnnl_backward, md[RESULT], md[DY], md[X], 0, flags, NULL,
        in->attributes);
  bool training = om_is_op(problem, "batchnorm.fwd");
  return dnnl_batch_normalization_forward_primitive_desc_create(
      primitive, in->engine, training ? dnnl_forward_training : dnnl_forward_inference, md[X],
      md[RESULT], (float)om_real(problem, "eps"), training ? flags : flags | dnnl_use_global_stats,
      in->attributes);
}

static void finish_statistics(const om_call *call, const vector *vectors) {
  double count =
      (double)om_element_count(om_tensor_at(call->problem, 0)) / (double)vectors[MEAN].count;
  double momentum = om_real(call->problem, "momentum");
  float *mean = vectors[RUNNING_MEAN].values, *variance = vectors[RUNNING_VAR].values;
  for (int64_t c = 0; c < vectors[MEAN].count; c++) {
    double unbiased = vectors[VARIANCE].values[c] * count / (count - 1);
    mean[c] = (float)((1 - momentum) * mean[c] + momentum * vectors[MEAN].values[c]);
    variance[c] = (float)((1 - momentum) * variance[c] + momentum * unbiased);
  }
  variance_to_rstd(vectors[VARIANCE], om_real(call->problem, "eps"));
}

static void variance_from_rstd(const om_call *call, const vector *vectors) {
  (void)call;
  rstd_to_variance(vectors[VARIANCE]);
}

#define BATCHNORM .most_axes = 5, .formats = blocked_formats, .create = create

const recipe batchnorm_fwd_recipe = {
    "batchnorm.fwd",
    {
        [X] = {DNNL_ARG_SRC, "x", DATA},
        [RESULT] = {DNNL_ARG_DST, "y", DATA},
        [SCALE] = {DNNL_ARG_SCALE, "scale", FLOATS},
        [MEAN] = {DNNL_ARG_MEAN, "mean", FLOATS},
        [VARIANCE] = {DNNL_ARG_VARIANCE, "rstd", FLOATS},
        [SHIFT] = {DNNL_ARG_SHIFT, "shift", FLOATS},
        [RUNNING_MEAN] = {NO_ARGUMENT, "running_mean", FLOATS},
        [RUNNING_VAR] = {NO_ARGUMENT, "running_var", FLOATS},
    },
    BATCHNORM,
    .longest_sum = greatest_reduction,
    .after = finish_statistics,
};

const recipe batchnorm_infer_recipe = {
    "batchnorm.infer",
    {
        [X] = {DNNL_ARG_SRC, "x", DATA},
        [RESULT] = {DNNL_ARG_DST, "y", DATA},
        [SCALE] = {DNNL_ARG_SCALE, "scale", FLOATS},
        [MEAN] = {DNNL_ARG_MEAN, "running_mean", FLOATS},
        [VARIANCE] = {DNNL_ARG_VARIANCE, "running_var", FLOATS},
        [SHIFT] = {DNNL_ARG_SHIFT, "shift", FLOATS},
    },
    BATCHNORM,
};

const recipe batchnorm_bwd_recipe = {
    "batchnorm.bwd",
    {
        [X] = {DNNL_ARG_SRC, "x", DATA},
        [RESULT] = {DNNL_ARG_DIFF_SRC, "dx", DATA},
        [SCALE] = {DNNL_ARG_SCALE, "scale", FLOATS},
        [MEAN] = {DNNL_ARG_MEAN, "mean", FLOATS},
        [VARIANCE] = {DNNL_ARG_VARIANCE, "rstd", FLOATS},
        [DSHIFT] = {DNNL_ARG_DIFF_SHIFT, "dshift", FLOATS},
        [DSCALE] = {DNNL_ARG_DIFF_SCALE, "dscale", FLOATS},
        [DY] = {DNNL_ARG_DIFF_DST, "dy", DATA},
    },
    BATCHNORM,
    .longest_sum = greatest_reduction,
    .before = variance_from_rstd,
};
