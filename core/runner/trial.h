/* One case on its stage, with every algorithm that is tried on it. */
#pragma once

#include "core/proxy/stage.h"
#include "core/runner/runner.h"
#include "core/runner/verify.h"

typedef struct om_failure {
  om_outcome outcome;
  om_miss miss;
} om_failure;

typedef struct om_candidate {
  om_result *result; /* not owned. It is judged as if it declared its `right_if` too */
  om_plan plan;
  om_evidence evidence;
  double last_ns, nudged_ns; /* its last examined run, and the slowest of the last nudges */
  bool explicable;           /* it failed in a way that a habit could cause */
  om_failure first_failure;  /* while it is judged under habits that it does not declare */
  int failed_round;          /* 1 + the last in which it failed; else 0 */
  bool rests;                /* while others are tried again */
} om_candidate;

typedef struct om_trial {
  const om_case *c;
  om_oracle *oracle;
  uint64_t seed;
  bool full;
  om_stage stage;
  om_view inputs[OM_MAX_TENSORS];
  om_candidate *candidates;
  int count;
  int rounds; /* sets of inputs so far, whether or not anyone took part */
  uint64_t probe_seed;
  unsigned narrow;    /* as the present probe's */
  int nudges;         /* of the present inputs */
  om_tile near_nudge; /* all that is judged after one */
  const om_task *task;
  GError *error; /* from reading a recording, or saving one */
} om_trial;

static inline bool om_is_in_play(const om_candidate *candidate) {
  return candidate->result->outcome.verdict == OM_PASS && !candidate->rests;
}

static inline om_declarations om_assumed(const om_candidate *candidate) {
  om_declarations all = candidate->result->declared;
  om_declarations_add(&all, &candidate->result->right_if);
  return all;
}

/* Whether it stands, and should get these inputs. */
bool om_takes_part(const om_candidate *candidate, const om_probe *probe);

/* Clears the stage for new inputs, which the caller then writes through `inputs`. The round
 * alone chooses their seed and poison, so a failure repeats whoever else takes part. */
void om_trial_begin(om_trial *trial, int round);

/* Writes the task's examples through `inputs`, and gives the probe that stands for them. */
om_probe om_trial_load_examples(om_trial *trial, unsigned narrow);

/* Begins, and draws the probe's inputs. */
void om_trial_draw(om_trial *trial, const om_probe *probe, int turn, int round);

/* Judges outputs that the candidate has left, or with no job, that a recording holds. */
bool om_trial_judge(om_trial *trial, om_candidate *candidate, const om_probe *probe,
                    const om_view *outputs, const om_job *job);

/* Runs the candidate on the present inputs, and judges what it leaves. If `calls` is not 0, it runs
 * as in a timed turn: that many times, over its own leftovers in the workspace. */
void om_trial_examine(om_trial *trial, om_candidate *candidate, const om_probe *probe,
                      int64_t calls);

/* Writes one element of this input, as om_nudge does, and gives the probe by which to judge a run.
 */
om_probe om_trial_nudge(om_trial *trial, int index, bool changes);

/* Nudges each input in turn, and examines the candidates, which have just run on the present ones.
 * If `present` is not NULL, only those do that took part in it. `when` ends the probes' names. */
void om_trial_nudge_each(om_trial *trial, const om_probe *present, const char *when);

/* Runs the candidate on zeros and judges nothing, so that it has a past to be misled by. */
bool om_trial_distract(om_trial *trial, om_candidate *candidate);

/* Times the candidates that still stand, and then examines them once more. */
void om_trial_time(om_trial *trial, const om_run_options *options);
