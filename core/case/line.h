/* One line of a case as it was typed: an op and its key=value settings, not yet understood. */
#pragma once

#include "core/definition/definition.h"

typedef struct om_setting {
  char *key; /* in lower case */
  char *value;
  bool taken; /* whether the reader has found a use for it */
} om_setting;

typedef struct om_line {
  const om_op *op;  /* which must outlive it */
  GArray *settings; /* of om_setting */
} om_line;

om_line *om_line_new(const om_op *op);

/* Its op is one of these, or of the library or the catalogue. */
om_line *om_line_parse(om_definitions *definitions, const char *text, GError **error);

/* From the canonical spelling of one of this op's cases. */
om_line *om_line_of(const om_op *op, const char *text);

void om_line_free(om_line *line);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_line, om_line_free)

/* Replaces any value that the key has. */
void om_line_set(om_line *line, const char *key, const char *value);

/* The same, from key=value as it is typed in a line. */
bool om_line_override(om_line *line, const char *text, GError **error);

/* The key's value, or NULL. */
const char *om_line_peek(const om_line *line, const char *key);

/* The key's value, now marked as taken, or NULL. */
const char *om_line_take(om_line *line, const char *key);

/* Appends a value so that om_line_parse and a suite read it back unchanged. */
void om_append_quoted(GString *out, const char *value);

/* Whether `at`, within `text`, is a quote that starts a value, and not an apostrophe in one. */
bool om_opens_quotes(const char *text, const char *at);

/* Past the quoted text that starts at `quote`; at the end of the string if it never closes. */
const char *om_skip_quoted(const char *quote);

/* Past any white space, the Unicode kinds included. */
const char *om_skip_space(const char *text);
