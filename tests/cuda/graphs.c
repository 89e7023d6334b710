/* A stand-in for cuDNN's graph API, with one engine that runs attention's graphs an operation at a
 * time, in doubles. So the plugin's steps, strides, tables and workspace all go through `check`.
 * What cuDNN leaves undefined is NaN here. */
#include <math.h>
#include <opmatch/elements.h>
#include <stdlib.h>

#include "plugins/common/axes.h"
#include "plugins/cudnn/libraries.h"

enum { MOST_ATTRIBUTES = 12, RANK = 4, WORKSPACE = 1000 };

typedef struct node {
  cudnnBackendDescriptorType_t type;
  int count;
  struct attribute {
    cudnnBackendAttributeName_t name;
    int64_t count;
    void *values;
  } attributes[MOST_ATTRIBUTES];

  om_tensor shape; /* of a tensor, during a run */
  double *values;  /* laid out by its strides */
} node;

static const struct attribute *find(const node *n, cudnnBackendAttributeName_t name) {
  static void *nothing[RANK];
  static const struct attribute unset = {.values = (void *)nothing};
  for (int i = 0; i < n->count; i++)
    if (n->attributes[i].name == name)
      return &n->attributes[i];
  return &unset;
}

#define ALL(type, n, name) ((__typeof__(type) *)find(n, CUDNN_ATTR_##name)->values)
#define GET(type, n, name) (*ALL(type, n, name))
#define PART(n, name) GET(node *, n, name)
#define PORT(n, name) PART(n, OPERATION_##name)

typedef struct {
  int64_t at[RANK];
} place;

static void advance(place *p, const node *t) {
  for (int axis = RANK - 1; ++p->at[axis] == t->shape.dims[axis] && axis > 0; axis--)
    p->at[axis] = 0;
}

/* Takes `p` through a tensor's places. */
#define EACH(t) for (place p = {{0}}; p.at[0] < (t)->shape.dims[0]; advance(&p, t))

/* An axis of size 1 broadcasts. */
static double *at(const node *t, place p) {
  double *value = t->values;
  for (int axis = 0; axis < RANK; axis++)
    value += t->shape.dims[axis] > 1 ? p.at[axis] * t->shape.strides[axis] : 0;
  return value;
}

/* The place in a tensor of key heads that serves this place among the heads of `whole`. */
static place shared_by(const node *t, const node *whole, place p) {
  if (whole->shape.dims[1] > 1)
    p.at[1] = p.at[1] * t->shape.dims[1] / whole->shape.dims[1];
  return p;
}

static const node *pack; /* of the run */

static char *memory_of(const node *t) {
  for (int64_t i = 0; i < find(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS)->count; i++)
    if (ALL(int64_t, pack, VARIANT_PACK_UNIQUE_IDS)[i] == GET(int64_t, t, TENSOR_UNIQUE_ID))
      return ALL(char *, pack, VARIANT_PACK_DATA_POINTERS)[i];
  return NULL;
}

static node *blank(node *t) {
  static const int32_t types[] = {[CUDNN_DATA_FLOAT] = OM_F32,     [CUDNN_DATA_HALF] = OM_F16,
                                  [CUDNN_DATA_BFLOAT16] = OM_BF16, [CUDNN_DATA_INT32] = OM_I32,
                                  [CUDNN_DATA_INT64] = OM_I64,     [CUDNN_DATA_BOOLEAN] = OM_I32};
  t->shape = (om_tensor){.dtype = types[GET(cudnnDataType_t, t, TENSOR_DATA_TYPE)], .rank = RANK};
  for (int axis = 0; axis < RANK; axis++) {
    t->shape.dims[axis] = ALL(int64_t, t, TENSOR_DIMENSIONS)[axis];
    t->shape.strides[axis] = ALL(int64_t, t, TENSOR_STRIDES)[axis];
  }
  free(t->values);
  t->values = calloc(span_of(&t->shape), sizeof(double));
  return t;
}

/* Where an element lies in memory, or -1 if it is past the end of its ragged item. */
static int64_t offset_of(const node *t, place p) {
  node *starts = PART(t, TENSOR_RAGGED_OFFSET_DESC);
  int64_t item = p.at[0];
  p.at[0] = starts ? 0 : item;
  int64_t offset = at(t, p) - t->values;
  if (!starts)
    return offset;
  offset += (int64_t)om_load(blank(starts)->shape.dtype, memory_of(starts), item);
  return offset < (int64_t)om_load(starts->shape.dtype, memory_of(starts), item + 1) ? offset : -1;
}

