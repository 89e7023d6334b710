/* Attention's forward pass, on a batch or on ragged items. */
#include "plugins/cudnn/attention.h"

enum { FIRST_WITH_SDPA = 91301 };

static descriptor sinks_of(const attention *a) {
  if (!om_tensor_named(a->plan->problem, "sinks"))
    return NULL;
  om_tensor sinks = view_of(a->plan, "sinks");
  require(a->plan, a->queries > 1, "cuDNN's attention takes sinks only with more than one query");
  require(a->plan, sinks.dtype == OM_F32, "cuDNN's attention needs sinks in f32");
  return graph_tensor(a->plan, as_channels(a->plan, sinks, &(om_tensor){.rank = 4}, OM_NCHW));
}

/* Gives the weights in q's type. `lse` may be NULL. */
static descriptor add_softmax(const attention *a, descriptor scores, descriptor lse) {
  plan *p = a->plan;
#define OF_ROWS(mode, x, b) add_pointwise(p, CUDNN_POINTWISE_##mode, x, b, for_each_query(a, 1))
  descriptor sinks = sinks_of(a);
  descriptor peak = add_reduction(p, CUDNN_REDUCE_TENSOR_MAX, scores, for_each_query(a, 1));
  peak = sinks ? OF_ROWS(MAX, peak, sinks) : peak;
  descriptor s = add_pointwise(p, CUDNN_POINTWISE_SUB, scores, peak, for_each_query(a, a->keys));
  s = add_pointwise(p, CUDNN_POINTWISE_EXP, s, NULL, for_each_query(a, a->keys));
  descriptor of_sinks = sinks ? OF_ROWS(EXP, OF_ROWS(SUB, sinks, peak), NULL) : NULL;
  descriptor sum = add_reduction(p, CUDNN_REDUCE_TENSOR_ADD, s, for_each_query(a, 1));
  sum = sinks ? OF_ROWS(ADD, sum, of_sinks) : sum;
  /* The pattern includes each row's log-sum-exp, even where nothing stores it. */
  add_pointwise(p, CUDNN_POINTWISE_ADD, peak, OF_ROWS(LOG, sum, NULL),
                lse ? lse : for_each_query(a, 1));
  om_tensor shape = shape_by_heads(a, a->queries, a->keys), q = view_of(p, "q");
  return add_pointwise(p, CUDNN_POINTWISE_DIV, s, sum,
                       graph_intermediate(p, &shape, cudnn_type(p, &q)));
}

static bool is_plain(const attention *a) {
  const om_problem *problem = a->plan->problem;
  return !a->causal && !a->padded && a->softcap == 0 && !om_tensor_named(problem, "mask") &&
         !om_tensor_named(problem, "sinks");
}

static void build_forward(plan *p) {
  attention a = read_attention(p);
  if (!going(p))
    return;
  bool as_one_operation = is_plain(&a) && lib.cudnnGetVersion() >= FIRST_WITH_SDPA;
  descriptor q = query_tensor(&a, "q"), k = key_tensor(&a, "k", !as_one_operation),
             v = key_tensor(&a, "v", false), y = query_tensor(&a, "y"),
             lse = om_tensor_named(p->problem, "lse") ? query_tensor(&a, "lse") : NULL;
  if (as_one_operation)
    ADD_OPERATION(p, SDPA_FWD, LINK(OPERATION_SDPA_FWD_QDESC, q), LINK(OPERATION_SDPA_FWD_KDESC, k),
                  LINK(OPERATION_SDPA_FWD_VDESC, v), LINK(OPERATION_SDPA_FWD_SCALEDESC, a.scale),
                  LINK(OPERATION_SDPA_FWD_ODESC, y), LINK(OPERATION_SDPA_FWD_STATSDESC, lse));
  else
    add_product_within(p, add_softmax(&a, add_band(&a, add_scores(&a, q, k)), lse), v, y,
                       (extents){.m = a.query_lengths, .k = a.key_lengths});
  finish_graph(p);
}

const method attention_methods[] = {
    {"attention.fwd", NULL, build_forward},
    {"attention.ragged", NULL, build_forward},
    {"attention.bwd", NULL, build_attention_backward, zero_unused_gradients},
    {"attention.bwd", NULL, build_attention_backward, zero_unused_gradients, .tag = ":ordered"},
    {NULL}};
