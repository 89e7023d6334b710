/* An algorithm that declares narrow inputs gets numbers that its rounding leaves as they are, and
 * so is held to the usual bound. */
#pragma once

#include "core/tensor/view.h"

/* `types` has OM_AS_F16, OM_AS_BF16, both or neither. Only f32 and f64 are changed. */
void om_narrow(const om_view *input, unsigned types);

/* The same for one number of such an input. */
double om_narrowed(double value, unsigned types);
