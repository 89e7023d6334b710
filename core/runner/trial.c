#include "core/runner/trial.h"

#include "core/base/random.h"
#include "core/probe/narrowing.h"
#include "core/probe/nudge.h"
#include "core/probe/planning.h"
#include "core/proxy/inspection.h"
#include "core/runner/diagnose.h"
#include "core/runner/inputs.h"

bool om_takes_part(const om_candidate *candidate, const om_probe *probe) {
  const om_result *result = candidate->result;
  return om_is_in_play(candidate) && (unsigned)om_assumed(candidate).inputs == probe->narrow &&
         om_probe_suits(probe,
                        result->declared.flags | (result->right_if.flags & ~probe->no_excuse));
}

void om_trial_begin(om_trial *trial, int round) {
  om_stage_begin(&trial->stage, round);
  trial->probe_seed = om_random(trial->seed, round);
  trial->nudges = 0;
  for (int i = 0; i < trial->c->tensor_count; i++)
    trial->inputs[i] = om_stage_input(&trial->stage, i);
}

/* Puts the fixed inputs back, over what a probe has drawn. */
static void restore_fixed(om_trial *trial) {
  for (int i = 0; i < trial->c->tensor_count; i++)
    if (trial->c->fixed >> i & 1)
      om_view_copy(&trial->inputs[i], &trial->task->examples->fixed[i]);
}

om_probe om_trial_load_examples(om_trial *trial, unsigned narrow) {
  om_probe probe = {0};
  if (!trial->error)
    om_recording_load(trial->task->examples, trial->inputs, &probe, &trial->error);
  for (int i = 0; i < trial->c->tensor_count; i++)
    if (om_inputs_of(trial->c) >> i & 1)
      om_narrow(&trial->inputs[i], narrow);
  g_strlcpy(probe.name, "examples", sizeof probe.name);
  probe.turns = !trial->error;
  probe.typical = false;
  return probe;
}

void om_trial_draw(om_trial *trial, const om_probe *probe, int turn, int round) {
  om_trial_begin(trial, round);
  trial->narrow = probe->narrow;
  if (probe->recorded) {
    om_trial_load_examples(trial, probe->narrow);
  } else {
    om_make_inputs(trial->oracle, trial->c, probe, turn, trial->probe_seed, trial->inputs);
    restore_fixed(trial);
  }
  om_oracle_begin(trial->oracle, trial->c, trial->inputs, probe);
}

/* Runs it, and holds it to its own memory. */
static bool run(om_trial *trial, om_candidate *candidate, const om_job *job) {
  om_outcome *outcome = &candidate->result->outcome;
  bool ran = om_plan_run(&candidate->plan, job, &candidate->last_ns, outcome);
  g_autofree char *damage = om_stage_inspect(&trial->stage, &candidate->plan, job);
  /* A long overrun ends at an inaccessible page, and the overrun is the news. */
  if (damage && outcome->verdict == OM_CRASH)
    return om_conclude(outcome, OM_WRONG, "%s; then, %s", damage, outcome->reason);
  return ran && (!damage || om_conclude(outcome, OM_WRONG, "%s", damage));
}

/* Brings the outputs to the host, if they are not there. */
static bool fetch(om_trial *trial, om_candidate *candidate) {
  return !candidate->plan.outputs_stay ||
         om_plan_fetch(&candidate->plan, &trial->stage.job, &candidate->result->outcome);
}

static void view_outputs(const om_trial *trial, om_view *outputs) {
  for (int i = 0; i < trial->c->tensor_count; i++)
    if (trial->c->tensors[i].access & OM_WRITE)
      outputs[i] = om_stage_output(&trial->stage, i);
}

static om_inquiry inquiry_for(om_trial *trial, const om_probe *probe, const om_view *outputs,
                              const om_declarations *declared, om_evidence *evidence) {
  return (om_inquiry){.oracle = trial->oracle,
                      .c = trial->c,
                      .probe = probe,
                      .seed = trial->probe_seed,
                      .full = trial->full,
                      .outputs = outputs,
                      .declared = declared,
                      .evidence = evidence,
                      .only = trial->nudges ? &trial->near_nudge : NULL};
}

bool om_trial_judge(om_trial *trial, om_candidate *candidate, const om_probe *probe,
                    const om_view *outputs, const om_job *job) {
  om_outcome *outcome = &candidate->result->outcome;
  om_evidence *evidence = &candidate->evidence;
  om_declarations assumed = om_assumed(candidate);
  om_inquiry inquiry = inquiry_for(trial, probe, outputs, &assumed, evidence);
  if (om_verify(&inquiry, outcome) || outcome->verdict != OM_WRONG)
    return outcome->verdict == OM_PASS;
  candidate->explicable = true;
  candidate->result->miss = evidence->miss;
  g_strlcpy(candidate->result->miss.probe, probe->name, sizeof evidence->miss.probe);
  g_autofree char *cause =
      trial->task->only_verdicts || !job
          ? NULL
          : om_diagnose(&inquiry, om_stage_poison(&trial->stage, job, evidence->wrong_tensor));
  if (cause)
    om_conclude(outcome, OM_WRONG, "%s; %s", outcome->reason, cause);
  return false;
}

/* A device can acquit, but only the host accuses. */
static bool passes_on_device(om_trial *trial, om_candidate *candidate, const om_probe *probe,
                             const om_view *outputs) {
  om_evidence evidence = candidate->evidence;
  om_declarations assumed = om_assumed(candidate);
  om_inquiry inquiry = inquiry_for(trial, probe, outputs, &assumed, &evidence);
  inquiry.remote =
      &(om_remote){trial->c, &trial->stage, &candidate->plan, &candidate->result->outcome};
  g_auto(om_outcome) doubt = {0};
  if (!om_verify(&inquiry, &doubt))
    return false;
  candidate->evidence = evidence;
  return true;
}

