/* Cutting a failing case down to a smallest one that still fails. */
#pragma once

#include "core/runner/runner.h"

/* Gives the text of the smallest case that it finds within the time on which this backend's
 * algorithm still fails, which may be the case's own. The caller frees it. */
char *om_shrink(om_runner *runner, const om_case *c, const om_result *failure, double seconds);

/* Runs the algorithm on the task once more, and records in `save_to` the inputs that it fails on,
 * with its outputs. Sets no error if it does not fail this time. */
bool om_save_failure(om_runner *runner, om_task task, const om_result *failure, GError **error);
