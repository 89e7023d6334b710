#include "core/runner/verify.h"

#include <inttypes.h>

#include "core/probe/samples.h"

typedef struct {
  om_inquiry is;
  om_outcome *outcome;
  unsigned exact;   /* for this algorithm */
  unsigned outputs; /* a bit for each that is being judged, */
  om_axis_set cut;  /* and the axes along which their tiles may be cut */
  int64_t tiles_judged;
  const om_narrowing *narrowing; /* of the reference's inputs, or NULL */
} verifying;

/* `miss` has the numbers. */
static bool accuse(verifying *v, const om_tile *tile, int index, int64_t element, om_miss miss,
                   const char *charge) {
  const om_tensor *tensor = &v->is.c->tensors[index];
  g_strlcpy(miss.tensor, tensor->name, sizeof miss.tensor);
  miss.rank = tensor->rank;
  om_tile_coordinates(v->is.c, tile, index, element, miss.index);
  v->is.evidence->wrong_tensor = index;
  v->is.evidence->wrong_element = element;
  v->is.evidence->wrong_tile = *tile;
  v->is.evidence->miss = miss;
  g_autofree char *name = om_element_name(tensor, miss.index);
  return om_conclude(v->outcome, OM_WRONG, "%s %s", name, charge);
}

static om_standard standard_for(const verifying *v, int32_t dtype, int index, bool overflows) {
  const om_probe *probe = v->is.probe;
  uint32_t declared = v->is.declared->flags;
  return (om_standard){
      dtype, v->exact >> index & 1,
      .nan_may_spread = (probe->nonfinite || overflows) && !(probe->no_excuse & OM_SPREADS_NAN) &&
                        declared & (OM_TRANSFORM | OM_SPREADS_NAN),
      .saturates = declared & OM_SATURATES, .narrow = (unsigned)v->is.declared->outputs};
}

/* Replaces the indices in `got` by the values that they select. */
static bool select_values(verifying *v, const om_tile *tile, int index, double *got) {
  om_case part = om_tile_case(v->is.c, tile);
  g_autofree double *x = om_oracle_input(v->is.oracle, tile, 0);
  int64_t stray = part.rules[index]->select(&(om_selection){&part, x, got});
  g_autofree char *charge =
      stray < 0 ? NULL : g_strdup_printf("is %.0f, which is not a valid index there", got[stray]);
  return !charge ||
         accuse(v, tile, index, stray, (om_miss){.value = got[stray], .expected = NAN}, charge);
}

static bool judge_output(verifying *v, const om_tile *tile, int index, const om_answer *answer) {
  const om_case *c = v->is.c;
  om_evidence *evidence = v->is.evidence;
  bool selects = c->rules[index]->select;
  double *got = answer->spare;
  om_tile_gather(c, tile, index, &v->is.outputs[index], got);
  if (selects && !select_values(v, tile, index, got))
    return false;

  int judged_by = selects ? om_case_first_output(c) : index;
  const double *values = answer->values[judged_by], *errors = answer->errors[judged_by];
  om_tensor tensor = om_tile_tensor(c, tile, index);
  int64_t count = om_element_count(&tensor);
  /* In a defined op, one step may overflow and the next take that as its input. */
  bool overflows = c->expansion && v->is.probe->extreme && !om_all_finite(errors, count);
  om_standard standard =
      standard_for(v, selects ? c->tensors[0].dtype : tensor.dtype, index, overflows);
  if (v->is.probe->typical)
    om_measure_width(&evidence->widths[index], &standard, got, values, errors, count);
  om_comparison found = om_compare(&standard, got, values, errors, count);
  if (found.wrong) {
    int64_t i = found.first_wrong;
    evidence->broken_standard = standard;
    g_autofree char *miss = om_describe_miss(&standard, got[i], values[i], errors[i]);
    g_autofree char *charge =
        g_strdup_printf("%s%s (wrong: %" PRId64 " of %" PRId64 " %selements)",
                        selects ? "selects a value that " : "", miss, found.wrong, count,
                        count < om_element_count(&c->tensors[index]) ? "nearby " : "");
    return accuse(v, tile, index, i,
                  (om_miss){.value = got[i],
                            .expected = values[i],
                            .bound = om_allowance(&standard, got[i], values[i], errors[i])},
                  charge);
  }
  evidence->worst_ratio = fmax(evidence->worst_ratio, found.worst_ratio);
  om_power so_far = evidence->power[index];
  om_power power = so_far == OM_ZEROS_FAIL ? so_far : om_power_of(&standard, values, errors, count);
  /* A definition may leave all of an output unspecified, as the logarithm of a negative does. */
  if (c->expansion && v->is.probe->typical && power == OM_ALL_ZERO && errors[0] == INFINITY)
    power = OM_ZEROS_PASS;
  evidence->power[index] = MAX(so_far, power);
  return true;
}

