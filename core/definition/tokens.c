#include "core/definition/tokens.h"

static const char *past_space(const char *at) {
  for (gunichar c; (c = g_utf8_get_char_validated(at, -1)) != '\n' && c != '\r' &&
                   (g_unichar_isspace(c) || c == 0xfeff);)
    at = g_utf8_next_char(at);
  return *at == '#' ? at + strcspn(at, "\r\n") : at;
}

static size_t length_of_sign(const char *at) {
  static const char *const longer[] = {"...", "->", "**", "//", "<=", ">=", "==", "!="};
  for (size_t i = 0; i < G_N_ELEMENTS(longer); i++)
    if (g_str_has_prefix(at, longer[i]))
      return strlen(longer[i]);
  return strchr("+-*/%@<>=&|~()[],:.", *at) != NULL;
}

static size_t length_of_number(const char *at) {
  const char *end = at + strspn(at, G_CSET_DIGITS);
  end += *end == '.' ? 1 + strspn(end + 1, G_CSET_DIGITS) : 0;
  if (g_ascii_tolower(*end) == 'e') {
    const char *digits = end + 1 + (end[1] == '-' || end[1] == '+');
    end = g_ascii_isdigit(*digits) ? digits + strspn(digits, G_CSET_DIGITS) : end;
  }
  return end - at;
}

static void refuse(token *next, const char *at, size_t length) {
  gunichar c = g_utf8_get_char_validated(at, -1);
  next->kind = TOKEN_BAD;
  if (length)
    g_snprintf(next->text, sizeof next->text, "'%.12s...' is over %d characters long", at,
               OM_LONGEST_WORD);
  else if (*at == '^')
    g_strlcpy(next->text, "a power is written with **, not ^", sizeof next->text);
  else if (g_unichar_validate(c))
    g_snprintf(next->text, sizeof next->text, "'%.*s' has no meaning in a definition",
               (int)(g_utf8_next_char(at) - at), at);
  else
    g_strlcpy(next->text, "the line is not UTF-8 text", sizeof next->text);
}

void om_next_token(tokenizer *t) {
  const char *at = past_space(t->at);
  for (; *at == '\r' || *at == '\n'; at = past_space(at)) {
    at += g_str_has_prefix(at, "\r\n") ? 2 : 1;
    t->next = (token){TOKEN_BREAK, ";", t->line++};
    t->at = at;
    if (!t->open_brackets)
      return;
  }
  token *next = &t->next;
  *next = (token){TOKEN_END, "", t->line};
  size_t length = 0;
  if (*at == ';')
    next->kind = TOKEN_BREAK, length = 1;
  else if (g_ascii_isalpha(*at) || *at == '_')
    next->kind = TOKEN_NAME, length = strspn(at, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_");
  else if (g_ascii_isdigit(at[*at == '.']))
    next->kind = TOKEN_NUMBER, length = length_of_number(at);
  else if (*at)
    next->kind = TOKEN_SIGN, length = length_of_sign(at);
  if (*at && (!length || length > OM_LONGEST_WORD)) {
    refuse(next, at, length);
    return;
  }
  for (size_t i = 0; i < length; i++)
    next->text[i] = g_ascii_tolower(at[i]);
  t->open_brackets += (*at == '(' || *at == '[') - (t->open_brackets && (*at == ')' || *at == ']'));
  t->at = at + length;
}
