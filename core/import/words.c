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
