#include "plugins/cudnn/graph.h"

#include <opmatch/elements.h>

/* The most that cuDNN's kernels ask for. */
enum { FULL_ALIGNMENT = 16 };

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

descriptor graph_tensor(plan *p, om_tensor view) {
  for (int axis = 0; axis < view.rank; axis++)
    require(p, view.strides[axis] > 0, "cuDNN takes no stride of 0, as %s has", view.name);
  int64_t misplaced = view.offset * om_format_of(view.dtype)->size | FULL_ALIGNMENT;
  p->bindings[p->binding_count++] = (binding){om_tensor_index(p->problem, view.name)};
  return make_tensor(p, &view, cudnn_type(p, &view), p->binding_count, misplaced & -misplaced,
                     VALUE(TENSOR_IS_VIRTUAL, BOOLEAN, bool, false));
}

descriptor graph_number(plan *p, double value, int rank) {
  om_tensor shape = {.rank = 0};
  while (shape.rank < rank)
    insert_axis(&shape, 0, 1, 1);
  p->bindings[p->binding_count++] =
      is_double(p) ? (binding){-1, {.wide = value}} : (binding){-1, {.single = (float)value}};
  return make_tensor(p, &shape, compute_type(p), p->binding_count, FULL_ALIGNMENT,
                     VALUE(TENSOR_IS_BY_VALUE, BOOLEAN, bool, true));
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
  descriptor how =
      MAKE(p, MATMUL, VALUE(MATMUL_COMP_TYPE, DATA_TYPE, cudnnDataType_t, compute_type(p)));
  ADD_OPERATION(p, MATMUL, LINK(OPERATION_MATMUL_DESC, how), LINK(OPERATION_MATMUL_ADESC, a),
                LINK(OPERATION_MATMUL_BDESC, b), LINK(OPERATION_MATMUL_CDESC, c));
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

void execute_graph(plan *p, const om_call *call) {
  int64_t ids[MOST_BINDINGS];
  void *pointers[MOST_BINDINGS];
  for (int i = 0; i < p->binding_count; i++) {
    ids[i] = i + 1;
    pointers[i] =
        p->bindings[i].tensor < 0 ? &p->bindings[i].value : call->data[p->bindings[i].tensor];
  }
  const struct possession *before = p->possessions;
  descriptor pack =
      MAKE(p, VARIANT_PACK, VALUES(VARIANT_PACK_UNIQUE_IDS, INT64, p->binding_count, ids),
           VALUES(VARIANT_PACK_DATA_POINTERS, VOID_PTR, p->binding_count, pointers),
           VALUES(VARIANT_PACK_WORKSPACE, VOID_PTR, 1, &call->workspace));
  CUDNN(p, cudnnBackendExecute, p->backend->handle, p->executable, pack);
  disown_since(p, before);
}
