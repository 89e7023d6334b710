/* Attention, as cuDNN's SDPA operation. That has no causal mask, so causal attention is spelt out
 * step by step, in the pattern that cuDNN fuses into the same kind of kernel. */
#include <inttypes.h>
#include <math.h>

#include "plugins/cudnn/graph.h"

enum { QUERIES = 2, KEYS = 3, FIRST_WITH_SDPA = 91301 };

static om_tensor heads_of(plan *p, const char *name) {
  om_tensor tensor = view_of(p, name);
  settle_strides(&tensor, OM_NCHW);
  require_one_type(p, "cuDNN's attention", (om_tensor[]){view_of(p, "q"), tensor}, 2);
  require(p, tensor.strides[3] == 1, "cuDNN's attention needs the last axis of %s to be dense",
          name);
  /* The engines plan for any alignment, with the same code. */
  require_aligned(p, "cuDNN's attention", &tensor, 16);
  return tensor;
}

/* A step of the mask. `axis` is that of GEN_INDEX, or 0 for another mode. */
static descriptor add_step(plan *p, cudnnPointwiseMode_t mode, int64_t axis,
                           const descriptor inputs[3], const om_tensor *shape,
                           cudnnDataType_t type) {
  descriptor how = MAKE(p, POINTWISE, VALUES(POINTWISE_MODE, POINTWISE_MODE, 1, &mode),
                        VALUES(POINTWISE_MATH_PREC, DATA_TYPE, 1, &type),
                        VALUES(POINTWISE_AXIS, INT64, axis != 0, &axis));
  descriptor y = graph_intermediate(p, shape, type);
  ADD_OPERATION(p, POINTWISE, LINK(OPERATION_POINTWISE_PW_DESCRIPTOR, how),
                LINK(OPERATION_POINTWISE_XDESC, inputs[0]),
                LINK(OPERATION_POINTWISE_BDESC, inputs[1]),
                LINK(OPERATION_POINTWISE_TDESC, inputs[2]), LINK(OPERATION_POINTWISE_YDESC, y));
  return y;
}

static descriptor add_mask(plan *p, descriptor scores, const om_tensor *shape) {
  descriptor row = add_step(p, CUDNN_POINTWISE_GEN_INDEX, QUERIES, (descriptor[3]){scores}, shape,
                            CUDNN_DATA_INT32);
  descriptor column = add_step(p, CUDNN_POINTWISE_GEN_INDEX, KEYS, (descriptor[3]){scores}, shape,
                               CUDNN_DATA_INT32);
  descriptor seen = add_step(p, CUDNN_POINTWISE_CMP_GE, 0, (descriptor[3]){row, column}, shape,
                             CUDNN_DATA_BOOLEAN);
  return add_step(p, CUDNN_POINTWISE_BINARY_SELECT, 0,
                  (descriptor[3]){scores, graph_number(p, -INFINITY, 4), seen}, shape,
                  CUDNN_DATA_FLOAT);
}

static om_tensor scores_shape(const om_tensor *q, int64_t keys) {
  const int64_t *n = q->dims;
  return (om_tensor){.rank = 4,
                     .dims = {n[0], n[1], n[2], keys},
                     .strides = {n[1] * n[2] * keys, n[2] * keys, keys, 1}};
}

static void spell_out(plan *p, om_tensor q, om_tensor k, descriptor v, descriptor scale,
                      descriptor y) {
  om_tensor all = scores_shape(&q, k.dims[2]), rows = scores_shape(&q, 1);
#define FLOATS(shape) graph_intermediate(p, &(shape), CUDNN_DATA_FLOAT)
  move_axis(&k, 3, 2);
  descriptor s = add_product(p, graph_tensor(p, q), graph_tensor(p, k), FLOATS(all));
  s = add_pointwise(p, CUDNN_POINTWISE_MUL, s, scale, FLOATS(all));
  if (om_integer(p->problem, "causal"))
    s = add_mask(p, s, &all);
  descriptor largest = add_reduction(p, CUDNN_REDUCE_TENSOR_MAX, s, FLOATS(rows));
  s = add_pointwise(p, CUDNN_POINTWISE_SUB, s, largest, FLOATS(all));
  s = add_pointwise(p, CUDNN_POINTWISE_EXP, s, NULL, FLOATS(all));
  descriptor sum = add_reduction(p, CUDNN_REDUCE_TENSOR_ADD, s, FLOATS(rows));
  /* The pattern includes each row's log-sum-exp, even where nothing stores it. */
  add_pointwise(p, CUDNN_POINTWISE_ADD, largest,
                add_pointwise(p, CUDNN_POINTWISE_LOG, sum, NULL, FLOATS(rows)), FLOATS(rows));
  s = add_pointwise(p, CUDNN_POINTWISE_DIV, s, sum, graph_intermediate(p, &all, cudnn_type(p, &q)));
  add_product(p, s, v, y);
}

static void build(plan *p) {
  om_tensor q = view_of(p, "q");
  require(p, is_half(q.dtype), "cuDNN's attention needs dtype=f16 or bf16");
  require(p, q.dims[3] % 8 == 0,
          "cuDNN's attention needs a head size that is a multiple of 8, not %" PRId64, q.dims[3]);
  q = heads_of(p, "q");
  om_tensor k = heads_of(p, "k");

  descriptor v = graph_tensor(p, heads_of(p, "v")), y = graph_tensor(p, heads_of(p, "y"));
  p->terms = k.dims[2];
  descriptor scale = graph_number(p, om_real(p->problem, "scale"), 4);
  if (om_integer(p->problem, "causal") || lib.cudnnGetVersion() < FIRST_WITH_SDPA)
    spell_out(p, q, k, v, scale, y);
  else
    ADD_OPERATION(p, SDPA_FWD, LINK(OPERATION_SDPA_FWD_QDESC, graph_tensor(p, q)),
                  LINK(OPERATION_SDPA_FWD_KDESC, graph_tensor(p, k)),
                  LINK(OPERATION_SDPA_FWD_VDESC, v), LINK(OPERATION_SDPA_FWD_SCALEDESC, scale),
                  LINK(OPERATION_SDPA_FWD_ODESC, y));
  finish_graph(p);
}

const method attention_methods[] = {{"attention.fwd", NULL, build}, {NULL}};