/* A tensor that is not virtual is read from memory each time. */
static const node *input(node *t) {
  const char *memory = t ? memory_of(t) : NULL;
  if (memory) {
    blank(t);
    EACH (t)
      *at(t, p) = offset_of(t, p) < 0 ? NAN : om_load(t->shape.dtype, memory, offset_of(t, p));
  }
  return t;
}

static void store(const node *t) {
  char *memory = memory_of(t);
  EACH (t)
    if (memory && offset_of(t, p) >= 0)
      om_store(t->shape.dtype, memory, offset_of(t, p), *at(t, p));
}

/* Fused attention gives 0 for a row with no key, where the bare steps would give NaN. */
static double apply(cudnnPointwiseMode_t mode, double x, double b, double third) {
  const struct {
    cudnnPointwiseMode_t mode;
    double value;
  } results[] = {{CUDNN_POINTWISE_ADD, x + b},
                 {CUDNN_POINTWISE_SUB, x == -INFINITY ? x : x - b},
                 {CUDNN_POINTWISE_MUL, x * b},
                 {CUDNN_POINTWISE_DIV, x == 0 ? 0 : x / b},
                 {CUDNN_POINTWISE_MAX, fmax(x, b)},
                 {CUDNN_POINTWISE_EXP, exp(x)},
                 {CUDNN_POINTWISE_LOG, log(x)},
                 {CUDNN_POINTWISE_TANH_FWD, tanh(x)},
                 {CUDNN_POINTWISE_TANH_BWD, b * (1 - tanh(x) * tanh(x))},
                 {CUDNN_POINTWISE_IDENTITY, x},
                 {CUDNN_POINTWISE_CMP_LT, x < b},
                 {CUDNN_POINTWISE_CMP_GT, x > b},
                 {CUDNN_POINTWISE_CMP_GE, x >= b},
                 {CUDNN_POINTWISE_LOGICAL_AND, x != 0 && b != 0},
                 {CUDNN_POINTWISE_BINARY_SELECT, third != 0 ? x : b}};
  for (size_t i = 0; i < sizeof results / sizeof *results; i++)
    if (results[i].mode == mode)
      return results[i].value;
  return NAN;
}

static node *pointwise(const node *op) {
  const node *how = PORT(op, POINTWISE_PW_DESCRIPTOR);
  cudnnPointwiseMode_t mode = GET(cudnnPointwiseMode_t, how, POINTWISE_MODE);
  bool backward = mode == CUDNN_POINTWISE_TANH_BWD;
  const node *x = input(PORT(op, POINTWISE_XDESC)), *third = input(PORT(op, POINTWISE_TDESC)),
             *b = input(backward ? PORT(op, POINTWISE_DYDESC) : PORT(op, POINTWISE_BDESC));
  node *y = blank(backward ? PORT(op, POINTWISE_DXDESC) : PORT(op, POINTWISE_YDESC));
  EACH (y)
    *at(y, p) = mode == CUDNN_POINTWISE_GEN_INDEX
                    ? (double)p.at[GET(int64_t, how, POINTWISE_AXIS)]
                    : apply(mode, *at(x, p), b ? *at(b, p) : 0, third ? *at(third, p) : 0);
  return y;
}

static node *reduction(const node *op) {
  bool adds = GET(cudnnReduceTensorOp_t, PORT(op, REDUCTION_DESC), REDUCTION_OPERATOR) ==
              CUDNN_REDUCE_TENSOR_ADD;
  const node *x = input(PORT(op, REDUCTION_XDESC));
  node *y = blank(PORT(op, REDUCTION_YDESC));
  EACH (y)
    *at(y, p) = adds ? 0 : -INFINITY;
  EACH (x) {
    double *so_far = at(y, shared_by(y, x, p));
    *so_far = adds ? *so_far + *at(x, p) : fmax(*so_far, *at(x, p));
  }
  return y;
}

static int64_t extent(const node *table, place p, int64_t whole) {
  return table ? (int64_t)*at(table, p) : whole;
}

static node *product(const node *op) {
  const node *a = input(PORT(op, MATMUL_ADESC)), *b = input(PORT(op, MATMUL_BDESC)),
             *m = input(PORT(op, MATMUL_GEMM_M_OVERRIDE_DESC)),
             *n = input(PORT(op, MATMUL_GEMM_N_OVERRIDE_DESC)),
             *k = input(PORT(op, MATMUL_GEMM_K_OVERRIDE_DESC));
  node *c = blank(PORT(op, MATMUL_CDESC));
  EACH (c) {
    double sum = p.at[2] < extent(m, p, INT64_MAX) ? 0 : NAN;
    place in_a = p, in_b = shared_by(b, c, p);
    int64_t terms = p.at[3] < extent(n, p, INT64_MAX) ? extent(k, p, a->shape.dims[3]) : 0;
    for (in_a.at[3] = in_b.at[2] = 0; in_a.at[3] < terms; in_b.at[2] = ++in_a.at[3])
      sum += *at(a, in_a) * *at(b, in_b);
    *at(c, p) = sum;
  }
  return c;
}

