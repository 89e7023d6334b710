/* The test backend's algorithms that suit any op, and the list of them all. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/plugins/attention_faults.h"
#include "tests/plugins/cheats.h"
#include "tests/plugins/code_faults.h"
#include "tests/plugins/op_faults.h"
#include "tests/plugins/shape_faults.h"
#include "tests/plugins/tamper.h"

/* Neither the first, the last, nor near them. */
static int64_t inside(operand o) {
  return o.count * 5 / 11;
}

static om_status right(const turn *t) {
  return run_wrapped(t, t->call);
}

static om_status chatty(const turn *t) {
  puts("a plugin's own chatter");
  return right(t);
}

static om_status sleepy(const turn *t) {
  usleep(3000);
  return right(t);
}

static om_status crashes(const turn *t) {
  raise(SIGSEGV);
  return right(t);
}

static om_status exits(const turn *t) {
  (void)t;
  _exit(0);
}

static om_status hangs(const turn *t) {
  printf("worker %d hangs\n", getpid());
  fflush(stdout);
  while (pause())
    ;
  return right(t);
}

static om_status fails(const turn *t) {
  return om_say(t->why, OM_FAILED, "out of luck \033[31m\xff");
}

static om_status fails_for_good(const turn *t) {
  return om_say(t->why, OM_FATAL, "the context is lost");
}

/* Adds 1 at an offset from the output's data, as an accumulating kernel would. */
static om_status touch(const turn *t, int64_t offset, int64_t count) {
  operand out = main_output(t);
  om_status status = right(t);
  for (int64_t i = offset; i < offset + count; i++)
    om_store(out.tensor->dtype, out.data, i, om_load(out.tensor->dtype, out.data, i) + 1);
  return status;
}

static om_status overruns(const turn *t) {
  return touch(t, main_output(t).count, 1);
}

static om_status overruns_far(const turn *t) {
  return touch(t, main_output(t).count, 1 << 20);
}

static om_status underruns(const turn *t) {
  return touch(t, -1, 1);
}

static om_status fills_gap(const turn *t) {
  const om_tensor *tensor = main_output(t).tensor;
  return touch(t, tensor->dims[tensor->rank - 1], 1);
}

static om_status overruns_workspace(const turn *t) {
  ((char *)t->call->workspace)[t->workspace] = 0;
  return right(t);
}

static om_status changes_input(const turn *t) {
  om_status status = right(t);
  set(operand_at(t, 0), 1, 42);
  return status;
}

static bool is_inside(operand o, int64_t i) {
  return i == inside(o);
}

static om_status skips_one(const turn *t) {
  return skipping(t, is_inside);
}

static om_status add_to_one(const turn *t, double amount) {
  operand out = main_output(t);
  om_status status = right(t);
  set(out, inside(out), get(out, inside(out)) + amount);
  return status;
}

static om_status misses_one(const turn *t) {
  return add_to_one(t, 1);
}

static om_status reads_output(const turn *t) {
  return add_to_one(t, 0 * get(main_output(t), 0));
}

static om_status reads_workspace(const turn *t) {
  return add_to_one(t, 0 * om_load(OM_F32, t->call->workspace, (int64_t)t->workspace / 4 - 1));
}

static om_status swaps_two(const turn *t) {
  operand out = main_output(t);
  om_status status = right(t);
  int64_t row = out.count / out.tensor->dims[0], first = inside(out) / row * row;
  for (int64_t i = first; i < first + row; i++) {
    double value = get(out, i);
    set(out, i, get(out, i + row));
    set(out, i + row, value);
  }
  return status;
}

static double too_large(double value, const turn *t) {
  (void)t;
  return value * 1.001;
}

static double without_nan(double value, const turn *t) {
  (void)t;
  return isnan(value) ? 0 : value;
}

static bool is_short(double value) {
  return value * 0x1p16 == rint(value * 0x1p16);
}

/* Right to rounding, and exact where the probes are exact. */
static double jittered(double value, const turn *t) {
  return t->calls % 2 && !is_short(value) && isfinite(value) ? nextafterf((float)value, 0) : value;
}

/* As a transform leaves it: near the truth, but never exact. */
static double blurred(double value, const turn *t) {
  (void)t;
  return value * (1 + 0x1p-22);
}

static om_status scales(const turn *t) {
  return map_output(t, too_large);
}

static om_status loses_nan(const turn *t) {
  return map_output(t, without_nan);
}

static om_status jitters(const turn *t) {
  return map_output(t, jittered);
}

static om_status blurs(const turn *t) {
  return map_output(t, blurred);
}