static bool judge(om_trial *trial, om_candidate *candidate, const om_probe *probe,
                  const om_job *job) {
  om_view outputs[OM_MAX_TENSORS] = {0};
  view_outputs(trial, outputs);
  if (candidate->plan.outputs_stay && passes_on_device(trial, candidate, probe, outputs))
    return true;
  return candidate->result->outcome.verdict == OM_PASS && fetch(trial, candidate) &&
         om_trial_judge(trial, candidate, probe, outputs, job);
}

static om_job arm(om_trial *trial, const om_candidate *candidate, bool repeat) {
  return om_stage_arm(&trial->stage, &candidate->plan, candidate->result->workspace, repeat);
}

/* Only digests are kept, so it takes more runs to find an element that changes. */
static char *find_change(om_trial *trial, om_candidate *candidate) {
  enum { TRIES = 8 };
  char *change = NULL;
  om_stage_keep_outputs(&trial->stage);
  for (int i = 0; !change && i < TRIES; i++) {
    om_job job = arm(trial, candidate, i % 2);
    if (!run(trial, candidate, &job) || !fetch(trial, candidate))
      return NULL;
    change = om_stage_compare_outputs(&trial->stage);
  }
  return change ? change : g_strdup("further runs all agreed with the second");
}

static bool repeat(om_trial *trial, om_candidate *candidate, const om_probe *probe) {
  om_outcome *outcome = &candidate->result->outcome;
  bool bitwise = !(om_assumed(candidate).flags & OM_NONDETERMINISTIC);
  uint32_t first, second;
  if (bitwise && !om_stage_digest(&trial->stage, &candidate->plan, &first, outcome))
    return false;
  om_job job = arm(trial, candidate, true);
  if (!run(trial, candidate, &job))
    return false;
  if (!bitwise)
    return judge(trial, candidate, probe, &job);
  for (bool on_device = true; on_device;) { /* the host has the last word */
    on_device = candidate->plan.outputs_stay;
    if (!om_stage_digest(&trial->stage, &candidate->plan, &second, outcome))
      return false;
    if (first == second)
      return true;
    if (!fetch(trial, candidate))
      return false;
  }
  g_autofree char *change = find_change(trial, candidate);
  candidate->explicable = change;
  return change && om_conclude(outcome, OM_WRONG,
                               "a second run on the same inputs gave other bits, and it does not "
                               "declare nondeterministic: %s",
                               change);
}

bool om_trial_distract(om_trial *trial, om_candidate *candidate) {
  return om_stage_run_on_zeros(&trial->stage, &candidate->plan, candidate->result->workspace,
                               &candidate->result->outcome);
}

void om_trial_examine(om_trial *trial, om_candidate *candidate, const om_probe *probe,
                      int64_t calls) {
  om_outcome *outcome = &candidate->result->outcome;
  if (!om_plan_prepare(&candidate->plan, outcome))
    return;
  bool ok = !calls || om_trial_distract(trial, candidate);
  om_job job = arm(trial, candidate, false);
  job.calls = MAX(calls, 1);
  job.poisons = !calls;
  ok = ok && run(trial, candidate, &job) && judge(trial, candidate, probe, &job) &&
       (!probe->typical || repeat(trial, candidate, probe));
  if (ok || outcome->verdict == OM_UNSUPPORTED_CASE)
    return;
  om_stage_touch(&trial->stage); /* it may have spoilt anything that its worker keeps */
  om_conclude(outcome, outcome->verdict, "probe \"%s\": %s", probe->name, outcome->reason);
  g_strlcpy(candidate->result->miss.probe, probe->name, sizeof candidate->result->miss.probe);
  om_view outputs[OM_MAX_TENSORS] = {0};
  if (outcome->verdict == OM_WRONG && trial->task->save_to && fetch(trial, candidate))
    view_outputs(trial, outputs);
  if (trial->task->save_to && !trial->error)
    om_recording_save(trial->task->save_to, trial->c, probe, trial->inputs, outputs,
                      candidate->result, &trial->error);
}

om_probe om_trial_nudge(om_trial *trial, int index, bool changes) {
  uint64_t seed = om_random(trial->probe_seed, trial->nudges++);
  om_probe probe = om_nudge(trial->c, index, seed, trial->narrow, changes, &trial->inputs[index],
                            &trial->near_nudge);
  om_stage_touch(&trial->stage);
  om_oracle_begin(trial->oracle, trial->c, trial->inputs, &probe);
  return probe;
}

void om_trial_nudge_each(om_trial *trial, const om_probe *present, const char *when) {
  unsigned inputs = om_inputs_to_nudge(trial->c, trial->full);
  for (int index = 0; index < trial->c->tensor_count; index++) {
    if (!(inputs >> index & 1))
      continue;
    om_probe probe = om_trial_nudge(trial, index, true);
    g_strlcat(probe.name, when, sizeof probe.name);
    for (int i = 0; i < trial->count; i++)
      if (present ? om_takes_part(&trial->candidates[i], present)
                  : om_is_in_play(&trial->candidates[i])) {
        om_candidate *each = &trial->candidates[i];
        om_trial_examine(trial, each, &probe, 0);
        each->nudged_ns = fmax(trial->nudges > 1 ? each->nudged_ns : 0, each->last_ns);
      }
  }
}
