/* Trying failed algorithms again under declarations that they do not make, to tell a habit from a
 * bug. */
#pragma once

#include "core/runner/trial.h"

/* Judges each candidate that stands, from the start. */
typedef void om_hearing(om_trial *trial);

/* Hears all the candidates, and then the failed ones again. One that some habits explain then
 * stands, under its result's `right_if`. Any other is left with the failure that none explains. */
void om_trial_decide(om_trial *trial, om_hearing *hear);

/* Once the trial is over: gives such a candidate its first failure back, unless it has a new one.
 */
void om_uphold_failure(om_candidate *candidate);
