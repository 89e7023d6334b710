#include "core/case/known.h"

#include <fnmatch.h>

#include "core/base/file_kind.h"
#include "core/base/text.h"
#include "core/case/source.h"

typedef struct {
  char *backend, *algorithm; /* globs, or NULL for any */
  om_line *keys;             /* with others=any, all that a case must have */
} entry;

struct om_known {
  GHashTable *by_subject; /* from a case's text, or an op's name with others=any, to its entries */
  GPtrArray *calls;       /* globs in turn: of a call, and of its layer or NULL */
};

static void free_entry(void *pointer) {
  entry *e = pointer;
  g_free(e->backend);
  g_free(e->algorithm);
  g_clear_pointer(&e->keys, om_line_free);
  g_free(e);
}

om_known *om_known_new(void) {
  om_known known = {
      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref),
      g_ptr_array_new_with_free_func(g_free)};
  return g_memdup2(&known, sizeof known);
}

void om_known_free(om_known *known) {
  g_hash_table_unref(known->by_subject);
  g_ptr_array_unref(known->calls);
  g_free(known);
}

static void add(om_known *known, const char *subject, entry e) {
  GPtrArray *entries = g_hash_table_lookup(known->by_subject, subject);
  if (!entries)
    g_hash_table_insert(known->by_subject, g_strdup(subject),
                        entries = g_ptr_array_new_with_free_func(free_entry));
  g_ptr_array_add(entries, g_memdup2(&e, sizeof e));
}

static bool has_only_its_keys(const om_line *line, GError **error) {
  g_auto(GStrv) keys = om_op_all_keys(line->op);
  for (guint i = 0; i < line->settings->len; i++) {
    const om_setting *setting = &g_array_index(line->settings, om_setting, i);
    if (!setting->taken && !g_strv_contains((const char *const *)keys, setting->key))
      return om_fail(error, "%s has no key '%s'", line->op->name, setting->key);
  }
  return true;
}

static bool add_call(om_known *known, const char *text, GError **error) {
  g_auto(GStrv) words = NULL;
  if (!g_shell_parse_argv(text, NULL, &words, error))
    return false;
  if (words[1] && (words[2] || !g_str_has_prefix(words[1], "layer=")))
    return om_fail(error, "expected call=GLOB, and after it nothing but layer=GLOB");
  g_ptr_array_add(known->calls, g_strdup(words[0] + strlen("call=")));
  g_ptr_array_add(known->calls, words[1] ? g_strdup(words[1] + strlen("layer=")) : NULL);
  return true;
}

static bool add_line(om_known *known, om_definitions *definitions, const char *text,
                     GError **error) {
  if (g_str_has_prefix(text, "call="))
    return add_call(known, text, error);
  g_autoptr(om_line) line = om_line_parse(definitions, text, error);
  if (!line)
    return false;
  const char *backend = om_line_take(line, "backend"), *algorithm = om_line_take(line, "algo"),
             *others = om_line_take(line, "others");
  om_line_take(line, "name");
  om_line_take(line, "count");
  if (others && g_ascii_strcasecmp(others, "any") != 0)
    return om_fail(
        error, "others=%s: expected others=any, for every case that has this line's keys", others);
  g_autoptr(om_case) c = others ? NULL : om_case_resolve(line, error);
  if (others ? !has_only_its_keys(line, error) : !c)
    return false;
  const char *subject = c ? c->text : line->op->name;
  entry e = {g_strdup(backend), g_strdup(algorithm), .keys = c ? NULL : g_steal_pointer(&line)};
  add(known, subject, e);
  return true;
}

static bool add_lines(om_known *known, om_definitions *definitions, const char *path,
                      GError **error) {
  g_autoptr(GArray) overrides = g_array_new(FALSE, FALSE, sizeof(om_override));
  g_autoptr(GArray) lines = g_array_new(FALSE, FALSE, sizeof(om_source_line));
  g_array_set_clear_func(lines, om_source_line_clear);
  if (!om_source_read(path, overrides, definitions, lines, error))
    return false;
  double total = 0;
  for (guint i = 0; i < lines->len; i++) {
    const om_source_line *source = &g_array_index(lines, om_source_line, i);
    if ((total += om_sweep_count(source->sweep)) > OM_MOST_CASES)
      return om_fail(error, "%s: this sweep takes the number of lines past a million",
                     source->place);
    for (int64_t n = 0; n < (int64_t)om_sweep_count(source->sweep); n++) {
      g_autofree char *text = om_sweep_line(source->sweep, n);
      if (!add_line(known, definitions, text, error))
        return om_fail_at(error, "%s: ", source->place);
    }
  }
  return true;
}

bool om_known_read(om_known *known, om_definitions *definitions, const char *path, GError **error) {
  return add_lines(known, definitions, path, error) ||
         om_explain_wrong_kind(path, OM_SUITE_FILE, error);
}

/* A key that has no bearing on a case can be set to anything, and the case has only its default. */
static bool bears_on(const om_case *c, const om_setting *setting) {
  const char *dot = strchr(setting->key, '.');
  g_autofree char *tensor = dot ? g_strndup(setting->key, dot - setting->key) : NULL;
  if (tensor && om_case_tensor(c, tensor) < 0)
    return false;
  if (g_ascii_strcasecmp(setting->value, "nhwc") == 0)
    return strstr(c->text, "layout=nhwc");
  int index = om_op_key_index(c->op, setting->key);
  const om_key_rule *rule = index < 0 ? NULL : c->op->keys[index];
  return !rule || !rule->matters || rule->matters(c) || om_same(setting->value, rule->fallback);
}

/* It has them if setting them changes nothing, however they are spelt. */
static bool has_keys(const char *text, const om_line *keys) {
  g_autoptr(om_line) line = om_line_of(keys->op, text);
  const om_setting *settings = (om_setting *)keys->settings->data;
  for (guint i = 0; i < keys->settings->len; i++)
    if (!settings[i].taken)
      om_line_set(line, settings[i].key, settings[i].value);
  g_autoptr(GError) ignored = NULL;
  g_autoptr(om_case) c = om_case_resolve(line, &ignored);
  bool has = c && om_same(c->text, text);
  for (guint i = 0; has && i < keys->settings->len; i++)
    has = settings[i].taken || bears_on(c, &settings[i]);
  return has;
}

static bool matches(const char *glob, const char *name) {
  return !glob || fnmatch(glob, name ? name : "", FNM_EXTMATCH) == 0;
}

bool om_is_known(const om_known *known, const char *text, const char *backend,
                 const char *algorithm) {
  g_autofree char *op = g_strndup(text, strcspn(text, " "));
  const char *subjects[] = {text, op};
  for (int s = 0; s < 2; s++) {
    GPtrArray *entries = g_hash_table_lookup(known->by_subject, subjects[s]);
    for (guint i = 0; entries && i < entries->len; i++) {
      const entry *e = entries->pdata[i];
      if (matches(e->backend, backend) && matches(e->algorithm, algorithm) &&
          (!e->keys || has_keys(text, e->keys)))
        return true;
    }
  }
  return false;
}

bool om_is_known_call(const om_known *known, const char *call, const char *layer) {
  for (guint i = 0; i < known->calls->len; i += 2)
    if (matches(known->calls->pdata[i], call) && matches(known->calls->pdata[i + 1], layer))
      return true;
  return false;
}
