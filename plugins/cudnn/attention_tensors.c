/* An attention problem's sizes and tensors, in the forms that cuDNN takes. */
#include <inttypes.h>

#include "plugins/cudnn/attention.h"

/* Before the first, cuDNN's frontend refuses many combinations for their known bugs. */
enum { FIRST_TRUSTED = 91002, FIRST_WITH_SINKS = 91300, LAST_THAT_NEEDS_WHOLE_TILES = 91500 };
enum { LONGEST_HEAD = 256, KEYS_TO_A_TILE = 128 };

static int64_t largest(const int64_t *values, int64_t count) {
  int64_t most = 0;
  for (int64_t i = 0; i < count; i++)
    most = values[i] > most ? values[i] : most;
  return most;
}

static bool all_equal(const int64_t *values, int64_t count, int64_t wanted) {
  for (int64_t i = 0; i < count; i++)
    if (values[i] != wanted)
      return false;
  return true;
}

static void read_sizes(attention *a) {
  const om_problem *problem = a->plan->problem;
  om_tensor q = view_of(a->plan, "q"), k = view_of(a->plan, "k"), v = view_of(a->plan, "v");
  a->ragged = om_is_op(problem, "attention.ragged");
  a->paged = om_tensor_named(problem, "pages");
  a->items = a->ragged ? om_integer(problem, "batch") : q.dims[ITEMS];
  a->heads = q.dims[HEADS];
  a->key_heads = k.dims[a->paged ? 2 : HEADS];
  a->depth = k.dims[k.rank - 1];
  a->width = v.dims[v.rank - 1];
  int64_t *queries = plan_memory(a->plan, (a->items + 1) * sizeof *queries);
  for (int64_t item = 0; item < a->items; item++)
    queries[item] = a->ragged ? om_integers(problem, "query_lengths")[item] : q.dims[ROWS];
  a->query_counts = queries;
  a->key_counts = om_integers(problem, "key_lengths");
  a->queries = largest(queries, a->items);
  a->keys = a->ragged ? largest(a->key_counts, a->items) : k.dims[ROWS];
  if (a->paged)
    a->keys = (a->keys + k.dims[1] - 1) / k.dims[1] * k.dims[1];
}

/* Keys that change nothing in this case are dropped, since cuDNN refuses some combinations. */
static void read_band(attention *a) {
  const om_problem *problem = a->plan->problem;
  bool aligns_end = strcmp(om_word(problem, "align"), "end") == 0;
  int64_t window = om_integer(problem, "window");
  a->window = window < (aligns_end ? a->keys : a->queries) ? window : 0;
  a->causal =
      a->window || ((om_integer(problem, "causal") || window) && !(aligns_end && a->queries == 1));
  a->aligns_end = a->causal && aligns_end &&
                  memcmp(a->query_counts, a->key_counts, a->items * sizeof(int64_t)) != 0;
}

static void refuse_by_version(const attention *a) {
  const om_problem *problem = a->plan->problem;
  const struct {
    bool is_used;
    const char *name;
    size_t first;
  } features[] = {
      {!om_is_op(problem, "attention.fwd"), problem->op, FIRST_TRUSTED},
      {a->aligns_end, "align=end", FIRST_TRUSTED},
      {a->window, "a window", FIRST_TRUSTED},
      {a->padded, "key_lengths", FIRST_TRUSTED},
      {a->softcap != 0, "a softcap", FIRST_TRUSTED},
      {om_tensor_named(problem, "mask"), "a mask", FIRST_TRUSTED},
      {om_tensor_named(problem, "sinks"), "sinks", FIRST_WITH_SINKS},
  };
  for (size_t i = 0; i < sizeof features / sizeof *features; i++) {
    size_t first = features[i].first;
    require(a->plan, !features[i].is_used || lib.cudnnGetVersion() >= first,
            "for %s, this plugin needs cuDNN 9.%zu.%zu or later", features[i].name,
            first / 100 % 100, first % 100);
  }
}

static void refuse_sizes(const attention *a) {
  plan *p = a->plan;
  require(p, is_half(p->input_type), "cuDNN's attention needs dtype=f16 or bf16");
  for (const char *name = "kv"; *name; name++) {
    int64_t size = *name == 'k' ? a->depth : a->width;
    require(p, size % 8 == 0,
            "cuDNN's attention needs a head size of %c that is a multiple of 8, not %" PRId64,
            *name, size);
    require(p, size <= LONGEST_HEAD,
            "cuDNN's attention needs a head size of %c of at most %d, not %" PRId64, *name,
            LONGEST_HEAD, size);
  }
  require(p, a->queries > 0 && a->keys > 0,
          "cuDNN's attention needs query_lengths and key_lengths that are not all 0");
  require(p, a->queries <= INT32_MAX && a->keys <= INT32_MAX,
          "cuDNN's attention counts the rows of q and k in 32 bits");
}

attention read_attention(plan *p) {
  attention a = {p, .softcap = om_real(p->problem, "softcap")};
  read_sizes(&a);
  read_band(&a);
  bool ragged_tile = om_is_op(p->problem, "attention.bwd") && a.keys % KEYS_TO_A_TILE &&
                     lib.cudnnGetVersion() <= LAST_THAT_NEEDS_WHOLE_TILES;
  a.padded = a.ragged || !all_equal(a.key_counts, a.items, a.keys) || a.aligns_end ||
             (a.window && a.queries > a.keys) || ragged_tile;
  refuse_sizes(&a);
  refuse_by_version(&a);
  require(p, !a.aligns_end || !om_tensor_named(p->problem, "mask"),
          "cuDNN's attention takes a mask only with align=start");

  p->terms = a.keys;
  a.scale = graph_number(p, om_real(p->problem, "scale"), 4);
  if (a.softcap != 0) {
    a.cap = graph_number(p, a.softcap, 4);
    p->declares = "approximate=5e-4"; /* the GPU's tanh is sure of 11 bits */
  }
  if (a.padded) {
    a.query_lengths = graph_table(p, a.query_counts, a.items, OM_I32);
    a.key_lengths = graph_table(p, a.key_counts, a.items, OM_I32);
  }
  return a;
}