/* Judges the least and the most that each element is in any period. */
static bool judge_remote_output(verifying *v, const om_tile *tile, int index,
                                const om_answer *answer) {
  om_ends ends;
  if (!om_remote_ends(v->is.remote, tile, &v->is.probe->period, index, &ends) ||
      !judge_output(v, tile, index, answer))
    return false;
  if (om_view_same_bits(&ends.least, &ends.most))
    return true;
  /* An output that is held to a narrower type may pass at both ends and not between them. */
  if (v->is.declared->outputs || !om_ends_are_alike(v->is.c, tile, index, &ends))
    return false;
  om_view_copy(&ends.least, &ends.most);
  return judge_output(v, tile, index, answer);
}

static bool judge_tile(const om_tile *tile, void *data) {
  verifying *v = data;
  v->tiles_judged++;
  om_tile original = *tile; /* whose inputs this one repeats */
  for (int axis = 0; axis < v->is.c->axis_count; axis++)
    original.first[axis] %= MAX(v->is.probe->period.count[axis], 1);
  om_answer answer =
      om_oracle_ask(v->is.oracle, &original, v->outputs, v->is.declared, v->narrowing);
  for (int i = 0; i < v->is.c->tensor_count; i++)
    if (v->outputs >> i & 1 &&
        !(v->is.remote ? judge_remote_output : judge_output)(v, tile, i, &answer))
      return false;
  return true;
}

static bool judge_whole(verifying *v, const om_tile *tile) {
  return om_for_small_tiles(v->is.c, tile, v->cut, judge_tile, v);
}

static bool fold_agrees(const verifying *v, const om_fold *fold, int index, const double *values) {
  om_tile small = om_folded_tile(fold);
  om_tensor tensor = om_tile_tensor(v->is.c, &small, index);
  g_autofree double *folded = g_new0(double, om_element_count(&tensor));
  double grid = v->exact >> index & 1 ? 0 : v->is.probe->unit;
  if (!v->is.remote)
    om_fold_tensor(fold, v->is.c, index, &v->is.outputs[index], grid, folded);
  else if (!om_remote_fold(v->is.remote, fold, index, grid, folded))
    return false;
  return om_fold_agrees(folded, values, om_element_count(&tensor), grid);
}

static bool folds_agree(verifying *v, const om_fold *fold) {
  om_answer answer = om_oracle_ask_folded(v->is.oracle, fold);
  for (int i = 0; i < v->is.c->tensor_count; i++)
    if ((v->outputs & v->is.probe->folded) >> i & 1 && !fold_agrees(v, fold, i, answer.values[i]))
      return false;
  return true;
}

/* A fold that disagrees accuses no one: it is halved until the reference can judge the elements. */
static bool judge_folded(verifying *v, const om_tile *tile) {
  const om_case *c = v->is.c;
  if (om_tile_is_small(c, tile, c->free))
    return judge_tile(tile, v);
  g_auto(om_fold) fold = om_fold_new(c, tile, v->is.probe->steps, v->is.seed);
  om_tile folded = om_folded_tile(&fold), halves[2];
  if (!om_tile_is_small(c, &folded, c->free)) {
    om_tile_halve(c, tile, 1U << om_tile_longest(c, &folded, c->free), halves);
    return judge_folded(v, &halves[0]) && judge_folded(v, &halves[1]);
  }
  if (folds_agree(v, &fold))
    return true;
  if (v->is.remote)
    return false;
  om_tile_halve(c, tile, c->free, halves);
  int64_t before = v->tiles_judged;
  return judge_folded(v, &halves[0]) && judge_folded(v, &halves[1]) &&
         (v->tiles_judged > before || judge_whole(v, tile));
}

