#include "core/runner/replay.h"

#include "core/runner/retrial.h"

static bool load(om_trial *trial, int round, om_probe *probe) {
  om_trial_begin(trial, round);
  if (trial->error ||
      !om_recording_load(trial->task->recording, trial->inputs, probe, &trial->error))
    return false;
  if (round == 0)
    om_oracle_begin(trial->oracle, trial->c, trial->inputs, probe);
  return true;
}

static bool takes(om_candidate *candidate, const om_probe *probe) {
  return om_is_in_play(candidate) &&
         (om_probe_suits(probe, candidate->result->declared.flags) ||
          om_conclude(&candidate->result->outcome, OM_UNSUPPORTED_CASE,
                      "it declares drops_nan, and the recorded inputs are not all finite"));
}

/* The second time is in another place and after other inputs, for a plan that keeps a pointer or an
 * answer. */
void om_replay(om_trial *trial) {
  om_probe probe;
  for (int round = 0; round < 2 && trial->count && load(trial, round, &probe); round++)
    for (om_candidate *each = trial->candidates; each < trial->candidates + trial->count; each++)
      if (takes(each, &probe) && (round == 0 || om_trial_distract(trial, each)))
        om_trial_examine(trial, each, &probe, 0);
}

static void hear_stored(om_trial *trial) {
  const om_recording *recording = trial->task->recording;
  g_autoptr(GPtrArray) buffers = g_ptr_array_new_with_free_func(g_free);
  om_view outputs[OM_MAX_TENSORS] = {0};
  om_probe probe;
  bool ok = load(trial, 0, &probe);
  for (int i = 0; ok && i < trial->c->tensor_count; i++)
    if (recording->outputs >> i & 1) {
      const om_tensor *tensor = &trial->c->tensors[i];
      outputs[i] =
          om_view_dense(tensor, tensor->dtype, om_recording_output(recording, i, &trial->error));
      g_ptr_array_add(buffers, outputs[i].data);
      ok = outputs[i].data;
    }
  if (ok && takes(trial->candidates, &probe))
    om_trial_judge(trial, trial->candidates, &probe, outputs, NULL);
}

void om_judge_stored(om_trial *trial, om_result *result) {
  om_candidate stored = {result}, *others = trial->candidates;
  int count = trial->count;
  result->declared = trial->task->recording->declared;
  trial->candidates = &stored;
  trial->count = 1;
  om_trial_decide(trial, hear_stored);
  om_uphold_failure(&stored);
  result->error_ratio = stored.evidence.worst_ratio;
  result->bound_width = om_evidence_width(&stored.evidence);
  trial->candidates = others;
  trial->count = count;
}
