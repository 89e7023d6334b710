#include "core/runner/remembering.h"

#include "core/base/text.h"
#include "core/probe/nudge.h"
#include "core/timing/statistics.h"

#define MUCH_SLOWER 1.5

/* The two calls of a pair differ only in their inputs, so noise makes either the slower as often.
 * It then fakes this result less than once in ten million, however strong it is. */
enum { PAIRS = 32, PAIRS_TO_AN_EXCEPTION = 16, REPEATS = 3 };

static bool run_unexamined(om_trial *trial, om_candidate *candidate, int64_t calls,
                           double *nanoseconds) {
  om_stage_touch(&trial->stage); /* so that as much is moved whether or not the inputs are new */
  om_job job = om_stage_arm(&trial->stage, &candidate->plan, candidate->result->workspace, false);
  job.poisons = job.examined = false;
  job.calls = calls;
  return om_plan_run(&candidate->plan, &job, nanoseconds, &candidate->result->outcome);
}

/* Times one call after several. In between, one element of each input is written even if it does
 * not change, since the write alone costs a short call a miss in the cache. */
static bool time_after_repeats(om_trial *trial, om_candidate *candidate, bool changes,
                               GArray *times) {
  double nanoseconds;
  if (!run_unexamined(trial, candidate, REPEATS, &nanoseconds))
    return false;
  unsigned inputs = om_inputs_to_nudge(trial->c, trial->full);
  for (int i = 0; i < trial->c->tensor_count; i++)
    if (inputs >> i & 1)
      om_trial_nudge(trial, i, changes);
  if (!run_unexamined(trial, candidate, 1, &nanoseconds))
    return false;
  g_array_append_vals(times, &(double){fmax(nanoseconds, 1)}, 1);
  return true;
}

void om_trial_test_memory(om_trial *trial, om_candidate *candidate, double timed_ns) {
  /* A device's clock is not read while a run is examined. */
  if (!candidate->plan.proxy->on_device && candidate->nudged_ns < MUCH_SLOWER * timed_ns)
    return;
  g_autoptr(GArray) seen = g_array_new(FALSE, FALSE, sizeof(double)),
                    unseen = g_array_new(FALSE, FALSE, sizeof(double));
  for (int pair = 0, exceptions = 0; pair < PAIRS; pair++) {
    if (!time_after_repeats(trial, candidate, false, seen) ||
        !time_after_repeats(trial, candidate, true, unseen))
      return;
    exceptions +=
        g_array_index(unseen, double, pair) < MUCH_SLOWER * g_array_index(seen, double, pair);
    if (exceptions > 1 + pair / PAIRS_TO_AN_EXCEPTION)
      return;
  }
  g_autofree char *fast = om_format_duration(om_estimate_of(seen).median),
                  *slow = om_format_duration(om_estimate_of(unseen).median);
  om_conclude(&candidate->result->outcome, OM_WRONG,
              "it remembers work from one call to the next: it takes %s on inputs that it has just "
              "seen, and %s once an element of each has changed",
              fast, slow);
}
