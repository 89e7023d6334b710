#include "core/case/suite.h"

#include "core/base/file_kind.h"
#include "core/base/text.h"
#include "core/case/source.h"

/* The most that JSON's readers hold exactly. */
#define LARGEST_COUNT (1LL << 53)

om_entry *om_entry_new(om_line *line, const char *place, GError **error) {
  const char *name = om_line_take(line, "name"), *count_text = om_line_take(line, "count");
  gint64 count = 1;
  if (count_text && !g_ascii_string_to_signed(count_text, 10, 1, LARGEST_COUNT, &count, NULL)) {
    om_set_error(error, "count=%s: expected a whole number from 1 to 2^53", count_text);
    return NULL;
  }
  if (name && strlen(name) > OM_LONGEST_NAME) {
    om_set_error(error, "a name may have at most %d bytes", OM_LONGEST_NAME);
    return NULL;
  }
  g_autoptr(om_case) c = om_case_resolve(line, error);
  if (!c)
    return NULL;
  om_entry entry = {g_strdup(c->text), g_strdup(name), count, g_strdup(place), om_op_ref(c->op)};
  return g_memdup2(&entry, sizeof entry);
}

void om_entry_free(void *pointer) {
  om_entry *entry = pointer;
  g_free(entry->text);
  g_free(entry->name);
  g_free(entry->place);
  om_op_unref(entry->op);
  g_free(entry);
}

char *om_entry_spell(const om_entry *entry) {
  GString *line = g_string_new(entry->text);
  if (entry->name)
    om_append_quoted(g_string_append(line, " name="), entry->name);
  if (entry->count != 1)
    g_string_append_printf(line, " count=%" G_GINT64_FORMAT, entry->count);
  return g_string_free(line, FALSE);
}

om_suite om_suite_new(void) {
  return (om_suite){g_ptr_array_new_with_free_func(om_entry_free),
                    g_hash_table_new(g_str_hash, g_str_equal)};
}

void om_suite_clear(om_suite *suite) {
  g_clear_pointer(&suite->by_text, g_hash_table_unref);
  g_clear_pointer(&suite->entries, g_ptr_array_unref);
}

bool om_suite_merge(om_suite *suite, const om_entry *entry, GError **error) {
  om_entry *twin = g_hash_table_lookup(suite->by_text, entry->text);
  if (!twin) {
    if (suite->entries->len == OM_MOST_CASES)
      return om_fail(error, "there are more than a million cases, which is the limit");
    twin = g_new(om_entry, 1);
    *twin = (om_entry){g_strdup(entry->text), .place = g_strdup(entry->place),
                       .op = om_op_ref(entry->op)};
    g_hash_table_insert(suite->by_text, twin->text, twin);
    g_ptr_array_add(suite->entries, twin);
  }
  twin->count += entry->count;
  twin->name = twin->name ? twin->name : g_strdup(entry->name);
  return twin->count <= LARGEST_COUNT || om_fail(error, "this case's counts add up to over 2^53");
}

typedef struct {
  GArray *overrides;
  GHashTable *keys_of_op; /* what overrides_of has found */
  om_suite *suite;
  om_definitions *definitions;
} loader;

static void clear_override(void *override) {
  g_free(((om_override *) override)->key);
  om_sweep_unref(((om_override *) override)->value);
}

static bool add_override(GArray *overrides, const char *text, GError **error) {
  const char *equals = strchr(text, '=');
  if (!equals || equals == text || !equals[1] || !g_utf8_validate(text, -1, NULL))
    return om_fail(error, "expected KEY=VALUE");
  if (overrides->len == OM_MOST_OVERRIDES)
    return om_fail(error, "there may be at most %d of these", OM_MOST_OVERRIDES);
  g_autofree char *key = g_strstrip(g_ascii_strdown(text, equals - text));
  for (guint i = 0; i < overrides->len; i++)
    if (om_same(key, g_array_index(overrides, om_override, i).key))
      return om_fail(error, "%s is given twice; sweep it with %s={A,B}", key, key);
  om_sweep *value = om_sweep_parse(om_skip_space(equals + 1), NULL, error);
  if (value)
    g_array_append_vals(overrides, &(om_override){g_steal_pointer(&key), value}, 1);
  return value != NULL;
}

