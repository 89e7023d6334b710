#include "core/import/words.h"

bool om_among(const char *word, const char *list) {
  size_t length = word && !strchr(word, ' ') ? strlen(word) : 0;
  for (const char *at = list; length && (at = strstr(at, word)); at++)
    if ((at == list || at[-1] == ' ') && (!at[length] || at[length] == ' '))
      return true;
  return false;
}

const void *om_row_for(const char *word, const void *rows, size_t count, size_t size) {
  for (const char *row = rows; count--; row += size)
    if (om_among(word, *(const char *const *)row))
      return row;
  return NULL;
}

GStrv om_command_words(const char *text, const char *separators) {
  g_autoptr(GStrvBuilder) words = g_strv_builder_new();
  g_autoptr(GString) word = g_string_new(NULL);
  for (const char *at = text;; at++) {
    bool ends = !*at || strchr("|;&<>", *at) || (*at == '#' && !word->len);
    if (!ends && !strchr(separators, *at)) {
      if (!strchr("\"'`\\", *at))
        g_string_append_c(word, *at);
      continue;
    }
    if (word->len && !(*at == '>' && om_same(word->str, "2")))
      g_strv_builder_add(words, word->str);
    g_string_truncate(word, 0);
    if (ends)
      return g_strv_builder_end(words);
  }
}
