/* The matrix product, as oneDNN's matmul. */
#include "plugins/onednn/recipe.h"

enum { A, B, BIAS_ROW, C, ALPHA };

/* All operands need c's rank; axes of size 1 broadcast. */
static void reshape(const om_problem *problem, const operand *o, om_tensor *tensor) {
  (void)o;
  while (tensor->rank < om_tensor_named(problem, "c")->rank)
    prepend_axis(tensor, 1, om_element_offset(tensor, om_element_count(tensor) - 1) + 1);
}

static dnnl_status_t create(dnnl_primitive_desc_t *primitive, dnnl_engine_t engine,
                            const om_problem *problem, const dnnl_memory_desc_t *md,
                            dnnl_primitive_attr_t attributes) {
  /* Scales apply to the product before the bias is added. */
  if (om_real(problem, "alpha") != 1)
    dnnl_primitive_attr_set_scales_mask(attributes, DNNL_ARG_WEIGHTS, 0);
  return dnnl_matmul_primitive_desc_create(primitive, engine, md[A], md[B], md[BIAS_ROW], md[C],
                                           attributes);
}

static void set_alpha(const om_call *call, float *const *vectors) {
  vectors[ALPHA][0] = (float)om_real(call->problem, "alpha");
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
    .formats = formats_of_choice,
    .reshape = reshape,
    .create = create,
    .before = set_alpha,
};
