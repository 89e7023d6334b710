/* Reading suites: their comments, lets, includes and crosses. What is left is lines that stand for
 * cases. */
#pragma once

#include "core/case/sweep.h"

/* One --with. */
typedef struct om_override {
  char *key; /* in lower case */
  om_sweep *value;
  bool used;
} om_override;

typedef struct om_source_line {
  char *place; /* FILE:LINE, or the argument in quotes */
  om_sweep *sweep;
  guint64
      overridden_lets; /* a bit for each override that is a let in its input, and so sets no key */
} om_source_line;

enum { OM_MOST_CASES = 1000000, OM_MOST_OVERRIDES = 64 };

/* Adds to `lines` the om_source_line of an input: a case, a file, a shipped suite's name or "-". */
bool om_source_read(const char *input, GArray *overrides, GArray *lines, GError **error);
void om_source_line_clear(void *line);

/* The names of the shipped suites, in order. The caller frees them. */
GStrv om_shipped_suites(void);