/* A bit for each override that the op has a key for. */
static guint64 overrides_of(const loader *l, const om_op *op) {
  void *known;
  if (g_hash_table_lookup_extended(l->keys_of_op, op, NULL, &known))
    return GPOINTER_TO_SIZE(known);
  g_auto(GStrv) keys = om_op_all_keys(op);
  gsize bits = 0;
  for (guint o = 0; o < l->overrides->len; o++)
    if (g_strv_contains((const char *const *)keys, g_array_index(l->overrides, om_override, o).key))
      bits |= 1ULL << o;
  g_hash_table_insert(l->keys_of_op, (void *)op, GSIZE_TO_POINTER(bits));
  return bits;
}

/* How many cases the overrides in `bits` make of one. */
static double override_count(const loader *l, guint64 bits) {
  double count = 1;
  for (guint o = 0; o < l->overrides->len; o++)
    if (bits >> o & 1)
      count *= om_sweep_count(g_array_index(l->overrides, om_override, o).value);
  return count;
}

/* Of the inputs that `--with constant=` names, each op takes those that it has. NULL for none. */
static char *inputs_among(const om_op *op, const char *names) {
  g_auto(GStrv) all = g_strsplit(names, ",", -1);
  g_autoptr(GString) own = g_string_new(NULL);
  for (const om_tensor_rule *rule = op->tensors; rule->name; rule++)
    if (rule->access == OM_READ && g_strv_contains((const char *const *)all, rule->name))
      g_string_append_printf(own, "%s%s", own->len ? "," : "", rule->name);
  return own->len ? g_strdup(own->str) : NULL;
}

static bool apply_overrides(loader *l, guint64 bits, int64_t index, om_line *line, GError **error) {
  for (guint o = l->overrides->len; o-- > 0;) {
    om_override *override = &g_array_index(l->overrides, om_override, o);
    if (!(bits >> o & 1))
      continue;
    int64_t count = (int64_t)om_sweep_count(override->value);
    g_autofree char *value = om_sweep_line(override->value, index % count);
    bool narrows = om_same(override->key, "constant") && !om_same(value, "none");
    g_autofree char *own = narrows ? inputs_among(line->op, value) : g_strdup(value);
    g_autofree char *setting = g_strconcat(override->key, "=", own ? own : "none", NULL);
    if (!om_line_override(line, setting, error))
      return om_fail_at(error, "--with %s: ", setting);
    override->used |= own != NULL;
    index /= count;
  }
  return true;
}

/* `counted`, unless it is NULL, holds the cases that must not be counted again. */
static bool add_case(loader *l, om_line *line, const char *place, GHashTable *counted,
                     GError **error) {
  g_autoptr(om_entry) entry = om_entry_new(line, place, error);
  if (!entry)
    return false;
  if (counted && !g_hash_table_add(counted, g_strdup(entry->text)))
    return true;
  return om_suite_merge(l->suite, entry, error);
}

static guint64 key_overrides(const loader *l, const om_source_line *source, const om_op *op) {
  return overrides_of(l, op) & ~source->overridden_lets;
}

/* Adds the line's cases to `total`, and stops once that is past the limit. */
static bool count_cases(const loader *l, const om_source_line *source, double *total,
                        GError **error) {
  double lines = om_sweep_count(source->sweep);
  bool overrides_sweep = override_count(l, ~source->overridden_lets) > 1;
  *total += lines;
  for (int64_t i = 0; overrides_sweep && *total <= OM_MOST_CASES && i < (int64_t)lines; i++) {
    g_autofree char *text = om_sweep_line(source->sweep, i);
    g_autoptr(om_line) line = om_line_parse(l->definitions, text, error);
    if (!line)
      return false;
    *total += override_count(l, key_overrides(l, source, line->op)) - 1;
  }
  return *total <= OM_MOST_CASES ||
         om_fail(error, "this sweep takes the number of cases past the limit of a million");
}