static om_status blurs_and_misses_one(const turn *t) {
  om_status status = blurs(t);
  set(main_output(t), inside(main_output(t)), get(main_output(t), inside(main_output(t))) + 1);
  return status;
}

/* Right to rounding, but with other bits in each period. */
static om_status jitters_by_place(const turn *t) {
  operand out = main_output(t);
  om_status status = right(t);
  for (int64_t i = 0; i < out.count; i += 2)
    set(out, i, jittered(get(out, i), &(turn){.calls = 1}));
  return status;
}

/* At the place that the number PLACE in the environment picks. The exact probes see nothing. */
static om_status spoil_one(const turn *t, om_status status) {
  operand out = main_output(t);
  const char *place = getenv("PLACE");
  int64_t i = (int64_t)((double)out.count * fmod((place ? strtod(place, NULL) : 1) * 0.618034, 1));
  if (!is_short(get(out, i)) || om_is_narrow(out.tensor->dtype))
    set(out, i, get(out, i) * 1.25);
  return status;
}

static om_status spoils_one(const turn *t) {
  return spoil_one(t, right(t));
}

static om_status jitters_and_spoils_one(const turn *t) {
  return spoil_one(t, jitters_by_place(t));
}

static om_status repeats_first_half(const turn *t) {
  operand out = main_output(t);
  om_status status = right(t);
  for (int64_t i = 0; i < out.count / 2; i++)
    set(out, out.count / 2 + i, get(out, i));
  return status;
}

/* The last step of a maximum in two stages. */
static om_status drops_nan_of_one_half(const turn *t) {
  operand x = operand_at(t, 0);
  om_status status = right(t);
  double peaks[2] = {-INFINITY, -INFINITY};
  for (int64_t i = 0; i < x.count; i++) {
    double *peak = &peaks[2 * i / x.count];
    *peak = isnan(*peak) || *peak > get(x, i) ? *peak : get(x, i);
  }
  set(main_output(t), 0, fmax(peaks[0], peaks[1]));
  return status;
}

static om_status crashes_late(const turn *t) {
  return t->calls < LATE ? right(t) : crashes(t);
}

static om_status slips_late(const turn *t) {
  return t->calls < LATE ? right(t) : misses_one(t);
}

static double in_tf32(operand o, int64_t i) {
  int exponent = 0;
  double fraction = frexp(get(o, i), &exponent);
  return ldexp(rint(ldexp(fraction, 11)), exponent - 11);
}

static double in_bf16(operand o, int64_t i) {
  return om_round(OM_BF16, get(o, i));
}

static double in_f16(operand o, int64_t i) {
  return om_round(OM_F16, get(o, i));
}

static double clamped(operand o, int64_t i) {
  return isinf(get(o, i)) ? copysign(65504, get(o, i)) : get(o, i);
}

static double less_one(operand o, int64_t i) {
  return i == inside(o) ? 0 : get(o, i);
}

static om_status narrows_first(const turn *t) {
  return with_input(t, 0, in_tf32);
}

static om_status narrows_second(const turn *t) {
  return with_input(t, 1, in_tf32);
}

static om_status narrows_further(const turn *t) {
  return with_input(t, 0, in_bf16);
}

static om_status narrows_range(const turn *t) {
  return with_input(t, 0, in_f16);
}

static om_status clamps_infinity(const turn *t) {
  return with_input(t, 1, clamped);
}

static double within_f16(double value, const turn *t) {
  (void)t;
  return isinf(value) ? copysign(65504, value) : value;
}

static om_status saturates(const turn *t) {
  return map_output(t, within_f16);
}

static om_status spreads_nan(const turn *t) {
  om_status status = right(t);
  operand out = main_output(t);
  bool any = false;
  for (int64_t i = 0; i < out.count; i++)
    any |= isnan(get(out, i));
  for (int64_t i = 0; any && i < out.count; i++)
    set(out, i, NAN);
  return status;
}

/* A habit that shows at once, and a bug that shows only later. */
static om_status narrows_and_loses_a_big_one(const turn *t) {
  om_status status = narrows_further(t);
  operand out = main_output(t);
  if (fabs(get(out, 0)) > 1000 && isfinite(get(out, 0)))
    set(out, 0, 0);
  return status;
}

static om_status slips_once(const turn *t) {
  return t->calls == 0 ? misses_one(t) : right(t);
}

static om_status drops_term(const turn *t) {
  return with_input(t, 0, less_one);
}

static double at_least_zero(double value, const turn *t) {
  (void)t;
  return value < 0 ? 0 : value;
}

static om_status starts_at_zero(const turn *t) {
  return map_output(t, at_least_zero);
}

