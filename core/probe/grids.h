/* Drawing the scales and zero points of a sum of products. */
#pragma once

#include "core/probe/probe.h"

/* The code of a factor that stands for 0, as far as the probes choose. */
double om_middle_code(const om_case *c, int factor);

/* For a scale or a zero point, as a model would have it. */
om_draw om_usual_grid(const om_case *c, int index);

/* Draws them for the whole case. They do not vary along an axis where the factors repeat. */
void om_draw_grids(const om_probe *probe, const om_case *c, uint64_t seed, const om_view *inputs);
