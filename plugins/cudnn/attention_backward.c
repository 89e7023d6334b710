/* Attention's backward pass. It has two graphs: one adds up dq in f32 with atomics, and the one
 * with a tag asks for dq directly, which makes cuDNN add in a fixed order. */
#include <opmatch/elements.h>

#include "plugins/cudnn/attention.h"

static const char *const KEY_GRADIENTS[] = {"dk", "dv"};

static descriptor add_reshape(plan *p, descriptor x, const om_tensor *shape) {
  om_tensor q = view_of(p, "q");
  descriptor y = graph_intermediate(p, shape, cudnn_type(p, &q));
  ADD_OPERATION(p, RESHAPE, LINK(OPERATION_RESHAPE_XDESC, x), LINK(OPERATION_RESHAPE_YDESC, y));
  return y;
}

/* The transposed weights times the rows, summed over the heads that share a key head. */
static void add_key_gradient(const attention *a, descriptor weights, descriptor rows,
                             const char *name) {
  plan *p = a->plan;
  om_tensor transposed = shape_by_heads(a, a->queries, a->keys), view = view_of(p, name),
            of_each_head = shape_by_heads(a, a->keys, view.dims[ELEMENTS]);
  move_axis(&transposed, ELEMENTS, ROWS);
  descriptor gradient = key_tensor(a, name, false);
  bool shares = a->heads != a->key_heads;
  descriptor product = add_product_within(
      p, add_reshape(p, weights, &transposed), rows,
      shares ? graph_intermediate(p, &of_each_head, cudnn_type(p, &view)) : gradient,
      (extents){.m = a->key_lengths, .k = a->query_lengths});
  if (shares)
    add_reduction(p, CUDNN_REDUCE_TENSOR_ADD, product, gradient);
}

static void add_query_gradient(const attention *a, descriptor slopes, descriptor transposed_k) {
  plan *p = a->plan;
  om_tensor k = view_of(p, "k"), shape = shape_by_heads(a, a->queries, a->depth);
  settle_strides(&k, OM_NCHW);
  descriptor dq = query_tensor(a, "dq");
  p->uses_atomics = !p->method->tag;
  descriptor sums = add_product_within(p, slopes, add_reshape(p, transposed_k, &k),
                                       p->uses_atomics ? graph_scratch(p, &shape) : dq,
                                       (extents){.m = a->query_lengths, .k = a->key_lengths});
  if (p->uses_atomics)
    add_pointwise(p, CUDNN_POINTWISE_IDENTITY, sums, NULL, dq);
}

/* Each row's sum of dy * y. The pattern multiplies it by the share that dropout keeps. */
static descriptor add_deltas(const attention *a, descriptor dy) {
  plan *p = a->plan;
  om_tensor shape = shape_by_heads(a, a->queries, 1);
  descriptor terms =
      add_pointwise(p, CUDNN_POINTWISE_MUL, dy, query_tensor(a, "y"), for_each_query(a, a->width));
  descriptor sums = add_reduction(p, CUDNN_REDUCE_TENSOR_ADD, terms, for_each_query(a, 1));
  return add_pointwise(p, CUDNN_POINTWISE_MUL, sums, graph_number(p, 1, 4),
                       graph_scratch(p, &shape));
}

static descriptor add_cap_gradient(const attention *a, descriptor slopes) {
  plan *p = a->plan;
  slopes = add_pointwise(p, CUDNN_POINTWISE_MUL, slopes, a->cap, for_each_query(a, a->keys));
  descriptor how =
      MAKE(p, POINTWISE,
           VALUE(POINTWISE_MODE, POINTWISE_MODE, cudnnPointwiseMode_t, CUDNN_POINTWISE_TANH_BWD),
           VALUE(POINTWISE_MATH_PREC, DATA_TYPE, cudnnDataType_t, CUDNN_DATA_FLOAT));
  descriptor inside = for_each_query(a, a->keys);
  ADD_OPERATION(p, POINTWISE, LINK(OPERATION_POINTWISE_PW_DESCRIPTOR, how),
                LINK(OPERATION_POINTWISE_XDESC, a->before_tanh),
                LINK(OPERATION_POINTWISE_DYDESC, slopes), LINK(OPERATION_POINTWISE_DXDESC, inside));
  return add_pointwise(p, CUDNN_POINTWISE_DIV, inside, a->cap, for_each_query(a, a->keys));
}