/* Of those along which the tile is longer than the period, the outermost in memory, or -1. */
static int repeating_axis(const verifying *v, const om_tile *tile) {
  int output = __builtin_ctz(v->outputs), outermost = -1;
  om_view view = om_view_by_axes(v->is.c, output, &v->is.outputs[output]);
  for (int axis = 0; axis < v->is.c->axis_count; axis++)
    if (v->cut >> axis & 1 && tile->count[axis] > v->is.probe->period.count[axis] &&
        (outermost < 0 || view.strides[axis] > view.strides[outermost]))
      outermost = axis;
  return outermost;
}

static bool have_same_bits(const verifying *v, const om_tile *a, const om_tile *b) {
  for (int i = 0; i < v->is.c->tensor_count; i++) {
    if (!(v->outputs >> i & 1))
      continue;
    om_view in_a = om_tile_within(v->is.c, a, i, &v->is.outputs[i]),
            in_b = om_tile_within(v->is.c, b, i, &v->is.outputs[i]);
    if (!om_view_same_bits(&in_a, &in_b))
      return false;
  }
  return true;
}

static bool has_repeating_bits(const verifying *v, const om_tile *tile, int axis) {
  for (int i = 0; i < v->is.c->tensor_count; i++) {
    if (!(v->outputs >> i & 1))
      continue;
    om_view view = om_tile_within(v->is.c, tile, i, &v->is.outputs[i]);
    if (!om_view_repeats(&view, axis, v->is.probe->period.count[axis]))
      return false;
  }
  return true;
}

/* Most kernels give the same bits in every period, and then those after the first are right too. */
static bool judge_repeats(verifying *v, const om_tile *tile) {
  int axis = repeating_axis(v, tile);
  if (axis < 0)
    return judge_whole(v, tile);
  int64_t period = v->is.probe->period.count[axis];
  om_tile first = *tile, next = *tile;
  first.count[axis] = period;
  if (v->is.remote || has_repeating_bits(v, tile, axis))
    return judge_repeats(v, &first);
  for (next.first[axis] = 0; next.first[axis] < tile->count[axis]; next.first[axis] += period) {
    first.count[axis] = next.count[axis] = MIN(period, tile->count[axis] - next.first[axis]);
    if (!(next.first[axis] && have_same_bits(v, &first, &next)) && !judge_repeats(v, &next))
      return false;
  }
  return true;
}

static bool remote_periods_agree(const om_tile *tile, void *data) {
  const verifying *v = data;
  om_ends ends;
  for (int i = 0; i < v->is.c->tensor_count; i++)
    if (v->outputs >> i & 1 &&
        !(om_remote_ends(v->is.remote, tile, &v->is.probe->period, i, &ends) &&
          om_view_same_bits(&ends.least, &ends.most)))
      return false;
  return true;
}

/* If they do not, one of them may have a wrong element outside the samples. */
static bool periods_agree(verifying *v) {
  const om_tile *period = &v->is.probe->period;
  if (v->is.remote)
    return om_tile_is_whole(v->is.c, period) ||
           om_for_small_tiles(v->is.c, period, v->cut, remote_periods_agree, v);
  om_tile tile = om_tile_whole(v->is.c);
  for (int axis; (axis = repeating_axis(v, &tile)) >= 0; tile.count[axis] = period->count[axis])
    if (!has_repeating_bits(v, &tile, axis))
      return false;
  return true;
}

static bool judge_samples(verifying *v, bool may_fold) {
  const om_inquiry *is = &v->is;
  om_tile all = is->only ? *is->only : om_tile_whole(is->c), samples[OM_SAMPLES];
  if (may_fold && is->probe->folded && !is->full)
    return judge_folded(v, &all);
  int count = is->only ? 0 : om_samples(is->c, is->probe, is->seed, samples);
  if (!count || !periods_agree(v))
    return judge_repeats(v, &all);
  for (int i = 0; i < count; i++)
    if (!judge_repeats(v, &samples[i]))
      return false;
  return true;
}

