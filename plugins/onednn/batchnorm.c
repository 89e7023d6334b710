/* Batch normalisation. oneDNN deals in the variance and keeps no running statistics, so the rest is
 * done here, on the clock. */
#include <opmatch/elements.h>

#include "plugins/onednn/recipe.h"

enum { X, RESULT, SCALE, MEAN, VARIANCE, SHIFT, RUNNING_MEAN, RUNNING_VAR };
enum { DSHIFT = SHIFT, DSCALE, DY };

/* This primitive cannot choose a format, so offer it the blocks of AVX-512 and of AVX2. */
static int blocked_formats(const om_problem *problem, formats *tries) {
  static const dnnl_format_tag_t blocked[][2] = {[3] = {dnnl_nCw16c, dnnl_nCw8c},
                                                 [4] = {dnnl_nChw16c, dnnl_nChw8c},
                                                 [5] = {dnnl_nCdhw16c, dnnl_nCdhw8c}};
  int rank = om_tensor_at(problem, 0)->rank;
  tries[0] = (formats){dnnl_format_tag_undef};
  tries[1] = (formats){rank > 2 ? blocked[rank][0] : dnnl_nc};
  tries[2] = (formats){blocked[rank][1]};
  return rank > 2 ? 3 : 2;
}

static int64_t channels(const om_problem *problem) {
  return om_tensor_at(problem, 0)->dims[1];
}

static dnnl_status_t create(dnnl_primitive_desc_t *primitive, dnnl_engine_t engine,
                            const om_problem *problem, const dnnl_memory_desc_t *md,
                            dnnl_primitive_attr_t attributes) {
  unsigned flags = dnnl_use_scale | dnnl_use_shift;
  /* With no epsilon, a variance of 1 / rstd^2 gives back the rstd that the case has. */
  if (om_is_op(problem, "batchnorm.bwd"))
    return dnnl_batch_normalization_backward_primitive_desc_create(
        primitive, engine, dnnl_backward, md[RESULT], md[DY], md[X], 0, flags, NULL, attributes);
  bool training = om_is_op(problem, "batchnorm.fwd");
  return dnnl_batch_normalization_forward_primitive_desc_create(
      primitive, engine, training ? dnnl_forward_training : dnnl_forward_inference, md[X],
      md[RESULT], (float)om_real(problem, "eps"), training ? flags : flags | dnnl_use_global_stats,
      attributes);
}

static void finish_statistics(const om_call *call, float *const *vectors) {
  const om_problem *problem = call->problem;
  double count = (double)om_element_count(om_tensor_at(problem, 0)) / (double)channels(problem);
  double momentum = om_real(problem, "momentum"), eps = om_real(problem, "eps");
  for (int64_t c = 0; c < channels(problem); c++) {
    double variance = vectors[VARIANCE][c], unbiased = variance * count / (count - 1);
    vectors[RUNNING_MEAN][c] =
        (float)((1 - momentum) * vectors[RUNNING_MEAN][c] + momentum * vectors[MEAN][c]);
    vectors[RUNNING_VAR][c] =
        (float)((1 - momentum) * vectors[RUNNING_VAR][c] + momentum * unbiased);
    vectors[VARIANCE][c] = (float)(1 / sqrt(variance + eps));
  }
}

static void variance_from_rstd(const om_call *call, float *const *vectors) {
  for (int64_t c = 0; c < channels(call->problem); c++)
    vectors[VARIANCE][c] = (float)(1 / ((double)vectors[VARIANCE][c] * vectors[VARIANCE][c]));
}

#define BATCHNORM                                                                                  \
  .most_axes = 5, .formats = blocked_formats, .vector_length = channels, .create = create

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
    .before = variance_from_rstd,
};
