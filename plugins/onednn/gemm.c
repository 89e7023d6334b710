/* The matrix product, as oneDNN's matmul. */
#include "plugins/onednn/recipe.h"

enum { A, B, BIAS_ROW, C, ALPHA };

static dnnl_status_t create(dnnl_primitive_desc_t *primitive, const ingredients *in) {
  const om_problem *problem = in->problem;
  const dnnl_memory_desc_t *md = in->md;
  /* Scales apply to the product before the bias is added. */
  if (om_real(problem, "alpha") != 1)
    dnnl_primitive_attr_set_scales_mask(in->attributes, DNNL_ARG_WEIGHTS, 0);
  return dnnl_matmul_primitive_desc_create(primitive, in->engine, md[A], md[B], md[BIAS_ROW], md[C],
                                           in->attributes);
}

static void set_alpha(const om_call *call, const vector *vectors) {
  vectors[ALPHA].values[0] = (float)om_real(call->problem, "alpha");
}

const recipe gemm_recipe = {
    "gemm",
    {
        [A] = {DNNL_ARG_SRC, "a", DATA},
        [B] = {DNNL_ARG_WEIGHTS, "b", WEIGHTS},
        [BIAS_ROW] = {DNNL_ARG_BIAS, "bias", BIAS},
        [C] = {DNNL_ARG_DST, "c", DATA},
        [ALPHA] = {DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, NULL, FLOATS},
    },
    .most_axes = 3,
    .sums = true,
    .multiplies = true,
    .reshape = match_rank,
    .create = create,
    .before = set_alpha,
};