static void refuse_sizes(const attention *a) {
  int major = a->plan->backend->cuda.properties.major;
  bool is_short = a->depth <= 128 && a->width <= 128,
       is_special = major == 10 && a->depth == 192 && a->width == 128;
  require(a->plan, major == 9 || is_short || is_special,
          "on this GPU, cuDNN's attention.bwd needs head sizes of k and v of at most 128");
  require(a->plan, a->queries > 1 || a->keys > 1,
          "cuDNN's attention.bwd needs more than one row in q or in k");
}

/* The axis whose neighbours follow each other with no gap, which one call can then fill. */
static int inner_axis(const om_tensor *gradient) {
  return gradient->strides[ROWS] == gradient->dims[ELEMENTS] ? ROWS : HEADS;
}

static void plan_zeroing(const attention *a) {
  plan *p = a->plan;
  bool zeroes = false;
  for (int64_t item = 0; item < a->items; item++)
    zeroes |= a->key_counts[item] < a->keys;
  for (int i = 0; i < 2 && zeroes; i++) {
    om_tensor gradient = view_of(p, KEY_GRADIENTS[i]);
    require(p,
            a->key_heads == 1 || gradient.strides[inner_axis(&gradient)] == gradient.dims[ELEMENTS],
            "with key_lengths, this plugin needs no gaps between the rows or the heads of %s",
            gradient.name);
  }
  enum { ROOM = 32 };
  char *suffix = plan_memory(p, ROOM);
  snprintf(suffix, ROOM, "%s%s", p->method->tag ? p->method->tag : "", zeroes ? "+zero" : "");
  p->suffix = suffix;
}

/* The sinks take no part: the lse already holds them. */
void build_attention_backward(plan *p) {
  attention a = read_attention(p);
  refuse_sizes(&a);
  plan_zeroing(&a);
  if (!going(p))
    return;
#define OF_SCORES(mode, x, b)                                                                      \
  add_pointwise(p, CUDNN_POINTWISE_##mode, x, b, for_each_query(&a, a.keys))
  descriptor q = query_tensor(&a, "q"), k = key_tensor(&a, "k", true), dy = query_tensor(&a, "dy");
  descriptor deltas = add_deltas(&a, dy), scores = add_scores(&a, q, k);
  descriptor weights =
      OF_SCORES(EXP, add_band(&a, OF_SCORES(SUB, scores, query_tensor(&a, "lse"))), NULL);
  add_key_gradient(&a, weights, dy, "dv");

  descriptor slopes =
      add_product_within(p, dy, key_tensor(&a, "v", true), for_each_query(&a, a.keys),
                         (extents){.m = a.query_lengths, .n = a.key_lengths});
  slopes = OF_SCORES(MUL, OF_SCORES(SUB, slopes, deltas), weights);
  slopes = OF_SCORES(MUL, a.softcap != 0 ? add_cap_gradient(&a, slopes) : slopes, a.scale);
  add_key_gradient(&a, slopes, q, "dk");
  add_query_gradient(&a, slopes, k);
  finish_graph(p);
}

/* cuDNN promises nothing about dk and dv past a length. */
void zero_unused_gradients(plan *p, const om_call *call) {
  const int64_t *lengths = om_integers(p->problem, "key_lengths");
  for (int i = 0; i < 2; i++) {
    om_tensor unused = view_of(p, KEY_GRADIENTS[i]);
    int64_t size = om_format_of(unused.dtype)->size, keys = unused.dims[ROWS];
    int inner = inner_axis(&unused), outer = ROWS + HEADS - inner;
    for (int64_t item = 0; item < unused.dims[ITEMS] && going(p); item++) {
      unused.dims[ROWS] = keys - lengths[item];
      int64_t start = item * unused.strides[ITEMS] + lengths[item] * unused.strides[ROWS],
              run = unused.dims[inner] * unused.dims[ELEMENTS],
              pitch = unused.dims[outer] > 1 ? unused.strides[outer] : run;
      if (unused.dims[ROWS])
        check_cuda(p, "zeroing past a length",
                   cudaMemset2DAsync((char *)om_data(call, unused.name) + start * size,
                                     pitch * size, 0, run * size, unused.dims[outer],
                                     call->stream));
    }
  }
}
