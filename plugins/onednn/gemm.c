/* The matrix product, as oneDNN's matmul. */
#include <opmatch/elements.h>

#include "plugins/onednn/grids.h"

enum { A, B, BIAS_ROW, C, ALPHA };

static bool alpha_follows(const om_problem *problem) {
  return om_real(problem, "alpha") != 1 && om_tensor_named(problem, "b_scale");
}

static om_status refuse(const om_problem *problem, om_message *why) {
  if (alpha_follows(problem) && om_tensor_named(problem, "bias"))
    return om_say(why, OM_UNSUPPORTED, "oneDNN cannot apply alpha between b_scale and the bias");
  /* It scales the integer sum of each group, and does not check that there are groups. */
  const om_tensor *a = om_tensor_named(problem, "a");
  int64_t terms = a->dims[a->rank - 1];
  for (int i = 0; i < 2 && terms > 1 && !om_is_float(a->dtype); i++) {
    const om_tensor *scale = om_tensor_named(problem, i ? "b_scale" : "a_scale");
    if (scale && scale->dims[scale->rank - 1 - i] == terms)
      return om_say(why, OM_UNSUPPORTED,
                    "in a product of integers, oneDNN's %s cannot have a value for each term",
                    scale->name);
  }
  return OM_OK;
}

/* Where the weights' scales are taken, alpha is a post-op, which must come before beta's. */
static dnnl_status_t multiply_afterwards(const ingredients *in) {
  dnnl_post_ops_t steps = NULL;
  dnnl_status_t status = dnnl_post_ops_create(&steps);
  float alpha = (float)om_real(in->problem, "alpha"), beta = (float)om_real(in->problem, "beta");
  if (status == dnnl_success)
    status = dnnl_post_ops_append_eltwise(steps, dnnl_eltwise_linear, alpha, 0);
  if (status == dnnl_success && beta != 0)
    status = dnnl_post_ops_append_sum(steps, beta, 0, dnnl_data_type_undef);
  if (status == dnnl_success)
    status = dnnl_primitive_attr_set_post_ops(in->attributes, steps);
  dnnl_post_ops_destroy(steps);
  return status;
}

/* Floats take integer weights only under a math mode that applies to integers. */
static void allow_integer_weights(const ingredients *in) {
  int32_t a = om_tensor_named(in->problem, "a")->dtype;
  dnnl_fpmath_mode_t mode = a == OM_BF16 ? dnnl_fpmath_mode_bf16 : dnnl_fpmath_mode_f16;
  if (a == OM_F32)
    dnnl_get_default_fpmath_mode(&mode);
  if (!om_is_small(a) && !om_is_float(om_tensor_named(in->problem, "b")->dtype))
    dnnl_primitive_attr_set_fpmath_mode_v2(in->attributes, mode, true);
}

static dnnl_status_t create(dnnl_primitive_desc_t *primitive, const ingredients *in) {
  const om_problem *problem = in->problem;
  const dnnl_memory_desc_t *md = in->md;
  allow_integer_weights(in);
  if (alpha_follows(problem) && multiply_afterwards(in) != dnnl_success)
    return dnnl_unimplemented;
  /* Scales apply to the product before the bias is added. */
  if (om_real(problem, "alpha") != 1 && md[ALPHA])
    dnnl_primitive_attr_set_scales_mask(in->attributes, DNNL_ARG_WEIGHTS, 0);
  return dnnl_matmul_primitive_desc_create(primitive, in->engine, md[A], md[B], md[BIAS_ROW], md[C],
                                           in->attributes);
}

static void set_alpha(const om_call *call, const vector *vectors) {
  if (vectors[ALPHA].values)
    vectors[ALPHA].values[0] = (float)om_real(call->problem, "alpha");
}

const recipe gemm_recipe = {
    "gemm",
    {
        [A] = {DNNL_ARG_SRC, "a", DATA},
        [B] = {DNNL_ARG_WEIGHTS, "b", WEIGHTS},
        [BIAS_ROW] = {DNNL_ARG_BIAS, "bias", BIAS},
        [C] = {DNNL_ARG_DST, "c", DATA},
        [ALPHA] = {DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, NULL, FLOATS, .unless = "b_scale"},
        GRIDS_OF(DNNL_ARG_SRC, "a_scale", "a_zero"),
        GRIDS_OF(DNNL_ARG_WEIGHTS, "b_scale", "b_zero"),
    },
    .most_axes = OM_MAX_RANK,
    .refuse = refuse,
    .sums = true,
    .multiplies = true,
    .reshape = match_rank,
    .create = create,
    .before = set_alpha,
};
