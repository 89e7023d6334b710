/* The forward convolution, as a part of a larger graph. */
#pragma once

#include <opmatch/graph.h>

#include "plugins/cudnn/graph.h"

/* With the keys of a `conv_fwd` node. x and w are images. */
void add_convolution(plan *p, const om_node *node, om_tensor x, om_tensor w, descriptor y);
