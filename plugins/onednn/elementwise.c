/* Activations, binary ops and reductions: the primitives that need only a name for their function.
 */
#include "plugins/onednn/recipe.h"

/* The first match counts. */
static dnnl_alg_kind_t kind_of(const om_problem *problem) {
  static const struct {
    const char *op, *fn;
    dnnl_alg_kind_t kind;
  } kinds[] = {
      {"act.bwd", "sigmoid", dnnl_eltwise_logistic_use_dst_for_bwd},
      {"act.bwd", "tanh", dnnl_eltwise_tanh_use_dst_for_bwd},
      {"act.", "sigmoid", dnnl_eltwise_logistic},
      {"act.", "tanh", dnnl_eltwise_tanh},
      {"act.", "relu", dnnl_eltwise_relu},
      {"act.", "leaky_relu", dnnl_eltwise_relu},
      {"act.", "gelu", dnnl_eltwise_gelu_erf},
      {"act.", "gelu_tanh", dnnl_eltwise_gelu_tanh},
      {"act.", "silu", dnnl_eltwise_swish},
      {"binary", "add", dnnl_binary_add},
      {"binary", "sub", dnnl_binary_sub},
      {"binary", "mul", dnnl_binary_mul},
      {"binary", "div", dnnl_binary_div},
      {"binary", "max", dnnl_binary_max},
      {"reduce", "sum", dnnl_reduction_sum},
      {"reduce", "mean", dnnl_reduction_mean},
      {"reduce", "max", dnnl_reduction_max},
      {"reduce", "min", dnnl_reduction_min},
  };
  for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
    if (strncmp(problem->op, kinds[i].op, strlen(kinds[i].op)) == 0 &&
        strcmp(om_word(problem, "fn"), kinds[i].fn) == 0)
      return kinds[i].kind;
  return dnnl_alg_kind_undef;
}

static bool takes_extreme(const om_problem *problem) {
  const char *fn = om_word(problem, "fn");
  return strcmp(fn, "max") == 0 || strcmp(fn, "min") == 0 || strstr(fn, "relu");
}

static const char *comparisons(const om_problem *problem) {
  return takes_extreme(problem) ? "drops_nan" : NULL;
}

enum { X, Y, DY, DX };

static dnnl_status_t create_activation(dnnl_primitive_desc_t *primitive, const ingredients *in) {
  dnnl_alg_kind_t kind = kind_of(in->problem);
  float alpha = kind == dnnl_eltwise_swish ? 1 : 0;
  if (strcmp(om_word(in->problem, "fn"), "leaky_relu") == 0)
    alpha = (float)om_real(in->problem, "slope");
  if (!in->md[DX])
    return dnnl_eltwise_forward_primitive_desc_create(primitive, in->engine, dnnl_forward_training,
                                                      kind, in->md[X], in->md[Y], alpha, 0,
                                                      in->attributes);
  bool from_y =
      kind == dnnl_eltwise_logistic_use_dst_for_bwd || kind == dnnl_eltwise_tanh_use_dst_for_bwd;
  return dnnl_eltwise_backward_primitive_desc_create(primitive, in->engine, kind, in->md[DX],
                                                     in->md[DY], in->md[from_y ? Y : X], alpha, 0,
                                                     NULL, in->attributes);
}

static dnnl_status_t create_binary(dnnl_primitive_desc_t *primitive, const ingredients *in) {
  return dnnl_binary_primitive_desc_create(primitive, in->engine, kind_of(in->problem), in->md[0],
                                           in->md[1], in->md[2], in->attributes);
}

/* oneDNN's fast kernels broadcast only their second operand. */
static bool swaps_operands(const om_problem *problem) {
  dnnl_alg_kind_t kind = kind_of(problem);
  return (kind == dnnl_binary_add || kind == dnnl_binary_mul || kind == dnnl_binary_max) &&
         om_element_count(om_tensor_named(problem, "a")) <
             om_element_count(om_tensor_named(problem, "b"));
}

static om_status refuse_identity(const om_problem *problem, om_message *why) {
  if (om_element_count(om_tensor_at(problem, X)) > om_element_count(om_tensor_at(problem, Y)))
    return OM_OK;
  return om_say(why, OM_UNSUPPORTED, "oneDNN needs one of axes= to be longer than 1");
}

static dnnl_status_t create_reduction(dnnl_primitive_desc_t *primitive, const ingredients *in) {
  return dnnl_reduction_primitive_desc_create(primitive, in->engine, kind_of(in->problem),
                                              in->md[X], in->md[Y], 0, 0, in->attributes);
}

#define X_AND_Y [X] = {DNNL_ARG_SRC, "x", DATA}, [Y] = {DNNL_ARG_DST, "y", DATA}

static int64_t summed_terms(const om_problem *problem) {
  return takes_extreme(problem) ? 1 : greatest_reduction(problem);
}

const recipe act_fwd_recipe = {"act.fwd",
                               {X_AND_Y},
                               .most_axes = 5,
                               .habits = comparisons,
                               .formats = plain_formats,
                               .create = create_activation};

const recipe act_bwd_recipe = {
    "act.bwd",
    {X_AND_Y, [DY] = {DNNL_ARG_DIFF_DST, "dy", DATA}, [DX] = {DNNL_ARG_DIFF_SRC, "dx", DATA}},
    .most_axes = 5,
    .formats = plain_formats,
    .create = create_activation,
};

const recipe binary_recipe = {
    "binary",
    {{DNNL_ARG_SRC_0, "a", DATA}, {DNNL_ARG_SRC_1, "b", DATA}, {DNNL_ARG_DST, "y", DATA}},
    .most_axes = OM_MAX_RANK,
    .formats = plain_formats,
    .habits = comparisons,
    .swaps = swaps_operands,
    .reshape = match_rank,
    .create = create_binary,
};

const recipe reduce_recipe = {"reduce",
                              {X_AND_Y},
                              .most_axes = OM_MAX_RANK,
                              .habits = comparisons,
                              .longest_sum = summed_terms,
                              .refuse = refuse_identity,
                              .formats = plain_formats,
                              .create = create_reduction};
