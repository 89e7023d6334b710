/* Scales and zero points, as oneDNN's attributes. */
#pragma once

#include "plugins/onednn/recipe.h"

/* Two operands: the scales and the zero points of the one with this argument. */
#define GRIDS_OF(argument, scale, zero)                                                            \
  {DNNL_ARG_ATTR_SCALES | (argument), (scale), GRID}, {                                            \
    DNNL_ARG_ATTR_ZERO_POINTS | (argument), (zero), GRID                                           \
  }

/* Returns OM_UNSUPPORTED, naming the key, for a grid that the attributes cannot express. */
om_status refuse_grids(const recipe *r, const om_problem *problem, om_message *why);

/* The type in which oneDNN gets a grid. Zero points are widened to i32 for the primitives that take
 * no other, and where they would need a reorder in four bits, which oneDNN lacks. */
int32_t type_of_grid(const operand *o, const om_problem *problem);

dnnl_status_t attach_grids(dnnl_primitive_attr_t attributes, const recipe *r,
                           const om_problem *problem);
