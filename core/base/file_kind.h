/* Telling the user that a file is of another kind than the one that was wanted. */
#pragma once

#include "core/base/error.h"

typedef enum {
  OM_SUITE_FILE,
  OM_RESULTS_FILE,
  OM_TABLE_FILE,
  OM_RECORDING_FILE,
  OM_PLUGIN_FILE,
  OM_IMPORTABLE_FILE,
} om_file_kind;

/* Call it once the file has failed to be read as `wanted`. If it is plainly something else, or a
 * folder, the error is replaced by one that says so. It is always false. */
bool om_explain_wrong_kind(const char *path, om_file_kind wanted, GError **error);