static node *reshape(const node *op) {
  const node *x = input(PORT(op, RESHAPE_XDESC));
  node *y = blank(PORT(op, RESHAPE_YDESC));
  memcpy(y->values, x->values, span_of(&x->shape) * sizeof(double));
  return y;
}

static node *load_pages(const node *op) {
  const node *cache = input(PORT(op, PAGED_CACHE_LOAD_CONTAINER_DESC)),
             *table = input(PORT(op, PAGED_CACHE_LOAD_PAGE_TABLE_DESC)),
             *lengths = input(PORT(op, PAGED_CACHE_LOAD_SEQUENCE_DESC));
  node *y = blank(PORT(op, PAGED_CACHE_LOAD_YDESC));
  int along = y->shape.strides[2] == 1 ? 3 : 2;
  EACH (y) {
    int64_t key = p.at[along], slots = cache->shape.dims[2];
    double page = *at(table, (place){{p.at[0], 0, key / slots}});
    *at(y, p) = key < extent(lengths, p, 0)
                    ? *at(cache, (place){{(int64_t)page, p.at[1], key % slots, p.at[5 - along]}})
                    : NAN;
  }
  return y;
}

static cudnnStatus_t execute(cudnnHandle_t handle, void *plan, void *variants) {
  (void)handle;
  pack = variants;
  const node *graph = PART(PART(PART(plan, EXECUTION_PLAN_ENGINE_CONFIG), ENGINECFG_ENGINE),
                           ENGINE_OPERATION_GRAPH);
  static node *(*const operations[])(const node *op) = {
      [CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR] = pointwise,
      [CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR] = reduction,
      [CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR] = product,
      [CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR] = reshape,
      [CUDNN_BACKEND_OPERATION_PAGED_CACHE_LOAD_DESCRIPTOR] = load_pages};
  for (int64_t i = 0; i < find(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS)->count; i++) {
    const node *op = ALL(node *, graph, OPERATIONGRAPH_OPS)[i];
    if (op->type >= sizeof operations / sizeof *operations || !operations[op->type])
      return CUDNN_STATUS_NOT_SUPPORTED;
    store(operations[op->type](op));
    memset(GET(void *, pack, VARIANT_PACK_WORKSPACE), 0xff, WORKSPACE);
  }
  return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t create(cudnnBackendDescriptorType_t type, void **made) {
  node *n = *made = calloc(1, sizeof *n);
  n->type = type;
  return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t destroy(void *made) {
  node *n = made;
  while (n->count)
    free(n->attributes[--n->count].values);
  free(n->values);
  free(n);
  return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t set(void *made, cudnnBackendAttributeName_t name,
                         cudnnBackendAttributeType_t type, int64_t count, const void *values) {
  node *n = made;
  bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR ||
                 type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  size_t bytes = count * (is_wide ? 8 : type == CUDNN_TYPE_BOOLEAN ? 1 : 4);
  n->attributes[n->count++] = (struct attribute){name, count, memcpy(malloc(bytes), values, bytes)};
  return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t get(void *made, cudnnBackendAttributeName_t name,
                         cudnnBackendAttributeType_t type, int64_t room, int64_t *count,
                         void *values) {
  (void)made, (void)type, (void)room;
  *count = name == CUDNN_ATTR_ENGINEHEUR_RESULTS;
  if (name == CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE)
    *(int64_t *)values = WORKSPACE;
  return CUDNN_STATUS_SUCCESS;
}

static int succeed(void) {
  return 0;
}

static int open_handle(void **handle) {
  *handle = &lib;
  return 0;
}

/* The linker sends the plugin's call here. */
// NOLINTBEGIN(bugprone-reserved-identifier)
om_status __real_load_libraries(om_message *why), __wrap_load_libraries(om_message *why);

om_status __wrap_load_libraries(om_message *why) {
  om_status status = __real_load_libraries(why);
  lib.cudnnCreate = (void *)open_handle;
  lib.cublasCreate_v2 = (void *)succeed;
  lib.cudnnDestroy = (void *)succeed;
  lib.cudnnSetStream = (void *)succeed;
  lib.cudnnBackendFinalize = (void *)succeed;
  lib.cudnnBackendCreateDescriptor = create;
  lib.cudnnBackendDestroyDescriptor = destroy;
  lib.cudnnBackendSetAttribute = set;
  lib.cudnnBackendGetAttribute = get;
  lib.cudnnBackendExecute = execute;
  return status;
}
// NOLINTEND(bugprone-reserved-identifier)
