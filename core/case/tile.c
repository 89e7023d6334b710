#include "core/case/tile.h"

#include "core/definition/expansion.h"

/* A small tile takes some tens of milliseconds. */
#define TILE_FLOPS 0x1p25

/* It does not pay to cut a tile whose halves each have this share of its cost. */
#define MOSTLY_REPEATED 0.7

om_tile om_tile_whole(const om_case *c) {
  om_tile tile = {0};
  for (int axis = 0; axis < c->axis_count; axis++)
    tile.count[axis] = c->axes[axis].extent;
  return tile;
}

bool om_tile_is_whole(const om_case *c, const om_tile *tile) {
  om_tile whole = om_tile_whole(c);
  return memcmp(tile, &whole, sizeof whole) == 0;
}

int om_tile_longest(const om_case *c, const om_tile *tile, om_axis_set among) {
  int longest = -1;
  for (int axis = 0; axis < c->axis_count; axis++)
    if ((among & om_cut_axes(c)) >> axis & 1 &&
        tile->count[axis] > (longest < 0 ? 1 : tile->count[longest]))
      longest = axis;
  return longest;
}

void om_tile_halve(const om_case *c, const om_tile *tile, om_axis_set among, om_tile halves[2]) {
  int axis = om_tile_longest(c, tile, among);
  halves[0] = halves[1] = *tile;
  halves[0].count[axis] /= 2;
  halves[1].first[axis] += halves[0].count[axis];
  halves[1].count[axis] -= halves[0].count[axis];
}

static om_graph_load graph_load(const om_case *c, const om_tile *tile) {
  om_tensor tensors[OM_MAX_TENSORS];
  for (int i = 0; i < c->tensor_count; i++)
    tensors[i] = om_tile_tensor(c, tile, i);
  return om_expansion_load(c->expansion, tensors);
}

double om_tile_cost(const om_case *c, const om_tile *tile) {
  return om_tile_elements(c, tile) + om_tile_flops(c, tile) / OM_FLOPS_TO_AN_ELEMENT;
}

/* In a graph, steps that lack an axis are done again for each part of it. So this halves it where
 * the least is repeated, and gives the share of the cost that a half has. */
static double halve_graph(const om_case *c, const om_tile *tile, om_axis_set among,
                          om_tile halves[2]) {
  double least = INFINITY;
  for (int axis = 0; axis < c->axis_count; axis++) {
    om_tile tried[2];
    if (om_tile_longest(c, tile, among & 1U << axis) < 0)
      continue;
    om_tile_halve(c, tile, 1U << axis, tried);
    double cost = om_tile_cost(c, &tried[0]) + om_tile_cost(c, &tried[1]);
    if (cost < least) {
      least = cost;
      memcpy(halves, tried, sizeof tried);
    }
  }
  return least / 2 / om_tile_cost(c, tile);
}

void om_tile_thin(const om_case *c, const om_tile *tile, om_axis_set among, om_tile halves[2]) {
  if (c->expansion) {
    halve_graph(c, tile, among, halves);
    return;
  }
  /* The one that is shared by the most elements. Of equals, the longest. */
  double most = 0;
  om_axis_set best = 0;
  for (int axis = 0; axis < c->axis_count; axis++) {
    double elements = 0;
    for (int i = 0; om_tile_longest(c, tile, among & 1U << axis) >= 0 && i < c->tensor_count; i++) {
      om_tensor tensor = om_tile_tensor(c, tile, i);
      elements += c->axes_of[i].set >> axis & 1 ? (double)om_element_count(&tensor) : 0;
    }
    best = elements > most ? 1U << axis : best | (elements == most ? 1U << axis : 0);
    most = fmax(most, elements);
  }
  om_tile_halve(c, tile, best & among, halves);
}

om_tile om_tile_least(const om_case *c, const om_tile *tile, om_axis_set among) {
  om_tile least = *tile;
  for (int axis = 0; axis < c->axis_count; axis++)
    least.count[axis] = among >> axis & 1 ? 1 : least.count[axis];
  return least;
}

/* What every part of it needs, such as a head's keys, is not gathered anew for each few flops. */
static double shared_elements(const om_case *c, const om_tile *tile, om_axis_set among) {
  om_tile least = om_tile_least(c, tile, among);
  return om_tile_elements(c, &least);
}

static bool has_few_elements(const om_case *c, const om_tile *tile, om_axis_set among) {
  return om_tile_elements(c, tile) <=
         fmax(OM_TILE_ELEMENTS, 1.25 * shared_elements(c, tile, among));
}

bool om_tile_is_small(const om_case *c, const om_tile *tile, om_axis_set among) {
  if (c->expansion)
    return om_tile_cost(c, tile) <= OM_TILE_ELEMENTS ||
           halve_graph(c, tile, among, (om_tile[2]){0}) > MOSTLY_REPEATED;
  return om_tile_longest(c, tile, among) < 0 ||
         (has_few_elements(c, tile, among) &&
          om_tile_flops(c, tile) <= fmax(TILE_FLOPS, 16 * shared_elements(c, tile, among)));
}

