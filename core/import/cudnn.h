/* Reading cuDNN's API log, so that each execution counts once, however often it is logged. */
#pragma once

#include "core/import/cudnn_call.h"

typedef struct om_cudnn_log {
  om_imported *ran, *planned;
  om_cudnn_call call;
  enum { OM_BETWEEN_RECORDS, OM_SKIMMING, OM_GATHERING, OM_DISTRUSTING } state;
  int64_t start;     /* the line of the record at hand */
  bool described;    /* whether the last execution's own record said what it ran */
  int64_t bare_line; /* of the last execution if it did not, else 0 */
  guint prefix;      /* a hash of what stands before a record's fields; 0 before the first */
  bool owes_end;     /* whether a record that another broke into has yet to end */
  bool unmarked;     /* whether another logger took the marks off the record at hand */
  bool awaits_json;  /* whether the last plan came as a record, which its JSON repeats */
} om_cudnn_log;

om_cudnn_log om_cudnn_begin(om_imported *imported);

/* Returns whether cuDNN wrote the line. */
bool om_cudnn_read(om_cudnn_log *log, const char *line, int64_t number);

/* Adds the graphs that were planned and never run, and frees the rest. */
void om_cudnn_end(om_cudnn_log *log);
