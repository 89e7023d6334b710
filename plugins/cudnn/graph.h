/* Building cuDNN's descriptors and graphs. The plan owns all that these return. */
#pragma once

#include "plugins/cudnn/views.h"

/* One attribute's value. One with no elements is left unset. */
typedef struct {
  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type;
  int64_t count;
  const void *values;
} attribute;

#define VALUES(name, type, count, values)                                                          \
  (attribute) {                                                                                    \
    CUDNN_ATTR_##name, CUDNN_TYPE_##type, count, values                                            \
  }
#define VALUE(name, type, c_type, value) VALUES(name, type, 1, (__typeof__(c_type)[]){value})
#define LINK(name, other) link_to(CUDNN_ATTR_##name, (descriptor[]){other})
#define HANDLE(name, p) VALUES(name, HANDLE, (p)->backend->handle != NULL, &(p)->backend->handle)

static inline attribute link_to(cudnnBackendAttributeName_t name, const descriptor *other) {
  return (attribute){name, CUDNN_TYPE_BACKEND_DESCRIPTOR, *other != NULL, other};
}

/* A finalized descriptor with these attributes. */
#define MAKE(p, kind, ...)                                                                         \
  make(p, CUDNN_BACKEND_##kind##_DESCRIPTOR, #kind, (attribute[]){__VA_ARGS__, {.count = -1}})
descriptor make(plan *p, cudnnBackendDescriptorType_t type, const char *kind,
                const attribute *attributes);

/* An empty descriptor, for cuDNN to fill. */
descriptor create(plan *p, cudnnBackendDescriptorType_t type);

/* Reads up to `room` values of an attribute, and returns their number. */
#define READ(p, from, name, type, room, values)                                                    \
  read_attribute(p, from, CUDNN_ATTR_##name, CUDNN_TYPE_##type, room, values)
int64_t read_attribute(plan *p, descriptor from, cudnnBackendAttributeName_t name,
                       cudnnBackendAttributeType_t type, int64_t room, void *values);

/* The graph's tensors: one of the problem's, a number, and one that is never stored. */
descriptor graph_tensor(plan *p, om_tensor view);
descriptor graph_number(plan *p, double value, int rank);
descriptor graph_integer(plan *p, int32_t value, int rank);
descriptor graph_intermediate(plan *p, const om_tensor *shape, cudnnDataType_t type);

/* One of the problem's whose items start at these offsets, unless that is NULL. */
descriptor graph_ragged_tensor(plan *p, om_tensor view, descriptor starts);

/* A list that the plan keeps on the device, as count x 1 x 1 x 1 of i32 or i64. */
descriptor graph_table(plan *p, const int64_t *values, int64_t count, om_dtype type);

/* A dense f32 tensor in the workspace. */
descriptor graph_scratch(plan *p, const om_tensor *shape);

#define ADD_OPERATION(p, kind, ...) add_operation(p, MAKE(p, OPERATION_##kind, __VA_ARGS__))
void add_operation(plan *p, descriptor operation);

/* y = mode(x, b), where b may be NULL. Returns y. */
descriptor add_pointwise(plan *p, cudnnPointwiseMode_t mode, descriptor x, descriptor b,
                         descriptor y);

/* c = a @ b. Returns c. */
descriptor add_product(plan *p, descriptor a, descriptor b, descriptor c);

/* The same, where tables give each item's rows, columns or terms. Any of them may be NULL. */
typedef struct {
  descriptor m, n, k;
} extents;
descriptor add_product_within(plan *p, descriptor a, descriptor b, descriptor c, extents within);

/* Reduces along the axes where y has size 1. Returns y. */
descriptor add_reduction(plan *p, cudnnReduceTensorOp_t op, descriptor x, descriptor y);

/* Makes `graph` of the operations. */
void finish_graph(plan *p);

/* Listing needs no device, so this waits until an engine is prepared. */
void upload_tables(plan *p);

/* Runs `executable`. */
void execute_graph(plan *p, const om_call *call);
