#include "core/runner/verify.h"

#include <inttypes.h>

#include "core/base/random.h"

#define SAMPLE_FLOPS 0x1p22

typedef struct {
  om_inquiry is;
  om_outcome *outcome;
  unsigned exact; /* for this algorithm */
  int64_t tiles_judged;
} verifying;

static bool accuse(verifying *v, om_tile tile, int index, const om_standard *standard,
                   om_comparison found, const om_answer *answer, int64_t count) {
  const om_tensor *tensor = &v->is.c->tensors[index];
  int64_t i = found.first_wrong;
  v->is.evidence->wrong_tensor = index;
  om_tile_coordinates(v->is.c, tile, index, i, v->is.evidence->wrong_at);
  g_autofree char *element = om_element_name(tensor, v->is.evidence->wrong_at);
  g_autofree char *miss = om_describe_miss(standard, answer->spare[i], answer->values[index][i],
                                           answer->errors[index][i]);
  return om_conclude(v->outcome, OM_WRONG, "%s %s (wrong: %" PRId64 " of %" PRId64 " elements%s)",
                     element, miss, found.wrong, count,
                     count < om_element_count(tensor) ? " near it" : "");
}

static bool judge_tile(verifying *v, om_tile tile) {
  const om_case *c = v->is.c;
  om_evidence *evidence = v->is.evidence;
  om_answer answer;
  v->tiles_judged++;
  if (!om_oracle_ask(v->is.oracle, tile, v->is.declared, &answer, v->outcome))
    return false;
  for (int i = 0; i < c->tensor_count; i++) {
    if (!v->is.outputs[i].data)
      continue;
    om_tensor tensor = om_tile_tensor(c, tile, i);
    om_view got = om_tile_over(c, tile, i, answer.spare);
    om_view output = om_tile_within(c, tile, i, &v->is.outputs[i]);
    om_view_copy(&got, &output);

    int64_t count = om_element_count(&tensor);
    om_standard standard = {tensor.dtype, v->exact >> i & 1,
                            v->is.probe->nonfinite && v->is.declared->flags & OM_TRANSFORM};
    om_comparison found =
        om_compare(&standard, answer.spare, answer.values[i], answer.errors[i], count);
    if (found.wrong)
      return accuse(v, tile, i, &standard, found, &answer, count);
    evidence->worst_ratio = fmax(evidence->worst_ratio, found.worst_ratio);
    if (evidence->power[i] != OM_ZEROS_FAIL) {
      om_power power = om_power_of(&standard, answer.values[i], answer.errors[i], count);
      evidence->power[i] = MAX(evidence->power[i], power);
    }
  }
  return true;
}

static bool judge_whole(verifying *v, om_tile tile) {
  if (om_oracle_takes(v->is.c, tile))
    return judge_tile(v, tile);
  om_tile halves[2];
  om_tile_halve(tile, halves);
  return judge_whole(v, halves[0]) && judge_whole(v, halves[1]);
}

/* Returns false if the reference fails. */
static bool fold_tile(verifying *v, om_tile tile, bool *agrees) {
  const om_probe *probe = v->is.probe;
  uint64_t seed = om_random(om_random(v->is.seed, tile.count[0]), tile.count[1]);
  g_auto(om_fold) fold = om_fold_new(tile, probe->steps, seed);
  om_answer answer;
  if (!om_oracle_ask_folded(v->is.oracle, &fold, &answer, v->outcome))
    return false;
  *agrees = true;
  for (int i = 0; *agrees && i < v->is.c->tensor_count; i++)
    if (v->is.outputs[i].data && probe->folded >> i & 1)
      *agrees = om_fold_agrees(&fold, v->is.c, i, &v->is.outputs[i],
                               v->exact >> i & 1 ? 0 : probe->unit, answer.values[i]);
  return true;
}

/* A fold that disagrees accuses no one: it is halved until the reference can judge the elements. */
static bool judge_folded(verifying *v, om_tile tile) {
  bool agrees;
  if (om_oracle_takes(v->is.c, tile))
    return judge_tile(v, tile);
  if (!fold_tile(v, tile, &agrees))
    return false;
  if (agrees)
    return true;
  om_tile halves[2];
  om_tile_halve(tile, halves);
  int64_t before = v->tiles_judged;
  return judge_folded(v, halves[0]) && judge_folded(v, halves[1]) &&
         (v->tiles_judged > before || judge_whole(v, tile));
}

static bool judge_samples(verifying *v) {
  const om_case *c = v->is.c;
  om_tile first = om_tile_whole(c), halves[2];
  while (!om_oracle_takes(c, first) ||
         (om_tile_flops(c, first) > SAMPLE_FLOPS && first.count[0] * first.count[1] > 1)) {
    om_tile_halve(first, halves);
    first = halves[0];
  }
  om_tile last = first, between = first;
  for (int f = 0; f < 2; f++) {
    last.first[f] = c->work.extents[f] - last.count[f];
    between.first[f] = om_random_below(v->is.seed, f, last.first[f] + 1);
  }
  return judge_tile(v, first) && judge_tile(v, last) && judge_tile(v, between);
}

bool om_verify(const om_inquiry *inquiry, om_outcome *outcome) {
  const om_probe *probe = inquiry->probe;
  verifying v = {*inquiry, outcome,
                 inquiry->declared->flags & probe->inexact_for ? 0 : probe->exact};
  om_tile all = om_tile_whole(inquiry->c);
  if (inquiry->full || probe->coverage == OM_WHOLE || om_oracle_takes(inquiry->c, all))
    return judge_whole(&v, all);
  if (probe->coverage == OM_FOLDED && (v.exact || probe->coarse))
    return judge_folded(&v, all);
  return judge_samples(&v);
}

bool om_verify_power(const om_case *c, const om_evidence *evidence, bool each,
                     om_outcome *outcome) {
  int weak = -1;
  bool some_strong = false;
  for (int i = c->tensor_count - 1; i >= 0; i--) {
    weak = evidence->power[i] == OM_ZEROS_PASS ? i : weak;
    some_strong |= evidence->power[i] == OM_ZEROS_FAIL;
  }
  return weak < 0 || (some_strong && !each) ||
         om_conclude(outcome, OM_ERROR,
                     "the check proved nothing: the bound on %s is so wide that zeros would pass",
                     c->tensors[weak].name);
}