static bool judge_outputs(verifying *v, bool may_fold) {
  const om_inquiry *is = &v->is;
  unsigned present = 0, sums = om_summing_outputs(is->c);
  for (int i = 0; i < is->c->tensor_count; i++)
    present |= is->outputs[i].data ? 1U << i : 0;
  v->outputs = present & ~sums;
  v->cut = om_cut_axes(is->c);
  if (v->outputs && !judge_samples(v, may_fold))
    return false;
  v->outputs = present & sums;
  v->cut = is->c->free;
  if (!v->outputs || !(om_repeating_axes(is->c) & is->c->summed))
    return !v->outputs || judge_samples(v, may_fold);
  /* No sample holds these sums, and with no period they cost more than all that was sampled. */
  om_tile whole = om_tile_whole(is->c);
  return is->probe->redraws_samples || judge_repeats(v, &whole);
}

bool om_verify(const om_inquiry *inquiry, om_outcome *outcome) {
  const om_probe *probe = inquiry->probe;
  verifying v = {*inquiry, outcome,
                 inquiry->declared->flags & probe->inexact_for ? 0 : probe->exact};
  if (judge_outputs(&v, true))
    return true;

  /* Recorded and fixed inputs are as they are, so they are narrowed for the reference instead. */
  static const om_narrowing to_f16 = {11, 15}, to_bf16 = {8, 127};
  unsigned unmet = (unsigned)inquiry->declared->inputs & ~(inquiry->c->fixed ? 0 : probe->narrow);
  if (!unmet || inquiry->remote || outcome->verdict != OM_WRONG)
    return false;
  v.narrowing = unmet & OM_AS_BF16 ? &to_bf16 : &to_f16;
  if (!inquiry->c->fixed) {
    om_outcome_clear(outcome);
    return judge_outputs(&v, false);
  }
  /* A kernel may well not narrow its fixed inputs, so the first failure says more. */
  om_miss first = inquiry->evidence->miss;
  g_auto(om_outcome) second = {0};
  v.outcome = &second;
  bool passes = judge_outputs(&v, false);
  inquiry->evidence->miss = first;
  if (passes)
    om_outcome_clear(outcome);
  return passes;
}

double om_evidence_width(const om_evidence *evidence) {
  double widest = 0;
  for (int i = 0; i < OM_MAX_TENSORS; i++)
    widest = fmax(widest, om_width_of(&evidence->widths[i]));
  return widest;
}

double om_evidence_excess(const om_evidence *evidence) {
  double largest = NAN;
  for (int i = 0; i < OM_MAX_TENSORS; i++)
    largest = fmax(largest, om_excess_of(&evidence->widths[i]));
  return largest;
}

bool om_verify_power(const om_case *c, const om_evidence *evidence, bool each,
                     om_outcome *outcome) {
  int weak = -1;
  bool some_strong = false, flat = om_case_broadcasts(c) || (c->op->is_flat && c->op->is_flat(c));
  for (int i = c->tensor_count - 1; i >= 0; i--) {
    if (evidence->power[i] == OM_ZEROS_PASS && !(c->rules[i]->cancels && flat))
      weak = i;
    some_strong |= evidence->power[i] == OM_ZEROS_FAIL;
    if (each && c->expansion && evidence->widths[i].unjudged > 9 * evidence->widths[i].count)
      return om_conclude(outcome, OM_ERROR,
                         "the check proved nothing: over 90%% of %s is not judged on random inputs",
                         c->tensors[i].name);
  }
  /* Of several gradients, one may rightly be 0 but for rounding. */
  return weak < 0 || (some_strong && (!each || c->op->derived)) ||
         om_conclude(outcome, OM_ERROR,
                     "the check proved nothing: the bound on %s is so wide that zeros would pass",
                     c->tensors[weak].name);
}
