#include "plugins/cudnn/graph.h"

#include <opmatch/elements.h>

/* The most that cuDNN's kernels ask for. */
enum { FULL_ALIGNMENT = 16, WORKSPACE_ALIGNMENT = 256 };

static void destroy(void *made) {
  lib.cudnnBackendDestroyDescriptor(made);
}

descriptor create(plan *p, cudnnBackendDescriptorType_t type) {
  descriptor made = NULL;
  return CUDNN(p, cudnnBackendCreateDescriptor, type, &made) ? own(p, made, destroy) : NULL;
}

descriptor make(plan *p, cudnnBackendDescriptorType_t type, const char *kind,
                const attribute *attributes) {
  descriptor made = create(p, type);
  char doing[96];
  snprintf(doing, sizeof doing, "cuDNN's %s descriptor", kind);
  for (const attribute *a = attributes; going(p) && a->count >= 0; a++)
    if (a->count)
      check_cudnn(p, doing,
                  lib.cudnnBackendSetAttribute(made, a->name, a->type, a->count, a->values));
  return going(p) && check_cudnn(p, doing, lib.cudnnBackendFinalize(made)) ? made : NULL;
}

int64_t read_attribute(plan *p, descriptor from, cudnnBackendAttributeName_t name,
                       cudnnBackendAttributeType_t type, int64_t room, void *values) {
  int64_t count = 0;
  if (!CUDNN(p, cudnnBackendGetAttribute, from, name, type, room, &count, values))
    return 0;
  return room && count > room ? room : count;
}

static descriptor make_tensor(plan *p, const om_tensor *shape, cudnnDataType_t type, int64_t id,
                              int64_t alignment, attribute kind) {
  return MAKE(p, TENSOR, VALUE(TENSOR_DATA_TYPE, DATA_TYPE, cudnnDataType_t, type),
              VALUES(TENSOR_DIMENSIONS, INT64, shape->rank, shape->dims),
              VALUES(TENSOR_STRIDES, INT64, shape->rank, shape->strides),
              VALUE(TENSOR_UNIQUE_ID, INT64, int64_t, id),
              VALUE(TENSOR_BYTE_ALIGNMENT, INT64, int64_t, alignment), kind);
}

/* Returns the unique id of the tensor that it stands for. */
static int64_t add_binding(plan *p, binding meaning) {
  p->bindings[p->binding_count] = meaning;
  return ++p->binding_count;
}

descriptor graph_ragged_tensor(plan *p, om_tensor view, descriptor starts) {
  for (int axis = 0; axis < view.rank; axis++)
    require(p, view.strides[axis] > 0, "cuDNN takes no stride of 0, as %s has", view.name);
  int64_t misplaced = view.offset * om_format_of(view.dtype)->size | FULL_ALIGNMENT;
  return make_tensor(p, &view, cudnn_type(p, &view),
                     add_binding(p, (binding){om_tensor_index(p->problem, view.name)}),
                     misplaced & -misplaced, LINK(TENSOR_RAGGED_OFFSET_DESC, starts));
}

descriptor graph_tensor(plan *p, om_tensor view) {
  return graph_ragged_tensor(p, view, NULL);
}

static descriptor by_value(plan *p, binding number, cudnnDataType_t type, int rank) {
  om_tensor shape = {.rank = 0};
  while (shape.rank < rank)
    insert_axis(&shape, 0, 1, 1);
  return make_tensor(p, &shape, type, add_binding(p, number), FULL_ALIGNMENT,
                     VALUE(TENSOR_IS_BY_VALUE, BOOLEAN, bool, true));
}

descriptor graph_number(plan *p, double value, int rank) {
  return by_value(p,
                  is_double(p) ? (binding){A_NUMBER, {.wide = value}}
                               : (binding){A_NUMBER, {.single = (float)value}},
                  compute_type(p), rank);
}

descriptor graph_integer(plan *p, int32_t value, int rank) {
  return by_value(p, (binding){A_NUMBER, {.whole = value}}, CUDNN_DATA_INT32, rank);
}

descriptor graph_table(plan *p, const int64_t *values, int64_t count, om_dtype type) {
  size_t bytes = count * om_format_of(type)->size;
  void *table = plan_memory(p, bytes + 1);
  for (int64_t i = 0; i < count; i++)
    if (type == OM_I64)
      ((int64_t *)table)[i] = values[i];
    else
      ((int32_t *)table)[i] = (int32_t)values[i];
  om_tensor shape = {.rank = 4, .dims = {count, 1, 1, 1}, .strides = {1, 1, 1, 1}};
  return make_tensor(p, &shape, type == OM_I64 ? CUDNN_DATA_INT64 : CUDNN_DATA_INT32,
                     add_binding(p, (binding){A_TABLE, {.table = {table, bytes}}}), FULL_ALIGNMENT,
                     VALUE(TENSOR_IS_VIRTUAL, BOOLEAN, bool, false));
}

