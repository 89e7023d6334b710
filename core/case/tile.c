#include "core/case/tile.h"

/* Takes the longest of the axes that are left, and finds it in each tensor. */
static void choose_free_axis(om_case *c, int f, unsigned *left) {
  const om_tensor *output = &c->tensors[om_case_first_output(c)];
  int longest = -1;
  for (int axis = 0; axis < output->rank; axis++)
    if (*left >> axis & 1 && output->dims[axis] > c->work.extents[f]) {
      longest = axis;
      c->work.extents[f] = output->dims[axis];
    }
  if (longest < 0)
    return;
  *left &= ~(1U << longest);
  for (int i = 0; i < c->tensor_count; i++) {
    int axis = longest + c->tensors[i].rank - output->rank;
    c->free_axes[i][f] = axis >= 0 && c->tensors[i].dims[axis] == c->work.extents[f] ? axis : -1;
  }
}

void om_resolve_free_axes(om_case *c) {
  unsigned left = c->work.apart;
  for (int f = 0; f < 2; f++) {
    for (int i = 0; i < c->tensor_count; i++) {
      int code = c->rules[i]->free_axes[f];
      c->free_axes[i][f] = code < 0 ? c->tensors[i].rank + code : code - 1;
    }
    choose_free_axis(c, f, &left);
  }
}

om_tile om_tile_whole(const om_case *c) {
  return (om_tile){{0, 0}, {c->work.extents[0], c->work.extents[1]}};
}

void om_tile_halve(om_tile tile, om_tile halves[2]) {
  int longer = tile.count[1] > tile.count[0];
  halves[0] = halves[1] = tile;
  halves[0].count[longer] /= 2;
  halves[1].first[longer] += halves[0].count[longer];
  halves[1].count[longer] -= halves[0].count[longer];
}

double om_tile_flops(const om_case *c, om_tile tile) {
  return c->work.flops * ((double)tile.count[0] / (double)c->work.extents[0]) *
         ((double)tile.count[1] / (double)c->work.extents[1]);
}

double om_tile_elements(const om_case *c, om_tile tile) {
  double elements = 0;
  for (int i = 0; i < c->tensor_count; i++) {
    om_tensor tensor = om_tile_tensor(c, tile, i);
    elements += (double)om_element_count(&tensor);
  }
  return elements;
}

bool om_has_free_axis(const om_case *c, int index, int free_axis) {
  return c->free_axes[index][free_axis] >= 0;
}

om_tensor om_tile_tensor(const om_case *c, om_tile tile, int index) {
  om_tensor tensor = c->tensors[index];
  for (int f = 0; f < 2; f++)
    if (om_has_free_axis(c, index, f)) {
      int64_t *size = &tensor.dims[c->free_axes[index][f]];
      *size = *size / c->work.extents[f] * tile.count[f];
    }
  tensor.offset = 0;
  om_tensor_lay_out(&tensor, OM_NCHW);
  return tensor;
}

/* Moves the free axes to the front. Where an axis holds groups, they stay in its place. */
static om_view split(const om_case *c, int index, const om_view *view, const int64_t extents[2]) {
  om_view out = {view->data, view->dtype, view->rank + 2, {1, 1}};
  memcpy(out.dims + 2, view->dims, view->rank * sizeof *out.dims);
  memcpy(out.strides + 2, view->strides, view->rank * sizeof *out.strides);
  for (int f = 0; f < 2; f++)
    if (om_has_free_axis(c, index, f)) {
      int axis = 2 + c->free_axes[index][f];
      out.dims[f] = extents[f];
      out.strides[f] = out.strides[axis];
      out.dims[axis] /= extents[f];
      out.strides[axis] *= extents[f];
    }
  return out;
}

om_view om_tile_within(const om_case *c, om_tile tile, int index, const om_view *whole) {
  om_view view = split(c, index, whole, c->work.extents);
  for (int f = 0; f < 2; f++)
    if (om_has_free_axis(c, index, f))
      view = om_view_narrow(view, f, tile.first[f], tile.count[f]);
  return view;
}

om_view om_tile_over(const om_case *c, om_tile tile, int index, const double *dense) {
  om_tensor tensor = om_tile_tensor(c, tile, index);
  om_view view = om_view_dense(&tensor, OM_F64, dense);
  return split(c, index, &view, tile.count);
}

void om_tile_gather(const om_case *c, om_tile tile, int index, const om_view *whole,
                    double *dense) {
  om_view to = om_tile_over(c, tile, index, dense), from = om_tile_within(c, tile, index, whole);
  om_view_copy(&to, &from);
}

void om_tile_coordinates(const om_case *c, om_tile tile, const om_tensor *share, int index,
                         int64_t element, int64_t *coordinates) {
  om_element_coordinates(share, element, coordinates);
  for (int f = 0; f < 2; f++)
    if (om_has_free_axis(c, index, f)) {
      int64_t *at = &coordinates[c->free_axes[index][f]];
      *at = *at / tile.count[f] * c->work.extents[f] + tile.first[f] + *at % tile.count[f];
    }
}
