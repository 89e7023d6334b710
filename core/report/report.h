/* Results as a document. In each format, text from a plugin or a suite stays text. */
#pragma once

#include "core/results/constraints.h"
#include "core/results/merged.h"

typedef struct om_report_format {
  const char *name, *ending;
  const char *start; /* of every such document */
  void (*write)(const om_merged *merged, const om_constraints *constraints, GString *out);
} om_report_format;

extern const om_report_format om_html_report, om_csv_report, om_markdown_report;

/* By its name, or else by the path's ending, or else HTML. Both may be NULL. */
const om_report_format *om_report_format_for(const char *name, const char *path, GError **error);
