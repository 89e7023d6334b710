/* What gathering, scattering and unpooling share: where each index points. */
#pragma once

#include "core/reference/evaluation.h"

typedef struct {
  const double *indices;
  om_tensor others; /* the indices' shape, and the target's strides but for the indexed axes */
  int64_t count, step;
} pointers;

/* The tensor `indices` counts places along these axes of the named one. */
static inline pointers pointers_into(const evaluation *e, const char *name, int first_axis,
                                     int last_axis) {
  om_tensor indexed = dense_tensor(e, name);
  pointers p = {input_named(e, "indices"), dense_tensor(e, "indices"),
                .step = indexed.strides[last_axis]};
  p.count = om_element_count(&p.others);
  for (int axis = 0; axis < indexed.rank; axis++)
    p.others.strides[axis] = axis >= first_axis && axis <= last_axis ? 0 : indexed.strides[axis];
  return p;
}

static inline int64_t target_of(const pointers *p, int64_t i) {
  return om_element_offset(&p->others, i) + (int64_t)p->indices[i] * p->step;
}

static inline void pick(const evaluation *e, pointers p, const double *from, output to) {
  FOR_SHARE (e, i, p.count)
    put(&to, i, exact(from[target_of(&p, i)]));
}
