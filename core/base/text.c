#include "core/base/text.h"

#include <inttypes.h>
#include <math.h>

#include "core/base/error.h"
#include <stdio.h>

void om_append_real(GString *out, double value) {
  char text[32];
  for (int digits = 1; digits <= 17; digits++) {
    snprintf(text, sizeof text, "%.*g", digits, value);
    if (g_ascii_strtod(text, NULL) == value)
      break;
  }
  char *mark = strchr(text, 'e');
  if (!mark)
    g_string_append(out, text);
  else if (fabs(value) >= 1 && fabs(value) < 1e6)
    g_string_append_printf(out, "%.0f", value);
  else
    g_string_append_printf(out, "%.*se%ld", (int)(mark - text), text, strtol(mark + 1, NULL, 10));
}

void om_append_integers(GString *out, const int64_t *values, int count, const char *separator) {
  for (int i = 0; i < count; i++)
    g_string_append_printf(out, "%s%" PRId64, i ? separator : "", values[i]);
}

static char *format_scaled(double value, double step, const char *const *unit, bool whole) {
  for (; value >= 999.5 && unit[1]; unit++, whole = false)
    value /= step;
  int decimals = whole || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return g_strdup_printf("%.*f %s", decimals, value, *unit);
}

char *om_format_duration(double nanoseconds) {
  static const char *const units[] = {"ns", "us", "ms", "s", NULL};
  return format_scaled(nanoseconds, 1000, units, false);
}

char *om_format_bytes(double bytes) {
  static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB", NULL};
  return format_scaled(bytes, 1024, units, true);
}

bool om_read_bytes(const char *size, uint64_t *bytes, GError **error) {
  static const char UNITS[] = "KMGT";
  g_autoptr(GRegex) form =
      g_regex_new("^\\s*(\\d+\\.?\\d*)\\s*(?:([KMGT])(?:I?B)?|B?)\\s*$", G_REGEX_CASELESS, 0, NULL);
  g_autoptr(GMatchInfo) match = NULL;
  g_autofree char *valid = g_utf8_make_valid(size, -1);
  if (!g_regex_match(form, valid, 0, &match))
    return om_fail(error, "%s: expected a size, such as 0, 512K, 64M or 1.5G", size);
  g_autofree char *unit = g_match_info_fetch(match, 2);
  int power = unit && *unit ? (int)(strchr(UNITS, g_ascii_toupper(*unit)) - UNITS) + 1 : 0;
  *bytes = (uint64_t)fmin(ldexp(g_ascii_strtod(size, NULL), 10 * power), 0x1p62);
  return true;
}

char *om_printable(const char *text) {
  g_autofree char *valid = g_utf8_make_valid(text, -1);
  GString *out = g_string_new(NULL);
  for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
    gunichar letter = g_utf8_get_char(at);
    if (g_unichar_iscntrl(letter))
      g_string_append_printf(out, "\\x%02x", letter);
    else if (g_unichar_type(letter) == G_UNICODE_FORMAT)
      g_string_append_printf(out, "\\u%04x", letter);
    else
      g_string_append_unichar(out, letter);
  }
  return g_string_free(out, FALSE);
}

char *om_shell_word(const char *text) {
  const char *plain = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+./,:=@";
  return *text && !text[strspn(text, plain)] ? g_strdup(text) : g_shell_quote(text);
}

enum { LONGEST_WORD = 32 };

/* Insertions, deletions, changes and swaps of neighbours that turn one word into the other. */
static size_t edit_distance(const char *a, const char *b) {
  size_t rows = strlen(a), columns = strlen(b), cost[LONGEST_WORD + 1][LONGEST_WORD + 1];
  if (rows > LONGEST_WORD || columns > LONGEST_WORD)
    return SIZE_MAX;
  for (size_t i = 0; i <= rows; i++)
    for (size_t j = 0; j <= columns; j++) {
      cost[i][j] = i + j;
      if (i && j)
        cost[i][j] = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
                         cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  return cost[rows][columns];
}

const char *om_nearest_within(const char *typed, const char *const *known, size_t slips) {
  const char *nearest = NULL;
  size_t least = slips + 1;
  for (const char *const *word = known; *word; word++) {
    size_t distance = edit_distance(typed, *word);
    if (distance < least) {
      least = distance;
      nearest = *word;
    }
  }
  return nearest;
}

const char *om_nearest(const char *typed, const char *const *known) {
  enum { SHORTEST_STEM = 3 };
  const char *nearest = om_nearest_within(typed, known, strlen(typed) / 3);
  /* Or else a longer or shorter form of it: padding for pad. */
  for (const char *const *word = known; !nearest && *word; word++)
    if (MIN(strlen(typed), strlen(*word)) >= SHORTEST_STEM &&
        (strstr(typed, *word) || g_str_has_prefix(*word, typed)))
      nearest = *word;
  return nearest;
}

char *om_suggest(const char *typed, const char *const *known) {
  const char *nearest = om_nearest(typed, known);
  if (nearest)
    return g_strdup_printf("did you mean %s?", nearest);
  g_autofree char *all = g_strjoinv(", ", (char **)known);
  return *all ? g_strdup_printf("the choices are %s", all) : g_strdup("there are none");
}
