/* Making a suite from ONNX models and from the logs of cuDNN and oneDNN. */
#pragma once

#include "core/import/imported.h"

typedef struct om_import {
  om_suite suite;     /* of all the files; it may be empty */
  GPtrArray *imports; /* an om_imported for each file */
} om_import;

/* `files`, in which "-" is standard input, and `withs`, which are NAME=SIZE, end with NULL. */
om_import *om_import_files(char **files, char **withs, GError **error);
void om_import_free(om_import *import);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_import, om_import_free)
