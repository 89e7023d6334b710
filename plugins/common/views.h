/* A tensor as a graph's reshapes, transposes and broadcasts show it, with no element moved. */
#pragma once

#include <opmatch/graph.h>

#include "plugins/common/axes.h"

/* False, with the view unchanged, if its strides do not allow that shape. */
bool reshape_view(om_tensor *view, const om_node *shape);

/* Axis i becomes what was axes[i]; or, backwards, the reverse. */
void permute_view(om_tensor *view, const int64_t *axes, bool backwards);

/* Repeats it by strides of 0. */
void expand_view(om_tensor *view, const om_node *shape);

/* Gives size 1 to the axes along which it repeats. */
void shrink_view(om_tensor *view);
