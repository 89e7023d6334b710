/* Max and average pooling. oneDNN keeps its maxima's places in a form of its own, so max pooling's
 * backward pass runs the forward one first, as `NAME+forward`. */
#include "plugins/onednn/recipe.h"

enum { X, Y, DX };

typedef struct {
  dnnl_alg_kind_t kind;
  dnnl_dims_t stride, kernel, gaps, pad, pad_end;
  bool padded, overhangs;
} window;

static window window_of(const om_problem *problem) {
  const om_tensor *x = om_tensor_named(problem, "x"), *y = om_tensor_named(problem, "y");
  x = x ? x : om_tensor_named(problem, "dx");
  y = y ? y : om_tensor_named(problem, "dy");
  const int64_t *dilation = om_integers(problem, "dilation");
  window w = {dnnl_pooling_max};
  for (int axis = 0; axis < x->rank - 2; axis++) {
    w.stride[axis] = om_integers(problem, "stride")[axis];
    w.kernel[axis] = om_integers(problem, "kernel")[axis];
    w.gaps[axis] = dilation ? dilation[axis] - 1 : 0;
    w.pad[axis] = om_integers(problem, "pad")[axis];
    int64_t reach = (y->dims[2 + axis] - 1) * w.stride[axis] +
                    (w.kernel[axis] - 1) * (w.gaps[axis] + 1) + 1 - w.pad[axis] - x->dims[2 + axis];
    w.pad_end[axis] = reach > w.pad[axis] ? reach : w.pad[axis];
    w.padded |= w.pad[axis] > 0;
    w.overhangs |= reach > w.pad[axis];
  }
  if (!dilation)
    w.kind = w.padded && om_integer(problem, "count_pad") ? dnnl_pooling_avg_include_padding
                                                          : dnnl_pooling_avg_exclude_padding;
  return w;
}

static om_status refuse(const om_problem *problem, om_message *why) {
  window w = window_of(problem);
  if (om_integer(problem, "indices"))
    return om_say(why, OM_UNSUPPORTED, "oneDNN's pooling needs indices=0: it does not give them");
  if (w.overhangs && w.kind == dnnl_pooling_avg_include_padding)
    return om_say(why, OM_UNSUPPORTED,
                  "oneDNN needs ceil=0 or count_pad=0: it would count the overhang as padding");
  return OM_OK;
}

static dnnl_status_t create_forward(dnnl_primitive_desc_t *primitive, const ingredients *in) {
  window w = window_of(in->problem);
  return dnnl_pooling_forward_primitive_desc_create(
      primitive, in->engine, in->md[DX] ? dnnl_forward_training : dnnl_forward_inference, w.kind,
      in->md[in->md[X] ? X : DX], in->md[Y], w.stride, w.kernel, w.gaps, w.pad, w.pad_end,
      in->attributes);
}

static dnnl_status_t create_backward(dnnl_primitive_desc_t *primitive, const ingredients *in) {
  window w = window_of(in->problem);
  return dnnl_pooling_backward_primitive_desc_create(primitive, in->engine, w.kind, in->md[DX],
                                                     in->md[Y], w.stride, w.kernel, w.gaps, w.pad,
                                                     w.pad_end, in->forward, in->attributes);
}

static const char *comparisons(const om_problem *problem) {
  (void)problem;
  return "drops_nan";
}

/* Its manual says that each window's share is added to dx in the half type. */
static const char *overlapping_sums(const om_problem *problem) {
  static _Thread_local char words[48];
  int64_t windows = 1;
  for (int axis = 0; axis < om_tensor_at(problem, 0)->rank - 2; axis++)
    windows *=
        (om_integers(problem, "kernel")[axis] - 1) / om_integers(problem, "stride")[axis] + 1;
  snprintf(words, sizeof words, "half_partials=%lld", (long long)windows);
  return windows > 1 && (problem->dtype == OM_BF16 || problem->dtype == OM_F16) ? words : NULL;
}

#define POOLING .most_axes = 5, .refuse = refuse, .formats = blocked_formats

#define FORWARD                                                                                    \
  {[X] = {DNNL_ARG_SRC, "x", DATA}, [Y] = {DNNL_ARG_DST, "y", DATA}}, POOLING,                     \
      .create = create_forward

#define BACKWARD                                                                                   \
  {[X] = {DNNL_ARG_SRC, "x", DATA},                                                                \
   [Y] = {DNNL_ARG_DIFF_DST, "dy", DATA},                                                          \
   [DX] = {DNNL_ARG_DIFF_SRC, "dx", DATA}},                                                        \
      POOLING, .create = create_backward, .create_forward = create_forward

const recipe maxpool_fwd_recipe = {"maxpool.fwd", FORWARD, .habits = comparisons};
const recipe maxpool_bwd_recipe = {"maxpool.bwd", BACKWARD};
const recipe avgpool_fwd_recipe = {"avgpool.fwd", FORWARD};
const recipe avgpool_bwd_recipe = {"avgpool.bwd", BACKWARD, .habits = overlapping_sums};
