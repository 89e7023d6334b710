/* Looking up a file's words in tables, whose rows start with the words that they stand for. */
#pragma once

#include "core/base/text.h"

/* Whether the word, which may be NULL, is in a list with spaces between. */
bool om_among(const char *word, const char *list);

/* The first row of an array whose first member, such a list, has the word; or NULL. */
#define OM_ROW_FOR(word, rows)                                                                     \
  ((const __typeof__(*(rows)) *)om_row_for((word), (rows), G_N_ELEMENTS(rows), sizeof *(rows)))
const void *om_row_for(const char *word, const void *rows, size_t count, size_t size);

typedef struct om_synonym {
  const char *theirs, *ours;
} om_synonym;

/* Our word for theirs in an array of om_synonym, or else `otherwise`. */
#define OM_OUR_WORD(word, rows, otherwise) om_our_word(OM_ROW_FOR(word, rows), (otherwise))
static inline const char *om_our_word(const om_synonym *row, const char *otherwise) {
  return row ? row->ours : otherwise;
}

/* The words of a command, less their quotes and backslashes, up to a pipe, a redirection or a
 * comment. The caller frees them. */
GStrv om_command_words(const char *text, const char *separators);
