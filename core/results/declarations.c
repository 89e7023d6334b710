#include "core/results/declarations.h"

#include "core/base/text.h"

static const struct {
  const char *name;
  uint32_t flag;
  size_t amount_at; /* in om_declarations; 0 if the word takes no number */
} words[] = {
    {"truncating", OM_TRUNCATING},
    {"tf32", OM_TF32},
    {"transform", OM_TRANSFORM, offsetof(om_declarations, transform)},
    {"half_partials", OM_HALF_PARTIALS, offsetof(om_declarations, half_partials)},
    {"half_intermediates", OM_HALF_INTERMEDIATES},
    {"long_sums", OM_LONG_SUMS, offsetof(om_declarations, long_sums)},
    {"drops_nan", OM_DROPS_NAN},
    {"nondeterministic", OM_NONDETERMINISTIC},
};

static bool parse_word(char *word, om_declarations *declared, GError **error) {
  char *amount = strchr(word, '=');
  if (amount)
    *amount++ = '\0';
  const char *names[G_N_ELEMENTS(words) + 1] = {NULL};
  for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
    names[i] = words[i].name;
    if (g_ascii_strcasecmp(g_strchomp(word), names[i]) != 0)
      continue;
    declared->flags |= words[i].flag;
    if (!words[i].amount_at)
      return !amount || om_fail(error, "the declaration %s takes no value", word);
    double number = amount ? g_ascii_strtod(amount, &amount) : 0;
    G_STRUCT_MEMBER(double, declared, words[i].amount_at) = number;
    return (amount && !*amount && number >= 1 && number <= 1e15) ||
           om_fail(error, "the declaration %s needs a number from 1 to 1e15, as in %s=2", word,
                   word);
  }
  g_autofree char *hint = om_suggest(word, names);
  return om_fail(error, "there is no declaration '%s'; %s", word, hint);
}

bool om_declarations_parse(const char *text, om_declarations *declared, GError **error) {
  *declared = (om_declarations){0};
  g_auto(GStrv) parts = g_strsplit(text ? text : "", ",", -1);
  for (char **word = parts; *word; word++)
    if (*g_strstrip(*word) && !parse_word(*word, declared, error))
      return false;
  return true;
}

bool om_declarations_equal(const om_declarations *a, const om_declarations *b) {
  for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
    if (words[i].amount_at && G_STRUCT_MEMBER(double, a, words[i].amount_at) !=
                                  G_STRUCT_MEMBER(double, b, words[i].amount_at))
      return false;
  return a->flags == b->flags;
}

char *om_declarations_names(uint32_t flags) {
  GString *text = g_string_new(NULL);
  for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
    if (flags & words[i].flag)
      g_string_append_printf(text, "%s%s", text->len ? ", " : "", words[i].name);
  return g_string_free(text, FALSE);
}

GStrv om_declarations_spell(const om_declarations *declared) {
  g_autoptr(GStrvBuilder) all = g_strv_builder_new();
  for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
    if (!(declared->flags & words[i].flag))
      continue;
    GString *word = g_string_new(words[i].name);
    if (words[i].amount_at)
      om_append_real(g_string_append_c(word, '='),
                     G_STRUCT_MEMBER(double, declared, words[i].amount_at));
    g_strv_builder_take(all, g_string_free(word, FALSE));
  }
  return g_strv_builder_end(all);
}
