/* A trial whose inputs come from its task's recording. Trouble with the file ends up in its
 * `error`.
 */
#pragma once

#include "core/runner/trial.h"

/* Runs and judges each candidate that stands. */
void om_replay(om_trial *trial);

/* Gives the result the verdict on the recording's own outputs. */
void om_judge_stored(om_trial *trial, om_result *result);
