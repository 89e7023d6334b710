/* Spelling numbers, quoting, and hints for mistyped words. The caller frees every result. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The shortest spelling that reads back as the same double. */
void om_append_real(GString *out, double value);
void om_append_integers(GString *out, const int64_t *values, int count, const char *separator);

/* Three significant digits and a unit: "12.3 ms", "1.50 MiB". */
char *om_format_duration(double nanoseconds);
char *om_format_bytes(double bytes);

/* Reads a size as it is typed, such as 64M. The error starts with that text. */
bool om_read_bytes(const char *size, uint64_t *bytes, GError **error);

/* Valid UTF-8 with each control character spelt out, so that a terminal takes it as text. */
char *om_printable(const char *text);

/* One word of a shell command, in quotes only if it needs them. */
char *om_shell_word(const char *text);

/* The word among the NULL-terminated `known` that is close to `typed`, if any; not a copy. */
const char *om_nearest(const char *typed, const char *const *known);

/* The same, within so many letters that are added, dropped, changed or swapped. */
const char *om_nearest_within(const char *typed, const char *const *known, size_t slips);

/* "did you mean X?" if one is close, or else a list of them all. */
char *om_suggest(const char *typed, const char *const *known);

static inline bool om_same(const char *a, const char *b) {
  return g_strcmp0(a, b) == 0;
}

static inline const char *om_plural(double count) {
  return count == 1 ? "" : "s";
}
