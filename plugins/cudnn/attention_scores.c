/* The steps from q and k to the scores that attention's softmax takes. */
#include <math.h>

#include "plugins/cudnn/attention.h"

/* A step that computes in the type of its result. `axis` is that of GEN_INDEX, or else 0. */
static descriptor add_step(const attention *a, cudnnPointwiseMode_t mode, int64_t axis,
                           const descriptor inputs[3], cudnnDataType_t type) {
  plan *p = a->plan;
  descriptor how = MAKE(p, POINTWISE, VALUES(POINTWISE_MODE, POINTWISE_MODE, 1, &mode),
                        VALUES(POINTWISE_MATH_PREC, DATA_TYPE, 1, &type),
                        VALUES(POINTWISE_AXIS, INT64, axis != 0, &axis));
  om_tensor shape = shape_by_heads(a, a->queries, a->keys);
  descriptor y = graph_intermediate(p, &shape, type);
  ADD_OPERATION(p, POINTWISE, LINK(OPERATION_POINTWISE_PW_DESCRIPTOR, how),
                LINK(OPERATION_POINTWISE_XDESC, inputs[0]),
                LINK(OPERATION_POINTWISE_BDESC, inputs[1]),
                LINK(OPERATION_POINTWISE_TDESC, inputs[2]), LINK(OPERATION_POINTWISE_YDESC, y));
  return y;
}

#define STEP(a, mode, type, ...)                                                                   \
  add_step(a, CUDNN_POINTWISE_##mode, 0, (descriptor[3]){__VA_ARGS__}, CUDNN_DATA_##type)

typedef struct {
  descriptor query, key;
} places;

static places add_places(const attention *a, descriptor scores) {
  descriptor inputs[3] = {scores};
  descriptor query = add_step(a, CUDNN_POINTWISE_GEN_INDEX, ROWS, inputs, CUDNN_DATA_INT32);
  return (places){query,
                  add_step(a, CUDNN_POINTWISE_GEN_INDEX, ELEMENTS, inputs, CUDNN_DATA_INT32)};
}

static descriptor keep_where(const attention *a, descriptor scores, descriptor seen) {
  return STEP(a, BINARY_SELECT, FLOAT, scores, graph_number(a->plan, -INFINITY, 4), seen);
}

static descriptor add_padding(const attention *a, descriptor scores) {
  places at = add_places(a, scores);
  descriptor is_query = STEP(a, CMP_LT, BOOLEAN, at.query, a->query_lengths);
  descriptor is_key = STEP(a, CMP_LT, BOOLEAN, at.key, a->key_lengths);
  return keep_where(a, scores, STEP(a, LOGICAL_AND, BOOLEAN, is_query, is_key));
}

static descriptor mask_of(const attention *a) {
  om_tensor mask = view_of(a->plan, "mask");
  settle_strides(&mask, OM_NCHW);
  require(a->plan, mask.strides[ELEMENTS] == 1,
          "cuDNN's attention needs the last axis of mask to be dense");
  return graph_tensor(a->plan, mask);
}

descriptor add_scores(attention *a, descriptor q, descriptor k) {
  descriptor s = add_product_within(a->plan, q, k, for_each_query(a, a->keys),
                                    (extents){.m = a->query_lengths, .n = a->key_lengths});
  s = STEP(a, MUL, FLOAT, s, a->scale);
  if (a->softcap != 0) {
    a->before_tanh = STEP(a, DIV, FLOAT, s, a->cap);
    s = STEP(a, MUL, FLOAT, STEP(a, TANH_FWD, FLOAT, a->before_tanh), a->cap);
  }
  if (om_tensor_named(a->plan->problem, "mask"))
    s = STEP(a, ADD, FLOAT, s, mask_of(a));
  return a->padded ? add_padding(a, s) : s;
}

static descriptor add_causal_mask(const attention *a, descriptor scores) {
  places at = add_places(a, scores);
  if (a->aligns_end)
    at.query = STEP(a, SUB, INT32, STEP(a, ADD, INT32, at.query, a->key_lengths), a->query_lengths);
  return keep_where(a, scores, STEP(a, CMP_GE, BOOLEAN, at.query, at.key));
}

static descriptor add_window(const attention *a, descriptor scores) {
  places at = add_places(a, scores);
  descriptor reach;
  if (a->aligns_end) {
    reach = STEP(a, ADD, INT32, at.key, graph_integer(a->plan, (int32_t)a->window, 4));
    reach = STEP(a, ADD, INT32, STEP(a, SUB, INT32, reach, a->key_lengths), a->query_lengths);
  } else {
    reach = STEP(a, ADD, FLOAT, at.key, graph_number(a->plan, (double)a->window, 4));
  }
  return keep_where(a, scores, STEP(a, CMP_GT, BOOLEAN, reach, at.query));
}

descriptor add_band(const attention *a, descriptor scores) {
  scores = a->causal ? add_causal_mask(a, scores) : scores;
  return a->window ? add_window(a, scores) : scores;
}
