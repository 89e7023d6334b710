/* A case's axes, from the names that its op gives them. */
#pragma once

#include "core/ops/op.h"

/* Fills in the case's axes, each tensor's, and those that can be cut. */
void om_resolve_axes(om_case *c);

om_axis_set om_axes_named(const om_case *c, const om_axis_list names);

/* The product of their extents. */
int64_t om_axes_size(const om_case *c, om_axis_set axes);

/* The axis of `c` that is this one of another case, or -1. */
int om_axis_like(const om_case *c, const om_axis *axis);

/* A view of tensor `index` with a dimension for each of the case's axes, of size 1 where the tensor
 * lacks one. */
om_view om_view_by_axes(const om_case *c, int index, const om_view *view);

/* Returns their number. */
int om_case_reductions(const om_case *c, om_reduction reductions[static OM_MAX_REDUCTIONS]);
