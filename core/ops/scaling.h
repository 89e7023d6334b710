/* Factors of eight or four bits, whose real values are scale * (code - zero point). A scale's shape
 * is its grid of blocks, and so is a zero point's. */
#pragma once

#include "core/ops/op.h"
#include "core/tensor/view.h"

/* The key of a grid, and the tensor that it shapes. */
#define OM_GRID_KEY(name, help)                                                                    \
  {name, OM_SHAPE_KEY, "none", help, .derive = om_no_shape, .since = OM_SMALL_TYPES_REVISION}
#define OM_GRID(name, factor)                                                                      \
  name, OM_READ, name, .only_with = (name), .of = (factor), .ignores_layout = true
#define OM_SCALE_OF(factor)                                                                        \
  {OM_GRID(factor "_scale", factor), .role = OM_SCALE, .dtype = OM_F32,                            \
   .other_types = OM_SCALE_TYPES}
#define OM_ZERO_POINT_OF(factor)                                                                   \
  {OM_GRID(factor "_zero", factor), .role = OM_ZERO_POINT, .dtype = OM_I32,                        \
   .other_types = OM_ZERO_TYPES}

/* Refuses a grid, named by its key, that does not cut the tensor into equal blocks. */
bool om_check_grid(const char *key, om_shape grid, const char *name, om_shape tensor,
                   GError **error);

/* For a sum of products: its grids, and an output of integers. */
bool om_check_scaled_product(const om_case *c, GError **error);

/* Turns `count` codes of one row into real values. `at` is where the first lies in the factor.
 * Either view may have no data. Returns the largest magnitude of scale * zero point. */
double om_scale_row(double *row, int64_t count, const om_tensor *factor, const int64_t *at,
                    const om_view *scale, const om_view *zero);
