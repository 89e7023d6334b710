/* What the two halves of the parser share. Once it has failed it sees only the end of the text, so
 * no caller need check. */
#pragma once

#include "core/definition/syntax.h"
#include "core/definition/tokens.h"

typedef struct {
  tokenizer tokens;
  om_function *function;
  om_function_finder *find;
  void *data;
  GHashTable *slots; /* 1 + that of each name */
  GString *text;     /* all that has been taken */
  token last;
  bool glued; /* no space follows the last token */
  int taken, depth, subscripts;
  GError *error;
} parser;

void parser_fail(parser *p, const char *format, ...) G_GNUC_PRINTF(2, 3);
void parser_expected(parser *p, const char *what);

bool next_is(const parser *p, const char *text);
bool second_is(const parser *p, const char *text);

/* Takes the next token, and gives its text, which lasts as long as the function. */
const char *take(parser *p);
bool take_if(parser *p, const char *text);
void expect(parser *p, const char *text);
const char *take_name(parser *p, const char *what);

/* Zeros, or a copy, that last as long as the function. */
void *parser_memory(parser *p, size_t size);
const char *parser_copy(parser *p, const char *text);

/* -1 if no value has that name yet. */
int slot_named(const parser *p, const char *name);

expression *parse_expression(parser *p);
expression *new_expression(parser *p, int kind, int count);
