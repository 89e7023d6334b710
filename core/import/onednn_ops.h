/* The cases that oneDNN's primitives stand for. */
#pragma once

#include "core/import/imported.h"

/* The columns that describe a primitive in a line of the log. */
enum {
  OM_ONEDNN_PRIMITIVE,
  OM_ONEDNN_KERNEL,
  OM_ONEDNN_PASS,
  OM_ONEDNN_TENSORS,
  OM_ONEDNN_ATTRIBUTES,
  OM_ONEDNN_DETAILS,
  OM_ONEDNN_PROBLEM,
  OM_ONEDNN_COLUMNS
};

/* `name` may be NULL. */
void om_onednn_import(om_imported *imported, char *const *columns, const char *name);