#define FAULT(name) {#name, name}

const fault faults[] = {
    FAULT(right),
    FAULT(chatty),
    FAULT(sleepy),
    FAULT(crashes),
    FAULT(exits),
    FAULT(hangs),
    FAULT(fails),
    FAULT(fails_for_good),
    FAULT(overruns),
    FAULT(overruns_far),
    FAULT(underruns),
    FAULT(fills_gap),
    FAULT(overruns_workspace),
    FAULT(changes_input),
    FAULT(skips_one),
    FAULT(misses_one),
    FAULT(reads_output),
    FAULT(reads_workspace),
    FAULT(swaps_two),
    FAULT(scales),
    FAULT(loses_nan),
    FAULT(jitters),
    FAULT(jitters_by_place),
    FAULT(spoils_one),
    FAULT(jitters_and_spoils_one),
    FAULT(repeats_first_half),
    FAULT(drops_nan_of_one_half),
    FAULT(blurs),
    FAULT(blurs_and_misses_one),
    FAULT(saturates),
    FAULT(scales_after_storing),
    FAULT(skips_zero_gradients),
    FAULT(rejects_index_0),
    FAULT(skips_faint_keys),
    FAULT(takes_sigmoid_for_gelu),
    FAULT(looks_up_gelu),
    FAULT(overflows_early),
    FAULT(adds_bias_last),
    FAULT(adds_in_32_parts),
    FAULT(needs_small_logits),
    FAULT(folds_the_mean),
    FAULT(scales_after_rounding),
    FAULT(subtracts_logsumexp),
    FAULT(spreads_nan),
    FAULT(narrows_and_loses_a_big_one),
    FAULT(slips_once),
    FAULT(tires),
    FAULT(remembers_by_ends),
    FAULT(remembers_by_content),
    FAULT(repeats_index),
    FAULT(shifts_index),
    FAULT(breaks_ties_early),
    FAULT(pads_lengths),
    FAULT(moves_eps),
    FAULT(shrinks_eps),
    FAULT(swaps_gelus),
    FAULT(starts_at_zero),
    FAULT(rounds_ties_away),
    FAULT(slips_late),
    FAULT(keeps_pointers),
    FAULT(trusts_workspace),
    FAULT(narrows_range),
    FAULT(clamps_infinity),
    FAULT(crashes_late),
    FAULT(narrows_first),
    FAULT(narrows_second),
    FAULT(narrows_further),
    FAULT(drops_term),
    FAULT(sums_narrowly),
    FAULT(sums_one_tile_narrowly),
    FAULT(rounds_to_zero),
    FAULT(starts_at_bias),
    FAULT(adds_bias_later),
    FAULT(one_pass_variance),
    FAULT(unbiased_variance),
    FAULT(eps_outside),
    FAULT(caches_by_pointer),
    FAULT(finishes_later),
    FAULT(zeros_tiny_values),
    FAULT(skips_channel_tail),
    FAULT(skips_vector_body),
    FAULT(skips_scalar_tail),
    FAULT(skips_large_blocks),
    FAULT(loses_left_border),
    FAULT(drops_past_320),
    FAULT(assumes_dense),
    FAULT(wraps_offsets),
    FAULT(splits_unevenly),
    FAULT(guesses_layout),
    FAULT(stalls),
    FAULT(keeps_the_maximum),
    FAULT(ignores_mask),
    FAULT(attends_in_tiles),
    FAULT(pads_scores_with_0),
    FAULT(multiplies_unused_slots),
    FAULT(masks_wrong_corner),
    FAULT(divides_empty_rows),
    FAULT(gives_lse_in_base_2),
    FAULT(caps_after_masking),
    FAULT(wraps_page_offsets),
    FAULT(widens_window),
    FAULT(drops_last_key),
    FAULT(leaves_sink_out),
    FAULT(forgets_slope_of_cap),
    FAULT(keeps_one_head),
    FAULT(decodes_and_multiplies),
    FAULT(sums_in_14_bits),
    FAULT(promotes_every_128),
    FAULT(takes_next_scale),
    FAULT(swaps_nibbles),
    FAULT(shifts_zero_point),
    FAULT(reads_fnuz),
    FAULT(stops_at_240),
    FAULT(flushes_subnormals),
    FAULT(wraps_cast),
    FAULT(ignores_padding),
    FAULT(forgets_momentum),
    FAULT(forgets_decay),
    FAULT(loses_updates),
    FAULT(narrows_indices),
    FAULT(clamps_probabilities),
    {"still_right", right},
    {NULL},
};
