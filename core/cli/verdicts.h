/* What `check`, `bench`, `fuzz` and `replay` share: backends opened, cases run, results shown and
 * written. */
#pragma once

#include "core/cli/command.h"

/* Returns om_entry pointers. The options have the seed of a run that is resumed. */
typedef GPtrArray *om_entry_source(const om_options *options, GError **error);

/* With `recorded`, each entry's place is the file to replay. */
om_exit om_judge_entries(const om_options *options, const char *command, om_entry_source *source,
                         bool recorded, GError **error);
