#include "core/proxy/spec.h"

#include "core/base/text.h"
#include "core/declarations/declarations.h"
#include "core/results/backend_options.h"

/* Splits at commas that are not within quotes. Quotes open only where a value starts. */
static GStrv split(const char *text, GError **error) {
  g_autoptr(GStrvBuilder) parts = g_strv_builder_new();
  g_autoptr(GString) part = g_string_new(NULL);
  char quote = 0;
  for (const char *at = text; *at; at++) {
    if (quote && *at == quote) {
      quote = 0;
    } else if (!quote && strchr("\"'", *at) && (!part->len || at[-1] == '=')) {
      quote = *at;
    } else if (!quote && *at == ',') {
      g_strv_builder_add(parts, part->str);
      g_string_truncate(part, 0);
    } else {
      g_string_append_c(part, *at);
    }
  }
  if (quote) {
    om_set_error(error, "a quote is never closed");
    return NULL;
  }
  g_strv_builder_add(parts, part->str);
  return g_strv_builder_end(parts);
}

static bool check_option(const om_spec *spec, const char *key, const char *value, GError **error) {
  if (om_spec_option(spec, key))
    return om_fail(error, "%s is given twice", key);
  if (om_same(key, "top") && !g_ascii_string_to_unsigned(value, 10, 1, G_MAXINT, NULL, NULL))
    return om_fail(error, "top=%s: expected a whole number, at least 1", value);
  if (om_same(key, "declares") && !om_declarations_parse(value, &(om_declarations){0}, error))
    return om_fail_at(error, "declares=%s: ", value);
  if (om_same(key, "libs") && !g_file_test(value, G_FILE_TEST_IS_DIR))
    return om_fail(error, "libs=%s: no such folder", value);
  return !om_same(om_variable_of(key), "") || om_fail(error, "expected env.NAME=VALUE");
}

om_spec *om_spec_new(const char *plugin) {
  om_spec spec = {NULL, g_strdup(plugin), g_new0(char *, 1), g_new0(char *, 1)};
  return g_memdup2(&spec, sizeof spec);
}

om_spec *om_spec_parse(const char *text, GError **error) {
  g_auto(GStrv) parts = split(text, error);
  if (!parts)
    return NULL;
  char *head = g_strstrip(parts[0]), *equals = head + strcspn(head, "=/");
  g_autoptr(om_spec) spec = om_spec_new(*equals == '=' ? equals + 1 : head);
  spec->label = *equals == '=' ? g_strndup(head, equals - head) : NULL;
  if (!*spec->plugin || om_same(spec->label, "")) {
    om_set_error(error, "expected [LABEL=]PLUGIN[,key=value...]");
    return NULL;
  }
  guint count = g_strv_length(parts);
  spec->keys = g_renew(char *, spec->keys, count);
  spec->values = g_renew(char *, spec->values, count);
  for (guint i = 1; i < count; i++) {
    g_auto(GStrv) pair = g_strsplit(parts[i], "=", 2);
    if (!pair[0] || !pair[1] || !*g_strstrip(pair[0])) {
      om_set_error(error,
                   "expected key=value, not '%s'; repeat -b for another backend, and quote a value "
                   "that holds a comma",
                   parts[i]);
      return NULL;
    }
    if (!check_option(spec, pair[0], pair[1], error))
      return NULL;
    spec->keys[i - 1] = g_strdup(pair[0]);
    spec->values[i - 1] = g_strdup(pair[1]);
    spec->keys[i] = spec->values[i] = NULL;
  }
  return g_steal_pointer(&spec);
}

void om_spec_free(om_spec *spec) {
  g_free(spec->label);
  g_free(spec->plugin);
  g_strfreev(spec->keys);
  g_strfreev(spec->values);
  g_free(spec);
}

const char *om_spec_option(const om_spec *spec, const char *key) {
  for (int i = 0; spec->keys[i]; i++)
    if (om_same(spec->keys[i], key))
      return spec->values[i];
  return NULL;
}

static void append_value(GString *out, const char *value) {
  const char *quote = !strpbrk(value, ",\"'") ? "" : strchr(value, '"') ? "'" : "\"";
  g_string_append_printf(out, "%s%s%s", quote, value, quote);
}

char *om_spec_spell(const om_spec *spec, const char *algorithm) {
  GString *text = g_string_new(spec->label);
  append_value(g_string_append(text, spec->label ? "=" : ""), spec->plugin);
  for (int i = 0; spec->keys[i]; i++)
    if (!algorithm || !om_chooses_algorithms(spec->keys[i])) {
      g_string_append_printf(text, ",%s=", spec->keys[i]);
      append_value(text, spec->values[i]);
    }
  if (algorithm) {
    g_autoptr(GString) glob = g_string_new(NULL);
    for (const char *at = algorithm; *at; at++)
      g_string_append_printf(glob, "%s%c", strchr("*?[(\\", *at) ? "\\" : "", *at);
    append_value(g_string_append(text, ",algo="), glob->str);
  }
  return g_string_free(text, FALSE);
}

bool om_spec_needs_variables(const om_spec *spec) {
  for (int i = 0; spec->keys[i]; i++)
    if (om_needs_variable(spec->keys[i], spec->values[i]))
      return true;
  return false;
}

GStrv om_spec_environment(const om_spec *spec) {
  GStrv environment = g_get_environ();
  for (int i = 0; spec->keys[i]; i++)
    if (om_variable_of(spec->keys[i]))
      environment =
          g_environ_setenv(environment, om_variable_of(spec->keys[i]), spec->values[i], TRUE);
  const char *libs = om_spec_option(spec, "libs");
  if (libs) {
    const char *old = g_environ_getenv(environment, "LD_LIBRARY_PATH");
    g_autofree char *folder = g_canonicalize_filename(libs, NULL);
    g_autofree char *path = g_strjoin(":", folder, old && *old ? old : NULL, NULL);
    environment = g_environ_setenv(environment, "LD_LIBRARY_PATH", path, TRUE);
  }
  return environment;
}