descriptor graph_scratch(plan *p, const om_tensor *shape) {
  int64_t id = add_binding(p, (binding){IN_THE_WORKSPACE, {.offset = p->scratch}});
  size_t bytes = om_element_count(shape) * sizeof(float);
  p->scratch += (bytes + WORKSPACE_ALIGNMENT - 1) / WORKSPACE_ALIGNMENT * WORKSPACE_ALIGNMENT;
  return make_tensor(p, shape, CUDNN_DATA_FLOAT, id, FULL_ALIGNMENT,
                     VALUE(TENSOR_IS_VIRTUAL, BOOLEAN, bool, false));
}

descriptor graph_intermediate(plan *p, const om_tensor *shape, cudnnDataType_t type) {
  return make_tensor(p, shape, type, MOST_BINDINGS + ++p->virtual_count, FULL_ALIGNMENT,
                     VALUE(TENSOR_IS_VIRTUAL, BOOLEAN, bool, true));
}

void add_operation(plan *p, descriptor operation) {
  p->operations[p->operation_count++] = operation;
}

descriptor add_pointwise(plan *p, cudnnPointwiseMode_t mode, descriptor x, descriptor b,
                         descriptor y) {
  descriptor how =
      MAKE(p, POINTWISE, VALUE(POINTWISE_MODE, POINTWISE_MODE, cudnnPointwiseMode_t, mode),
           VALUE(POINTWISE_MATH_PREC, DATA_TYPE, cudnnDataType_t, compute_type(p)));
  ADD_OPERATION(p, POINTWISE, LINK(OPERATION_POINTWISE_PW_DESCRIPTOR, how),
                LINK(OPERATION_POINTWISE_XDESC, x), LINK(OPERATION_POINTWISE_BDESC, b),
                LINK(OPERATION_POINTWISE_YDESC, y));
  return y;
}

descriptor add_product(plan *p, descriptor a, descriptor b, descriptor c) {
  return add_product_within(p, a, b, c, (extents){NULL});
}

descriptor add_product_within(plan *p, descriptor a, descriptor b, descriptor c, extents within) {
  descriptor how =
      MAKE(p, MATMUL, VALUE(MATMUL_COMP_TYPE, DATA_TYPE, cudnnDataType_t, compute_type(p)));
  ADD_OPERATION(p, MATMUL, LINK(OPERATION_MATMUL_DESC, how), LINK(OPERATION_MATMUL_ADESC, a),
                LINK(OPERATION_MATMUL_BDESC, b), LINK(OPERATION_MATMUL_CDESC, c),
                LINK(OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, within.m),
                LINK(OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, within.n),
                LINK(OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, within.k));
  return c;
}

descriptor add_reduction(plan *p, cudnnReduceTensorOp_t op, descriptor x, descriptor y) {
  descriptor how = MAKE(
      p, REDUCTION, VALUE(REDUCTION_OPERATOR, REDUCTION_OPERATOR_TYPE, cudnnReduceTensorOp_t, op),
      VALUE(REDUCTION_COMP_TYPE, DATA_TYPE, cudnnDataType_t, compute_type(p)));
  ADD_OPERATION(p, REDUCTION, LINK(OPERATION_REDUCTION_DESC, how),
                LINK(OPERATION_REDUCTION_XDESC, x), LINK(OPERATION_REDUCTION_YDESC, y));
  return y;
}

void finish_graph(plan *p) {
  p->graph =
      MAKE(p, OPERATIONGRAPH, HANDLE(OPERATIONGRAPH_HANDLE, p),
           VALUES(OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, p->operation_count, p->operations));
}

void upload_tables(plan *p) {
  for (binding *b = p->bindings; b < p->bindings + p->binding_count; b++)
    if (b->tensor == A_TABLE) {
      void *memory = plan_device_memory(p, b->value.table.bytes);
      if (going(p))
        p->status =
            om_cuda_upload(p->backend, memory, b->value.table.memory, b->value.table.bytes, p->why);
      b->value.table.memory = memory;
    }
}

static void *address_of(binding *b, const om_call *call) {
  switch (b->tensor) {
  case A_NUMBER:
    return &b->value;
  case A_TABLE:
    return b->value.table.memory;
  case IN_THE_WORKSPACE:
    return (char *)call->workspace + b->value.offset;
  default:
    return call->data[b->tensor];
  }
}

void execute_graph(plan *p, const om_call *call) {
  int64_t ids[MOST_BINDINGS];
  void *pointers[MOST_BINDINGS];
  for (int i = 0; i < p->binding_count; i++) {
    ids[i] = i + 1;
    pointers[i] = address_of(&p->bindings[i], call);
  }
  void *workspace = p->scratch ? (char *)call->workspace + p->scratch : call->workspace;
  const struct possession *before = p->possessions;
  descriptor pack =
      MAKE(p, VARIANT_PACK, VALUES(VARIANT_PACK_UNIQUE_IDS, INT64, p->binding_count, ids),
           VALUES(VARIANT_PACK_DATA_POINTERS, VOID_PTR, p->binding_count, pointers),
           VALUES(VARIANT_PACK_WORKSPACE, VOID_PTR, 1, &workspace));
  CUDNN(p, cudnnBackendExecute, p->backend->handle, p->executable, pack);
  disown_since(p, before);
}
