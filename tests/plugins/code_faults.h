/* Kernels on codes of eight and four bits, and the bugs that such kernels are known for. */
#pragma once

#include "tests/plugins/faulty.h"

/* Right, the last two if they declare short_sums. */
fault_function decodes_and_multiplies, sums_in_14_bits, promotes_every_128;

fault_function takes_next_scale, swaps_nibbles, shifts_zero_point, reads_fnuz, stops_at_240,
    flushes_subnormals, wraps_cast;