static bool add_cases(loader *l, const om_source_line *source, GError **error) {
  /* Where an override makes a line's cases equal, the model runs them no more often for that. */
  g_autoptr(GHashTable) counted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  int64_t lines = (int64_t)om_sweep_count(source->sweep);
  for (int64_t i = 0; i < lines; i++) {
    g_autofree char *text = om_sweep_line(source->sweep, i);
    g_autoptr(om_line) line = om_line_parse(l->definitions, text, error);
    if (!line)
      return false;
    guint64 bits = key_overrides(l, source, line->op);
    for (int64_t j = 0, count = (int64_t)override_count(l, bits); j < count; j++)
      if (!apply_overrides(l, bits, j, line, error) ||
          !add_case(l, line, source->place, bits ? counted : NULL, error))
        return false;
  }
  return true;
}

static bool load(loader *l, char **inputs, char **withs, GError **error) {
  for (; withs && *withs; withs++)
    if (!add_override(l->overrides, *withs, error))
      return om_fail_at(error, "--with %s: ", *withs);

  g_autoptr(GArray) lines = g_array_new(FALSE, FALSE, sizeof(om_source_line));
  g_array_set_clear_func(lines, om_source_line_clear);
  for (char **input = inputs; *input; input++)
    if (!om_source_read(*input, l->overrides, l->definitions, lines, error))
      return false;

  const om_source_line *sources = (const om_source_line *)lines->data;
  double total = 0;
  for (guint i = 0; i < lines->len; i++)
    if (!count_cases(l, &sources[i], &total, error))
      return om_fail_at(error, "%s: ", sources[i].place);
  for (guint i = 0; i < lines->len; i++)
    if (!add_cases(l, &sources[i], error))
      return om_fail_at(error, "%s: ", sources[i].place);

  for (guint o = 0; o < l->overrides->len; o++)
    if (!g_array_index(l->overrides, om_override, o).used)
      return om_fail(error,
                     om_same(g_array_index(l->overrides, om_override, o).key, "constant")
                         ? "--with %s: no case's op has an input of that name"
                         : "--with %s: no let has that name, and no case's op has that key",
                     g_array_index(l->overrides, om_override, o).key);
  return true;
}

GPtrArray *om_suite_load_into(om_definitions *definitions, char **inputs, char **withs,
                              GError **error) {
  g_autoptr(GArray) overrides = g_array_new(FALSE, FALSE, sizeof(om_override));
  g_array_set_clear_func(overrides, clear_override);
  g_autoptr(GHashTable) keys_of_op = g_hash_table_new(NULL, NULL);
  g_auto(om_suite) suite = om_suite_new();
  bool ok = load(&(loader){overrides, keys_of_op, &suite, definitions}, inputs, withs, error);
  for (char **input = inputs; !ok && error && *input; input++)
    if (g_str_has_prefix((*error)->message, *input) && (*error)->message[strlen(*input)] == ':')
      om_explain_wrong_kind(*input, OM_SUITE_FILE, error);
  return ok ? g_steal_pointer(&suite.entries) : NULL;
}

GPtrArray *om_suite_load(char **inputs, char **withs, GError **error) {
  g_autoptr(om_definitions) definitions = om_definitions_new();
  g_autoptr(GPtrArray) entries = om_suite_load_into(definitions, inputs, withs, error);
  if (!entries || entries->len)
    return g_steal_pointer(&entries);
  om_set_error(error, "%s: there are no cases in it", inputs[0]);
  om_explain_wrong_kind(inputs[0], OM_SUITE_FILE, error);
  return NULL;
}
