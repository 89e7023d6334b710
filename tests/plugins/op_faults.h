/* The test backend's algorithms that suit just one op. */
#pragma once

#include "tests/plugins/faulty.h"

fault_function sums_narrowly, sums_one_tile_narrowly, rounds_to_zero, starts_at_bias,
    adds_bias_later, adds_bias_last, adds_in_32_parts, needs_small_logits;
fault_function one_pass_variance, unbiased_variance, eps_outside;
fault_function repeats_index, shifts_index, breaks_ties_early;
fault_function pads_lengths, moves_eps, shrinks_eps, swaps_gelus, rounds_ties_away;
fault_function stalls, keeps_the_maximum, ignores_mask, ignores_padding, forgets_momentum,
    forgets_decay;
fault_function loses_updates, narrows_indices, clamps_probabilities;
fault_function scales_after_storing, skips_zero_gradients, rejects_index_0, skips_faint_keys;
fault_function takes_sigmoid_for_gelu, looks_up_gelu, overflows_early, folds_the_mean,
    scales_after_rounding, subtracts_logsumexp;
