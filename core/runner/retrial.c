#include "core/runner/retrial.h"

#include "core/base/text.h"
#include "core/runner/habits.h"

typedef struct {
  om_search search;
  bool open;
  om_evidence evidence; /* of its last pass */
} appeal;

static void swap_failures(om_candidate *candidate) {
  om_failure held = candidate->first_failure;
  candidate->first_failure = (om_failure){candidate->result->outcome, candidate->result->miss};
  candidate->result->outcome = held.outcome;
  candidate->result->miss = held.miss;
}

static void forget_failure(om_result *result) {
  om_outcome_clear(&result->outcome);
  result->miss = (om_miss){0};
}

/* Keeps the present failure, or else the first one. */
static void settle(om_candidate *candidate, bool keeps_present) {
  if (keeps_present)
    swap_failures(candidate);
  forget_failure(candidate->result);
  swap_failures(candidate);
  candidate->result->right_if = (om_declarations){0};
}

static void assume(om_candidate *candidate, const om_search *search) {
  forget_failure(candidate->result);
  candidate->result->right_if = om_search_guess(search);
  candidate->evidence = (om_evidence){0};
}

static bool fails_as_at_first(const om_candidate *candidate) {
  const om_miss *then = &candidate->first_failure.miss, *now = &candidate->result->miss;
  return candidate->result->outcome.verdict == OM_WRONG && om_same(then->probe, now->probe) &&
         om_same(then->tensor, now->tensor) &&
         memcmp(then->index, now->index, sizeof now->index) == 0;
}

static void weigh(const om_trial *trial, om_candidate *candidate, appeal *a) {
  bool passed = om_is_in_play(candidate), hopeless = !passed && a->search.phase == OM_TRYING_ALL;
  a->evidence = passed ? candidate->evidence : a->evidence;
  if (a->search.phase == OM_TRYING_NONE)
    passed = !fails_as_at_first(candidate);
  /* With no need of the narrowest, the broadest will do. */
  a->open = !trial->task->only_verdicts && om_search_advance(&a->search, passed);
  /* At the same element, the first failure has the tighter bound. On a recording, it is also the
   * only one whose reference had the inputs as they are, and not narrowed. */
  bool is_narrowed = trial->task->recording && candidate->result->right_if.inputs &&
                     candidate->result->outcome.verdict == OM_WRONG;
  if (hopeless) {
    settle(candidate, om_is_failure(candidate->result->outcome.verdict) &&
                          !fails_as_at_first(candidate) && !is_narrowed);
  } else if (!a->open) {
    assume(candidate, &a->search);
    candidate->evidence = a->evidence;
    if (!candidate->result->right_if.flags ||
        !om_verify_power(trial->c, &a->evidence, !trial->task->recording,
                         &candidate->result->outcome))
      settle(candidate, false);
  }
}

static void retry_failures(om_trial *trial, om_hearing *hear) {
  g_autofree appeal *appeals = g_new0(appeal, trial->count);
  int open = 0;
  for (int i = 0; i < trial->count; i++) {
    om_candidate *each = &trial->candidates[i];
    if (each->result->outcome.verdict != OM_WRONG || !each->explicable)
      continue;
    appeals[i] =
        (appeal){om_search_new(trial->c, each->result->miss.value,
                               om_evidence_excess(&each->evidence), trial->task->recording),
                 .open = true};
    swap_failures(each);
    open++;
  }
  /* All take each step together, and so share the inputs and the reference's work. */
  while (open) {
    for (int i = 0; i < trial->count; i++) {
      trial->candidates[i].rests = !appeals[i].open;
      if (appeals[i].open)
        assume(&trial->candidates[i], &appeals[i].search);
    }
    hear(trial);
    for (int i = 0; i < trial->count; i++) {
      trial->candidates[i].rests = false;
      if (appeals[i].open) {
        weigh(trial, &trial->candidates[i], &appeals[i]);
        open -= !appeals[i].open;
      }
    }
  }
}

void om_trial_decide(om_trial *trial, om_hearing *hear) {
  hear(trial);
  for (om_candidate *each = trial->candidates; each < trial->candidates + trial->count; each++)
    if (om_is_in_play(each))
      om_verify_power(trial->c, &each->evidence, !trial->task->recording, &each->result->outcome);
  retry_failures(trial, hear);
}

void om_uphold_failure(om_candidate *candidate) {
  if (candidate->first_failure.outcome.verdict == OM_PASS)
    return;
  om_declarations habits = candidate->result->right_if;
  bool stands = om_is_in_play(candidate);
  settle(candidate, !stands);
  if (stands)
    candidate->result->right_if = habits;
}