static om_tensor checked_view(plan *p, const char *name) {
  om_tensor tensor = view_of(p, name);
  if (strcmp(name, "lse") == 0) {
    require(p, tensor.dtype == OM_F32 && om_is_dense(&tensor, OM_NCHW),
            "cuDNN's attention needs lse to be dense, and in f32");
    insert_axis(&tensor, tensor.rank, 1, 1);
    return tensor;
  }
  require_one_type(p, "cuDNN's attention", (om_tensor[]){view_of(p, "q"), tensor}, 2);
  require(p, tensor.strides[tensor.rank - 1] == 1,
          "cuDNN's attention needs the last axis of %s to be dense", name);
  /* The engines plan for any alignment, with the same code. */
  require_aligned(p, "cuDNN's attention", &tensor, 16);
  return tensor;
}

/* Where each item starts and the last one ends, if each takes `size` for every `unit` of its count.
 */
static descriptor starts_of(const attention *a, const int64_t *counts, int64_t unit, int64_t size,
                            om_dtype type) {
  int64_t *starts = plan_memory(a->plan, (a->items + 1) * sizeof *starts);
  for (int64_t item = 0; item < a->items; item++)
    starts[item + 1] = starts[item] + (counts[item] + unit - 1) / unit * size;
  return graph_table(a->plan, starts, a->items + 1, type);
}

static descriptor unpaged_tensor(const attention *a, const char *name, const int64_t *counts,
                                 int64_t rows, bool transposed) {
  om_tensor view = checked_view(a->plan, name);
  descriptor starts = NULL;
  if (a->ragged) {
    int64_t stride = view.strides[0];
    view.dims[0] = rows;
    move_axis(&view, 0, 1);
    insert_axis(&view, ITEMS, a->items, rows * stride);
    /* Beside packed keys, cuDNN wants the starts of even the most regular queries. */
    if (!a->paged || !all_equal(counts, a->items, rows))
      starts = starts_of(a, counts, 1, stride, OM_I64);
  }
  if (!starts)
    settle_strides(&view, OM_NCHW);
  if (transposed)
    move_axis(&view, ELEMENTS, ROWS);
  return graph_ragged_tensor(a->plan, view, starts);
}

descriptor query_tensor(const attention *a, const char *name) {
  return unpaged_tensor(a, name, a->query_counts, a->queries, false);
}

/* The list of pages is what cuDNN calls a packed page table. */
static descriptor paged_tensor(const attention *a, const char *name, bool transposed) {
  plan *p = a->plan;
  om_tensor cache = checked_view(p, name), pages = view_of(p, "pages");
  int64_t slots = cache.dims[1], longest = a->keys / slots;
  require(p, (slots & (slots - 1)) == 0,
          "cuDNN's attention needs pages of k whose size is a power of two, not %" PRId64, slots);
  require(p, om_is_dense(&pages, OM_NCHW), "cuDNN's attention needs pages to be dense");
  move_axis(&cache, 1, ROWS);
  settle_strides(&cache, OM_NCHW);
  pages.dims[0] = longest;
  pages.strides[0] = 1;
  insert_axis(&pages, ITEMS, a->items, longest);
  insert_axis(&pages, HEADS, 1, 1);
  insert_axis(&pages, ELEMENTS, 1, 1);
  descriptor table = graph_ragged_tensor(p, pages, starts_of(a, a->key_counts, slots, 1, OM_I32));

  attention of_keys = *a;
  of_keys.heads = a->key_heads;
  om_tensor shape = shape_by_heads(&of_keys, a->keys, cache.dims[ELEMENTS]);
  if (transposed)
    move_axis(&shape, ELEMENTS, ROWS);
  descriptor loaded = graph_intermediate(p, &shape, cudnn_type(p, &cache));
  ADD_OPERATION(p, PAGED_CACHE_LOAD,
                LINK(OPERATION_PAGED_CACHE_LOAD_CONTAINER_DESC, graph_tensor(p, cache)),
                LINK(OPERATION_PAGED_CACHE_LOAD_PAGE_TABLE_DESC, table),
                LINK(OPERATION_PAGED_CACHE_LOAD_SEQUENCE_DESC, a->key_lengths),
                LINK(OPERATION_PAGED_CACHE_LOAD_YDESC, loaded));
  return loaded;
}

descriptor key_tensor(const attention *a, const char *name, bool transposed) {
  return a->paged ? paged_tensor(a, name, transposed)
                  : unpaged_tensor(a, name, a->key_counts, a->keys, transposed);
}

om_tensor shape_by_heads(const attention *a, int64_t rows, int64_t columns) {
  return (om_tensor){.rank = 4,
                     .dims = {a->items, a->heads, rows, columns},
                     .strides = {a->heads * rows * columns, rows * columns, columns, 1}};
}

descriptor for_each_query(const attention *a, int64_t columns) {
  om_tensor shape = shape_by_heads(a, a->queries, columns);
  return graph_intermediate(a->plan, &shape, CUDNN_DATA_FLOAT);
}
