/* The cases of the fused partitions that oneDNN's graph interface logs. */
#pragma once

#include "core/import/imported.h"

/* The columns that describe a partition in a line of the log. */
enum {
  OM_GRAPH_ID,
  OM_GRAPH_KIND,
  OM_GRAPH_OPS,
  OM_GRAPH_FORMATS,
  OM_GRAPH_TENSORS,
  OM_GRAPH_COLUMNS
};

void om_onednn_import_graph(om_imported *imported, char *const *columns);
