/* Tensors whose blocks each have a scale or a zero point. */
#pragma once

#include "plugins/cpu_ref/loops/map.h"

/* A tensor, or with no shape, the lack of one. */
typedef struct {
  const om_tensor *shape;
  void *data;
} placed;

static inline placed placed_named(const job *j, const char *name) {
  return (placed){tensor_named(j, name), data_named(j, name)};
}

/* Cuts each axis of the operands in two, so that those with the grid's shape broadcast over their
 * blocks. False if that makes too many axes. */
bool cut_into_blocks(operands *o, const om_tensor *grid);

/* to = scale * (codes - zero), where the two may have different grids. */
bool decode_tensor(job *j, placed to, placed codes, placed scale, placed zero);

/* The same for one of a product's factors, whether or not it has any grid. */
bool decode_factor(job *j, placed to, const char *name);
