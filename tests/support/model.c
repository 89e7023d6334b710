#include "tests/support/model.h"

#include "tests/support/support.h"

static void put_varint(GString *out, guint64 value) {
  for (; value > 127; value >>= 7)
    g_string_append_c(out, (char)(value | 128));
  g_string_append_c(out, (char)value);
}

static void put_integer(GString *out, int field, gint64 value) {
  put_varint(out, field << 3);
  put_varint(out, value);
}

/* Frees the inner one, and returns the outer. */
static GString *put(GString *out, int field, GString *inner) {
  put_varint(out, field << 3 | 2);
  put_varint(out, inner->len);
  g_string_append_len(out, inner->str, (gssize)inner->len);
  g_string_free(inner, TRUE);
  return out;
}

static GString *message(int field, GString *inner) {
  return put(g_string_new(NULL), field, inner);
}

static GString *put_each(GString *out, int field, const char *list, bool numbers) {
  g_auto(GStrv) items = g_strsplit_set(list, numbers ? ",x" : ",", -1);
  for (char **item = items; *item; item++)
    if (numbers)
      put_integer(out, field, g_ascii_strtoll(*item, NULL, 10));
    else
      put(out, field, g_string_new(*item));
  return out;
}

static GString *declaration(const char *name, const char *text) {
  g_auto(GStrv) sizes = g_strsplit(strchr(text, ':') ? strchr(text, ':') + 1 : text, "x", -1);
  GString *shape = g_string_new(NULL), *tensor = g_string_new(NULL);
  for (char **size = sizes; *size; size++) {
    bool fixed = g_ascii_isdigit(**size);
    put(shape, 1, put_each(g_string_new(NULL), fixed ? 1 : 2, **size == '?' ? "" : *size, fixed));
  }
  put_integer(tensor, 1, strchr(text, ':') ? g_ascii_strtoll(text, NULL, 10) : 1);
  return put(message(1, g_string_new(name)), 2, message(1, put(tensor, 2, shape)));
}

static GString *weights(const char *name, const char *text, bool external) {
  GString *tensor = message(8, g_string_new(name));
  const char *colon = strchr(text, ':');
  put_integer(tensor, 2, colon ? g_ascii_strtoll(text, NULL, 10) : external ? 1 : 7);
  text = colon ? colon + 1 : text;
  if (external) {
    put(tensor, 13, put(message(1, g_string_new("location")), 2, g_string_new("missing.bin")));
    put_integer(tensor, 14, 1);
  } else {
    g_auto(GStrv) items = g_strsplit(text, ",", -1);
    put_integer(tensor, 1, g_strv_length(items));
  }
  return put_each(tensor, external ? 1 : colon ? 5 : 7, text, true);
}

static GString *attribute(const char *text) {
  g_auto(GStrv) sides = g_strsplit(text, "=", 2);
  GString *out = message(1, g_string_new(sides[0]));
  if (g_ascii_isalpha(*sides[1]))
    return put(out, 4, g_string_new(sides[1]));
  if (!strchr(sides[1], '.'))
    return put_each(out, strchr(sides[1], ',') ? 8 : 3, sides[1], true);
  float real = strtof(sides[1], NULL);
  put_varint(out, 2 << 3 | 5);
  return g_string_append_len(out, (const char *)&real, sizeof real);
}

static GString *node(const char *text) {
  g_auto(GStrv) words = g_strsplit(text, " ", -1);
  GString *out = put_each(put_each(g_string_new(NULL), 1, words[1], false), 2, words[2], false);
  put(put(out, 3, g_string_new(words[2])), 4, g_string_new(words[0]));
  for (char **word = words + 3; *word; word++)
    put(out, 5, attribute(*word));
  return out;
}

const char *write_model(const char *name, int opset, const char *text) {
  g_autoptr(GString) model = g_string_new(NULL);
  GString *graph = g_string_new(NULL), *version = g_string_new(NULL);
  g_auto(GStrv) parts = g_strsplit(text, "; ", -1);
  for (char **part = parts; *part; part++) {
    const char *mark = *part + strcspn(*part, " :@=~");
    g_autofree char *value = g_strndup(*part, mark - *part);
    if (*mark == ' ')
      put(graph, 1, node(*part));
    else if (*mark == ':' || *mark == '~')
      put(graph, *mark == ':' ? 11 : 13, declaration(value, mark + 1));
    else
      put(graph, 5, weights(value, mark + 1, *mark == '@'));
  }
  put_integer(model, 1, 9);
  put_integer(version, 2, opset);
  put(put(model, 7, graph), 8, version);
  return write_bytes(name, model->str, model->len);
}
