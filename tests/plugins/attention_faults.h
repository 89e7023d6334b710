/* A tiled attention kernel, and the bugs that such kernels are known for. */
#pragma once

#include "tests/plugins/faulty.h"

/* Right. */
fault_function attends_in_tiles;

fault_function pads_scores_with_0, multiplies_unused_slots, masks_wrong_corner, divides_empty_rows,
    gives_lse_in_base_2, caps_after_masking, wraps_page_offsets, widens_window, drops_last_key,
    leaves_sink_out, forgets_slope_of_cap, keeps_one_head;
