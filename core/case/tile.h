/* A range of each of a case's two free axes, which is a smaller case of the same op. */
#pragma once

#include "core/ops/op.h"

typedef struct om_tile {
  int64_t first[2], count[2];
} om_tile;

/* Fills in om_case.free_axes, and the extents of an op that gives om_work.apart. */
void om_resolve_free_axes(om_case *c);

om_tile om_tile_whole(const om_case *c);

/* Cuts the longer range in two. The tile must be larger than 1 by 1. */
void om_tile_halve(om_tile tile, om_tile halves[2]);

double om_tile_flops(const om_case *c, om_tile tile);
double om_tile_elements(const om_case *c, om_tile tile);

/* Tensor `index` of the smaller case: dense, in logical order. */
om_tensor om_tile_tensor(const om_case *c, om_tile tile, int index);

/* These two view the tile's share of a tensor with the free axes in front, of size 1 where the
 * tensor lacks one. The first is within `whole`, the case's tensor; the second is over the dense
 * doubles of om_tile_tensor. */
om_view om_tile_within(const om_case *c, om_tile tile, int index, const om_view *whole);
om_view om_tile_over(const om_case *c, om_tile tile, int index, const double *dense);

/* Copies from the first of those views to the second. */
void om_tile_gather(const om_case *c, om_tile tile, int index, const om_view *whole, double *dense);

/* Whether tensor `index` has free axis 0 or 1. */
bool om_has_free_axis(const om_case *c, int index, int free_axis);

/* Where an element of `share`, which om_tile_tensor gave, lies in the case's tensor. */
void om_tile_coordinates(const om_case *c, om_tile tile, const om_tensor *share, int index,
                         int64_t element, int64_t *coordinates);