bool om_for_small_tiles(const om_case *c, const om_tile *tile, om_axis_set among,
                        om_tile_function *visit, void *data) {
  if (om_tile_is_small(c, tile, among))
    return visit(tile, data);
  om_tile halves[2];
  (!c->expansion && has_few_elements(c, tile, among) ? om_tile_halve : om_tile_thin)(c, tile, among,
                                                                                     halves);
  return om_for_small_tiles(c, &halves[0], among, visit, data) &&
         om_for_small_tiles(c, &halves[1], among, visit, data);
}

unsigned om_summing_outputs(const om_case *c) {
  unsigned outputs = 0;
  for (int i = 0; c->summed && i < c->tensor_count; i++)
    outputs |= c->tensors[i].access & OM_WRITE && !(c->axes_of[i].set & c->summed) ? 1U << i : 0;
  return outputs;
}

om_axis_set om_repeating_axes(const om_case *c) {
  for (int i = 0; i < c->tensor_count; i++)
    if (c->tensors[i].access & OM_WRITE && c->axes_of[i].set & c->summed)
      return c->free | c->summed;
  return c->free;
}

om_axis_set om_axes_to_cut_for(const om_case *c, int index) {
  return om_summing_outputs(c) >> index & 1 ? c->free : om_cut_axes(c);
}

om_tile om_tile_carried(const om_case *from, const om_tile *tile, const om_case *to) {
  om_tile carried = om_tile_whole(to);
  for (int axis = 0; axis < to->axis_count; axis++) {
    int twin = om_axis_like(from, &to->axes[axis]);
    if (twin >= 0) {
      carried.first[axis] = tile->first[twin];
      carried.count[axis] = tile->count[twin];
    }
  }
  return carried;
}

double om_tile_flops(const om_case *c, const om_tile *tile) {
  if (c->expansion)
    return graph_load(c, tile).flops;
  double flops = c->work.flops;
  for (int axis = 0; axis < c->axis_count; axis++)
    flops *=
        om_cut_axes(c) >> axis & 1 ? (double)tile->count[axis] / (double)c->axes[axis].extent : 1;
  return flops;
}

double om_tile_elements(const om_case *c, const om_tile *tile) {
  double elements = c->expansion ? graph_load(c, tile).elements : 0;
  for (int i = 0; i < c->tensor_count; i++) {
    om_tensor tensor = om_tile_tensor(c, tile, i);
    elements += (double)om_element_count(&tensor);
  }
  return elements;
}

om_tensor om_tile_tensor(const om_case *c, const om_tile *tile, int index) {
  om_tensor tensor = c->tensors[index];
  const om_tensor_axes *own = &c->axes_of[index];
  for (int dimension = 0; dimension < tensor.rank; dimension++)
    tensor.dims[dimension] = 1;
  for (int i = 0; i < own->count; i++)
    tensor.dims[own->parts[i].dimension] *= tile->count[own->parts[i].axis];
  tensor.offset = 0;
  om_tensor_lay_out(&tensor, OM_NCHW);
  return tensor;
}

om_case om_tile_case(const om_case *c, const om_tile *tile) {
  om_case part = *c;
  for (int i = 0; i < c->tensor_count; i++)
    part.tensors[i] = om_tile_tensor(c, tile, i);
  for (int axis = 0; axis < c->axis_count; axis++)
    part.axes[axis].extent = tile->count[axis];
  part.work.flops = om_tile_flops(c, tile);
  return part;
}

om_view om_tile_within(const om_case *c, const om_tile *tile, int index, const om_view *whole) {
  om_view view = om_view_by_axes(c, index, whole);
  for (int axis = 0; axis < c->axis_count; axis++)
    if (c->axes_of[index].set >> axis & 1)
      view = om_view_narrow(view, axis, tile->first[axis], tile->count[axis]);
  return view;
}

om_view om_tile_over(const om_case *c, const om_tile *tile, int index, const double *dense) {
  om_case part = om_tile_case(c, tile);
  om_view view = om_view_dense(&part.tensors[index], OM_F64, dense);
  return om_view_by_axes(&part, index, &view);
}

void om_tile_gather(const om_case *c, const om_tile *tile, int index, const om_view *whole,
                    double *dense) {
  om_view to = om_tile_over(c, tile, index, dense), from = om_tile_within(c, tile, index, whole);
  om_view_copy(&to, &from);
}

void om_tile_coordinates(const om_case *c, const om_tile *tile, int index, int64_t element,
                         int64_t *coordinates) {
  const om_tensor_axes *own = &c->axes_of[index];
  int64_t weights[OM_MAX_RANK];
  for (int dimension = 0; dimension < c->tensors[index].rank; dimension++)
    coordinates[dimension] = 0, weights[dimension] = 1;
  for (int i = own->count - 1; i >= 0; i--) {
    int axis = own->parts[i].axis, dimension = own->parts[i].dimension;
    coordinates[dimension] +=
        (tile->first[axis] + element % tile->count[axis]) * weights[dimension];
    weights[dimension] *= c->axes[axis].extent;
    element /= tile->count[axis];
  }
}
