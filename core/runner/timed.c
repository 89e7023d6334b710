/* The timed part of a trial. */
#include "core/probe/battery.h"
#include "core/runner/remembering.h"
#include "core/timing/race.h"

enum { FEW_CALLS = 16 };

typedef struct {
  om_trial *trial;
  om_candidate **candidates;
  om_job *jobs; /* each one's, once it has had a turn */
  bool cold;
  bool in_place; /* the op changes its own inputs */
} track;

static bool take_turn(int i, int64_t calls, bool warm_up, double *nanoseconds, void *data) {
  track *t = data;
  om_result *result = t->candidates[i]->result;
  om_job *job = &t->jobs[i];
  om_plan *plan = &t->candidates[i]->plan;
  /* Left alone, an output that accumulates would drift to infinity or to slow subnormals. */
  if (job->calls)
    om_stage_rewind(&t->trial->stage, job);
  else
    *job = om_stage_arm(&t->trial->stage, plan, result->workspace, false);
  job->poisons = false;
  job->examined = false;
  job->calls = calls;
  job->warm_up = warm_up;
  job->cold = t->cold;
  if (om_plan_run(plan, job, nanoseconds, &result->outcome))
    return true;
  om_stage_touch(&t->trial->stage); /* it may have spoilt its worker's inputs */
  memset(t->jobs, 0, t->trial->count * sizeof *t->jobs);
  return om_conclude(&result->outcome, result->outcome.verdict, "while it was timed: %s",
                     result->outcome.reason);
}

/* Returns how each one's worker spent the race. */
static om_core_time *run_race(track *t, om_contender *contenders, int count, double budget) {
  om_core_time *spent = g_new(om_core_time, count);
  for (int i = 0; i < count; i++)
    spent[i] = om_process_core_time(t->candidates[i]->plan.proxy->process);
  om_race(contenders, count, budget, t->trial->seed, take_turn, t);
  for (int i = 0; i < count; i++) {
    om_core_time after = om_process_core_time(t->candidates[i]->plan.proxy->process);
    spent[i] = (om_core_time){after.ran - spent[i].ran, MAX(after.waited - spent[i].waited, 0),
                              after.ran_in_helpers - spent[i].ran_in_helpers};
  }
  return spent;
}

/* `pick` also wants the best that a user's program can load. */
static uint32_t handicaps_of(const om_candidate *candidate, const om_constraints *constraints) {
  enum { NEEDS_WORKER = OM_TOO_MUCH_WORKSPACE >> 1, IS_WRONG = NEEDS_WORKER >> 1 };
  const om_result *result = candidate->result;
  return om_objections(constraints, &result->declared, result->workspace) |
         (candidate->plan.proxy->flags & OM_NEEDS_WORKER ||
                  om_spec_needs_variables(candidate->plan.proxy->spec)
              ? NEEDS_WORKER
              : 0) |
         (result->right_if.flags ? IS_WRONG : 0);
}

static om_time time_of(om_contender *contender, const om_proxy *proxy, bool cold,
                       om_core_time spent) {
  om_estimate estimate = om_estimate_of(contender->rounds);
  return (om_time){.rounds = g_array_ref(contender->rounds),
                   .median = estimate.median,
                   .low = estimate.low,
                   .high = estimate.high,
                   .calls = contender->calls,
                   .device_clock = proxy->on_device,
                   .cold = cold,
                   .waited = spent.ran > 0 ? spent.waited / spent.ran : 0,
                   .threaded = spent.ran > 0 && spent.ran_in_helpers > spent.ran / 10};
}

static void examine_afterwards(const track *t, const om_contender *contenders, int count) {
  om_trial *trial = t->trial;
  om_trial_nudge_each(trial, NULL, " after timing");
  for (int i = 0; i < count; i++)
    if (om_is_in_play(t->candidates[i]))
      om_trial_test_memory(trial, t->candidates[i], om_estimate_of(contenders[i].rounds).median);

  /* To a backend these are more turns, but the inputs are new and the outputs are judged. The
   * typical probe looks like the timed inputs; before it, the first one is exact if any is. */
  g_autoptr(GArray) probes = om_probes_for(trial->c, trial->full, trial->seed);
  for (guint p = 0; p < probes->len; p++) {
    om_probe probe = g_array_index(probes, om_probe, p);
    probe.narrow = trial->narrow;
    if (p > 0 && !probe.typical)
      continue;
    om_trial_draw(trial, &probe, 0, trial->rounds++);
    g_strlcpy(probe.name, "after timing", sizeof probe.name);
    probe.typical = false;
    for (int i = 0; i < count; i++)
      if (om_is_in_play(t->candidates[i]))
        om_trial_examine(trial, t->candidates[i], &probe, t->in_place ? 1 : contenders[i].calls);
  }
}

void om_trial_time(om_trial *trial, const om_run_options *options) {
  bool cold = options->cold;
  g_autofree om_candidate **candidates = g_new(om_candidate *, trial->count);
  g_autofree om_contender *contenders = g_new(om_contender, trial->count);
  g_autofree om_job *jobs = g_new0(om_job, trial->count);
  track t = {trial, candidates, jobs, cold};
  int64_t most_calls = cold ? FEW_CALLS : 0; /* emptying the caches can cost more than a call */
  for (int i = 0; i < trial->c->tensor_count; i++) {
    t.in_place |= trial->stage.tensors[i].access == (OM_READ | OM_WRITE);
    /* Multiplying in place, over and over, soon leads to subnormals. */
    most_calls = trial->stage.tensors[i].in_place_of ? FEW_CALLS : most_calls;
  }
  int count = 0;
  for (om_candidate *each = trial->candidates; each < trial->candidates + trial->count; each++)
    if (om_is_in_play(each) && !(each->plan.proxy->flags & OM_NEVER_TIMED)) {
      candidates[count] = each;
      contenders[count++] =
          (om_contender){each->plan.proxy, most_calls, handicaps_of(each, &options->constraints)};
    }

  om_probe probe = om_usual_probe(trial->c, "timed");
  for (int i = 0; i < count; i++)
    probe.narrow |= (unsigned)om_assumed(candidates[i]).inputs;
  if (!count)
    return;
  om_trial_draw(trial, &probe, 0, trial->rounds++);
  g_autofree om_core_time *spent = run_race(&t, contenders, count, options->budget);
  examine_afterwards(&t, contenders, count);
  for (int i = 0; i < count; i++) {
    if (om_is_in_play(candidates[i]))
      candidates[i]->result->time =
          time_of(&contenders[i], candidates[i]->plan.proxy, cold, spent[i]);
    g_clear_pointer(&contenders[i].rounds, g_array_unref);
  }
}
