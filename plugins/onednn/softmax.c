/* Softmax and log-softmax. */
#include "plugins/onednn/recipe.h"

enum { Y, X, DY };

static dnnl_status_t create(dnnl_primitive_desc_t *primitive, const ingredients *in) {
  dnnl_alg_kind_t kind = om_integer(in->problem, "log") ? dnnl_softmax_log : dnnl_softmax_accurate;
  int axis = (int)om_integer(in->problem, "axis");
  if (in->md[DY])
    return dnnl_softmax_backward_primitive_desc_create(
        primitive, in->engine, kind, in->md[X], in->md[DY], in->md[Y], axis, NULL, in->attributes);
  return dnnl_softmax_forward_primitive_desc_create(primitive, in->engine, dnnl_forward_training,
                                                    kind, in->md[X], in->md[Y], axis,
                                                    in->attributes);
}

static int64_t line_length(const om_problem *problem) {
  return om_tensor_at(problem, 0)->dims[om_integer(problem, "axis")];
}

static const char *forward_habits(const om_problem *problem) {
  return om_integer(problem, "log") ? "approximate=5e-6,drops_nan" : "drops_nan";
}

/* With AVX-512, its exp makes an infinity of NaN. */
static const char *backward_habits(const om_problem *problem) {
  return om_integer(problem, "log") ? "drops_nan" : NULL;
}

const recipe softmax_fwd_recipe = {
    "softmax.fwd",
    {[Y] = {DNNL_ARG_DST, "y", DATA}, [X] = {DNNL_ARG_SRC, "x", DATA}},
    .most_axes = OM_MAX_RANK,
    .habits = forward_habits,
    .longest_sum = line_length,
    .formats = plain_formats,
    .create = create,
};

const recipe softmax_bwd_recipe = {
    "softmax.bwd",
    {[Y] = {DNNL_ARG_DST, "y", DATA},
     [X] = {DNNL_ARG_DIFF_SRC, "dx", DATA},
     [DY] = {DNNL_ARG_DIFF_DST, "dy", DATA}},
    .most_axes = OM_MAX_RANK,
    .habits = backward_habits,
    .longest_sum = line_length,
    .formats = plain_formats,
    .create = create,
};
