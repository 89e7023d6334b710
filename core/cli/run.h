/* What `check`, `bench`, `fuzz` and `replay` share: the driver, with its results on the console. */
#pragma once

#include "core/cli/command.h"
#include "core/driver/driver.h"

/* `how` has the command, its source of cases and whether they are recorded. The options give the
 * rest. */
om_exit om_run_command(const om_options *options, om_driver_options how, GError **error);
