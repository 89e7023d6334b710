/* A range of each of a case's axes that can be cut, which is a smaller case of the same op. */
#pragma once

#include "core/case/axes.h"

/* It has all of each other axis. */
typedef struct om_tile {
  int64_t first[OM_MAX_AXES], count[OM_MAX_AXES];
} om_tile;

om_tile om_tile_whole(const om_case *c);
bool om_tile_is_whole(const om_case *c, const om_tile *tile);

/* The one of these axes along which it is longest, or -1 if all have length 1 or cannot be cut. */
int om_tile_longest(const om_case *c, const om_tile *tile, om_axis_set among);

/* Cuts it in two along that axis, which it must have. */
void om_tile_halve(const om_case *c, const om_tile *tile, om_axis_set among, om_tile halves[2]);

/* The same, but along the axis that leaves the halves with the fewest elements. */
void om_tile_thin(const om_case *c, const om_tile *tile, om_axis_set among, om_tile halves[2]);

/* One place long along each of these axes. */
om_tile om_tile_least(const om_case *c, const om_tile *tile, om_axis_set among);

/* Whether the reference takes it in one go, or else it is no use to cut it along these axes. */
bool om_tile_is_small(const om_case *c, const om_tile *tile, om_axis_set among);

/* Cuts it into small tiles and visits each, until one gives false. */
typedef bool om_tile_function(const om_tile *tile, void *data);
bool om_for_small_tiles(const om_case *c, const om_tile *tile, om_axis_set among,
                        om_tile_function *visit, void *data);

/* A bit for each output that sums over the case's summed axes. Only a tile that has all of those
 * axes holds these. */
unsigned om_summing_outputs(const om_case *c);

/* Those along which inputs may repeat. A sum that is all there is to judge gains little by it, and
 * would lose what only one of its terms can show. */
om_axis_set om_repeating_axes(const om_case *c);

/* Those along which to cut a tile that is to hold this output. */
om_axis_set om_axes_to_cut_for(const om_case *c, int index);

/* The same ranges in a case that shares axes with this one, as a forward op does with its backward
 * op. */
om_tile om_tile_carried(const om_case *from, const om_tile *tile, const om_case *to);

double om_tile_flops(const om_case *c, const om_tile *tile);
double om_tile_elements(const om_case *c, const om_tile *tile);

/* The reference's work on it, in units of one element of a simple op: some 10 ns. */
double om_tile_cost(const om_case *c, const om_tile *tile);

/* Tensor `index` of the smaller case: dense, in logical order. */
om_tensor om_tile_tensor(const om_case *c, const om_tile *tile, int index);

/* The smaller case, with those tensors. It borrows the keys of `c`, so those that give a shape do
 * not describe it. Nothing in it is freed. */
om_case om_tile_case(const om_case *c, const om_tile *tile);

/* These two view the tile's share of a tensor by the case's axes. The first is within `whole`, the
 * case's tensor; the second is over the dense doubles of om_tile_tensor. */
om_view om_tile_within(const om_case *c, const om_tile *tile, int index, const om_view *whole);
om_view om_tile_over(const om_case *c, const om_tile *tile, int index, const double *dense);

/* Copies from the first of those views to the second. */
void om_tile_gather(const om_case *c, const om_tile *tile, int index, const om_view *whole,
                    double *dense);

/* Where an element of om_tile_tensor lies in the case's tensor. */
void om_tile_coordinates(const om_case *c, const om_tile *tile, int index, int64_t element,
                         int64_t *coordinates);
