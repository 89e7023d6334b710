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

static bool accuse(verifying *v, om_tile tile, int index, int64_t element, const char *charge) {
  v->is.evidence->wrong_tensor = index;
  v->is.evidence->wrong_tile = tile;
  int64_t coordinates[OM_MAX_RANK];
  om_tensor share = om_tile_tensor(v->is.c, tile, index);
  om_tile_coordinates(v->is.c, tile, &share, index, element, coordinates);
  g_autofree char *name = om_element_name(&v->is.c->tensors[index], coordinates);
  return om_conclude(v->outcome, OM_WRONG, "%s %s", name, charge);
}

/* Replaces the indices in `got` by the values that they select. */
static bool select_values(verifying *v, om_tile tile, int index, double *got) {
  const om_case *c = v->is.c;
  om_tensor tensors[OM_MAX_TENSORS];
  for (int i = 0; i < c->tensor_count; i++)
    tensors[i] = om_tile_tensor(c, tile, i);
  g_autofree double *x = om_oracle_input(v->is.oracle, tile, 0);
  int64_t stray = c->rules[index]->select(&(om_selection){c, tensors, x, got});
  g_autofree char *charge =
      stray < 0 ? NULL : g_strdup_printf("is %.0f, an index that cannot stand there", got[stray]);
  return !charge || accuse(v, tile, index, stray, charge);
}

static bool judge_output(verifying *v, om_tile tile, int index, const om_answer *answer) {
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
  om_standard standard = {selects ? c->tensors[0].dtype : tensor.dtype, v->exact >> index & 1,
                          v->is.probe->nonfinite && v->is.declared->flags & OM_TRANSFORM};
  om_comparison found = om_compare(&standard, got, values, errors, count);
  if (found.wrong) {
    int64_t i = found.first_wrong;
    evidence->broken_standard = standard;
    g_autofree char *miss = om_describe_miss(&standard, got[i], values[i], errors[i]);
    g_autofree char *charge =
        g_strdup_printf("%s%s (wrong: %" PRId64 " of %" PRId64 " elements%s)",
                        selects ? "selects a value that " : "", miss, found.wrong, count,
                        count < om_element_count(&c->tensors[index]) ? " near it" : "");
    return accuse(v, tile, index, i, charge);
  }
  evidence->worst_ratio = fmax(evidence->worst_ratio, found.worst_ratio);
  om_power so_far = evidence->power[index];
  om_power power = so_far == OM_ZEROS_FAIL ? so_far : om_power_of(&standard, values, errors, count);
  evidence->power[index] = MAX(so_far, power);
  return true;
}

static bool judge_tile(verifying *v, om_tile tile) {
  om_answer answer;
  v->tiles_judged++;
  if (!om_oracle_ask(v->is.oracle, tile, v->is.declared, &answer, v->outcome))
    return false;
  for (int i = 0; i < v->is.c->tensor_count; i++)
    if (v->is.outputs[i].data && !judge_output(v, tile, i, &answer))
      return false;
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
  /* The four corners, where a kernel's tails are, and one tile anywhere. */
  for (int sample = 0; sample < 5; sample++) {
    om_tile tile = first;
    bool is_new = true;
    for (int f = 0; f < 2; f++) {
      int64_t last = c->work.extents[f] - tile.count[f];
      tile.first[f] = sample == 4       ? om_random_below(v->is.seed, f, last + 1)
                      : sample >> f & 1 ? last
                                        : 0;
      is_new &= last > 0 || !(sample >> f & 1);
    }
    if (is_new && !judge_tile(v, tile))
      return false;
  }
  return true;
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
    if (evidence->power[i] == OM_ZEROS_PASS && !(c->rules[i]->cancels && om_case_broadcasts(c)))
      weak = i;
    some_strong |= evidence->power[i] == OM_ZEROS_FAIL;
  }
  return weak < 0 || (some_strong && !each) ||
         om_conclude(outcome, OM_ERROR,
                     "the check proved nothing: the bound on %s is so wide that zeros would pass",
                     c->tensors[weak].name);
}
