/* The test backend's algorithms that are right at most sizes and strides. */
#pragma once

#include "tests/plugins/faulty.h"

fault_function skips_channel_tail, skips_vector_body, skips_scalar_tail, skips_large_blocks;
fault_function loses_left_border, drops_past_320, assumes_dense, wraps_offsets, splits_unevenly;
fault_function guesses_layout;
