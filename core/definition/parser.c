#include "core/definition/parser.h"

#include "core/base/text.h"

void parser_fail(parser *p, const char *format, ...) {
  if (p->error)
    return;
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *cause = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  g_autofree char *place = om_function_place(p->function, p->tokens.next.line);
  om_set_error(&p->error, "%s: %s", place, cause);
  p->tokens.next = (token){TOKEN_END};
}

void parser_expected(parser *p, const char *what) {
  const token *next = &p->tokens.next;
  if (p->tokens.open_brackets && next->line > p->last.line) {
    p->tokens.next.line = p->last.line;
    parser_fail(p, "expected %s; is a bracket never closed?", what);
  } else if (next->kind <= TOKEN_BREAK) {
    parser_fail(p, "expected %s before the end of the line", what);
  } else {
    parser_fail(p, "expected %s, not '%s'", what, next->text);
  }
}

bool next_is(const parser *p, const char *text) {
  return om_same(p->tokens.next.text, text);
}

bool second_is(const parser *p, const char *text) {
  tokenizer ahead = p->tokens;
  om_next_token(&ahead);
  return om_same(ahead.next.text, text);
}

void *parser_memory(parser *p, size_t size) {
  void *memory = g_malloc0(size);
  g_ptr_array_add(p->function->memory, memory);
  return memory;
}

const char *parser_copy(parser *p, const char *text) {
  size_t size = strlen(text) + 1;
  return memcpy(parser_memory(p, size), text, size);
}

#define AMONG(text, ...) g_strv_contains((const char *const[]){__VA_ARGS__, NULL}, text)

/* The text is spaced in one way, however it was typed. */
static void spell_token(parser *p, const token *t) {
  const token *last = &p->last;
  bool after_value = (last->kind == TOKEN_NAME && !AMONG(last->text, "if", "else")) ||
                     last->kind == TOKEN_NUMBER || AMONG(last->text, ")", "]");
  bool argument = om_same(t->text, "=") && p->tokens.open_brackets;
  if (t->kind == TOKEN_BREAK && last->kind == TOKEN_BREAK)
    return;
  if (!p->glued && !argument && !AMONG(t->text, ")", "]", ",", ";", ".", ":") &&
      !(after_value && AMONG(t->text, "(", "[")))
    g_string_append_c(p->text, ' ');
  g_string_append(p->text, t->text);
  p->glued = argument || AMONG(t->text, "(", "[", ".", "~") ||
             (om_same(t->text, ":") && p->subscripts) || (om_same(t->text, "-") && !after_value);
}

const char *take(parser *p) {
  token taken = p->tokens.next;
  if (p->error)
    return "";
  spell_token(p, &taken);
  p->last = taken;
  om_next_token(&p->tokens);
  if (p->tokens.next.kind == TOKEN_BAD)
    parser_fail(p, "%s", p->tokens.next.text);
  if (taken.kind != TOKEN_BREAK && ++p->taken > OM_MOST_TOKENS)
    parser_fail(p, "a definition may have at most %d words and signs", OM_MOST_TOKENS);
  return taken.kind == TOKEN_BREAK ? ";" : parser_copy(p, taken.text);
}

bool take_if(parser *p, const char *text) {
  return next_is(p, text) && take(p);
}

void expect(parser *p, const char *text) {
  g_autofree char *quoted = take_if(p, text) ? NULL : g_strdup_printf("'%s'", text);
  if (quoted)
    parser_expected(p, quoted);
}

const char *take_name(parser *p, const char *what) {
  if (p->tokens.next.kind != TOKEN_NAME || AMONG(p->tokens.next.text, "op", "end", "if", "else"))
    parser_expected(p, what);
  return take(p);
}

int slot_named(const parser *p, const char *name) {
  return GPOINTER_TO_INT(g_hash_table_lookup(p->slots, name)) - 1;
}
