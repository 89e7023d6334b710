/* What `check`, `bench` and `replay` share: backends opened, cases run, results shown and written.
 */
#pragma once

#include "core/cli/command.h"

/* `entries` are om_entry pointers. With `recorded`, each one's place is the file to replay. */
om_exit om_judge_entries(const om_options *options, const char *command, GPtrArray *entries,
                         bool recorded, GError **error);
