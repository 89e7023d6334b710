/* Reading suites: their comments, lets, includes, crosses and definitions. What is left is lines
 * that stand for cases. */
#pragma once

#include "core/case/sweep.h"
#include "core/definition/definition.h"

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
bool om_source_read(const char *input, GArray *overrides, om_definitions *definitions,
                    GArray *lines, GError **error);
void om_source_line_clear(void *line);

/* For a command that takes ops' names too: whether this word is none, but an input. */
bool om_names_an_input(const char *word);

/* The names of the shipped suites, in order. The caller frees them. */
GStrv om_shipped_suites(void);
