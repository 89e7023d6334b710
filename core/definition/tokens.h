/* Cutting a definition's text into words, numbers and signs. */
#pragma once

#include "core/base/error.h"

/* No name is longer, so that `out.d` and `.bwd` still fit in OM_NAME_SIZE. */
enum { OM_LONGEST_WORD = 26 };

typedef struct {
  enum { TOKEN_END, TOKEN_BREAK, TOKEN_NAME, TOKEN_NUMBER, TOKEN_SIGN, TOKEN_BAD } kind;
  char text[64]; /* in lower case. A break is ";", and a bad one has words for what is wrong */
  int line;
} token;

typedef struct {
  const char *at; /* just past `next` */
  int line, open_brackets;
  token next;
} tokenizer;

/* Moves `next` on. Within brackets, a line's end is only a space. */
void om_next_token(tokenizer *t);
