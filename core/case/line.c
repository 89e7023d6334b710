#include "core/case/line.h"

#include "core/base/text.h"
#include "core/ops/catalogue.h"

static void clear_setting(void *setting) {
  g_free(((om_setting *)setting)->key);
  g_free(((om_setting *)setting)->value);
}

om_line *om_line_new(const om_op *op) {
  om_line *line = g_new(om_line, 1);
  *line = (om_line){op, g_array_sized_new(FALSE, FALSE, sizeof(om_setting), OM_MAX_KEYS)};
  g_array_set_clear_func(line->settings, clear_setting);
  return line;
}

void om_line_free(om_line *line) {
  g_array_unref(line->settings);
  g_free(line);
}

static om_setting *find(const om_line *line, const char *key) {
  for (guint i = 0; i < line->settings->len; i++)
    if (om_same(g_array_index(line->settings, om_setting, i).key, key))
      return &g_array_index(line->settings, om_setting, i);
  return NULL;
}

void om_line_set(om_line *line, const char *key, const char *value) {
  om_setting *old = find(line, key);
  if (old)
    g_set_str(&old->value, value);
  else
    g_array_append_vals(line->settings, &(om_setting){g_strdup(key), g_strdup(value)}, 1);
}

const char *om_line_peek(const om_line *line, const char *key) {
  const om_setting *setting = find(line, key);
  return setting ? setting->value : NULL;
}

const char *om_line_take(om_line *line, const char *key) {
  om_setting *setting = find(line, key);
  if (!setting)
    return NULL;
  setting->taken = true;
  return setting->value;
}

void om_append_quoted(GString *out, const char *value) {
  const char *plain = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+./:[]()";
  if (!value[strspn(value, plain)]) {
    g_string_append(out, value);
    return;
  }
  g_string_append_c(out, '"');
  for (; *value; value++) {
    if (strchr("\"\\$", *value))
      g_string_append_c(out, '\\');
    g_string_append_c(out, *value);
  }
  g_string_append_c(out, '"');
}

bool om_opens_quotes(const char *text, const char *at) {
  return (*at == '"' || *at == '\'') && (at == text || strchr("={, \t", at[-1]));
}

const char *om_skip_quoted(const char *quote) {
  const char *at = quote + 1;
  for (; *at && *at != *quote; at++)
    if (*at == '\\' && at[1])
      at++;
  return *at ? at + 1 : at;
}

const char *om_skip_space(const char *text) {
  while (g_unichar_isspace(g_utf8_get_char(text)))
    text = g_utf8_next_char(text);
  return text;
}

/* The end of a word. Spaces around a comma do not end it. */
static const char *read_word(const char *at, GString *word) {
  while (*at && *at != '=') {
    const char *next = om_skip_space(at);
    if (next == at)
      g_string_append_c(word, *at++);
    else if (*next == ',' || (word->len && at[-1] == ',' && !g_ascii_isalpha(*next)))
      at = next;
    else
      break;
    for (; (*at & 0xc0) == 0x80; at++)
      g_string_append_c(word, *at);
  }
  return at;
}

/* The end of the text in quotes, or NULL if they never close. */
static const char *read_quoted(const char *quote, GString *value) {
  for (const char *at = quote + 1; *at; at++) {
    if (*at == *quote)
      return at + 1;
    if (*at == '\\' && at[1] && strchr("\"'\\$", at[1]))
      at++;
    g_string_append_c(value, *at);
  }
  return NULL;
}

static bool read_setting(om_line *line, const char **cursor, GError **error) {
  g_autoptr(GString) key = g_string_new(NULL);
  g_autoptr(GString) value = g_string_new(NULL);
  const char *at = om_skip_space(read_word(*cursor, key));
  if (*at != '=' || !key->len)
    return om_fail(error, "expected key=value, not '%s'", key->len ? key->str : at);
  g_string_ascii_down(key);
  at = om_skip_space(at + 1);
  at = *at == '"' || *at == '\'' ? read_quoted(at, value) : read_word(at, value);
  if (!at)
    return om_fail(error, "the quote after %s= is never closed", key->str);
  if (!value->len || *at == '=')
    return om_fail(error, "%s= needs a value, in quotes if it holds a space or an =", key->str);
  if (find(line, key->str))
    return om_fail(error, "%s is given twice", key->str);
  om_line_set(line, key->str, value->str);
  *cursor = om_skip_space(at);
  return true;
}

bool om_line_override(om_line *line, const char *text, GError **error) {
  g_autoptr(om_line) one = om_line_new(line->op);
  if (!read_setting(one, &text, error))
    return false;
  const om_setting *setting = &g_array_index(one->settings, om_setting, 0);
  om_line_set(line, setting->key, setting->value);
  return !*text ||
         om_fail(error, "'%s' follows the value; put a value with spaces in quotes", text);
}

static om_line *read_settings(const om_op *op, const char *at, GError **error) {
  enum { MOST_SETTINGS = OM_MAX_KEYS + 8 * OM_MAX_TENSORS };
  g_autoptr(om_line) line = om_line_new(op);
  while (*at && line->settings->len < MOST_SETTINGS) /* past that, some key is sure to be unknown */
    if (!read_setting(line, &at, error))
      return NULL;
  return g_steal_pointer(&line);
}

om_line *om_line_of(const om_op *op, const char *text) {
  return read_settings(op, om_skip_space(text + strlen(op->name)), NULL);
}

om_line *om_line_parse(om_definitions *definitions, const char *text, GError **error) {
  if (!g_utf8_validate(text, -1, NULL)) {
    om_set_error(error, "the case is not UTF-8 text");
    return NULL;
  }
  g_autoptr(GString) name = g_string_new(NULL);
  const char *at = om_skip_space(read_word(om_skip_space(text), name));
  if (*at == '=' || !name->len) {
    om_set_error(error, "a case starts with its op, as in \"%s\"", om_ops[0]->example);
    return NULL;
  }
  const om_op *op = om_find_op(definitions, name->str, error);
  return op ? read_settings(op, at, error) : NULL;
}
