#include "core/definition/definition.h"

#include "core/base/text.h"
#include "core/definition/ops.h"
#include "core/ops/catalogue.h"

enum { MOST_DEFINITIONS = 10000 };

static const char GRADIENT[] = ".bwd";

struct om_definitions {
  GHashTable *by_name;
  GHashTable *borrowed; /* the names of the library's ops that have been used */
};

om_definitions *om_definitions_new(void) {
  om_definitions all = {g_hash_table_new_full(g_str_hash, g_str_equal, NULL, om_definition_unref),
                        g_hash_table_new(g_str_hash, g_str_equal)};
  return g_memdup2(&all, sizeof all);
}

void om_definitions_free(om_definitions *definitions) {
  g_hash_table_unref(definitions->by_name);
  g_hash_table_unref(definitions->borrowed);
  g_free(definitions);
}

static const om_function *find_function(const char *name, void *data, GPtrArray *known) {
  om_definitions *definitions = data;
  const om_definition *own = g_hash_table_lookup(definitions->by_name, name);
  const om_function *found = own ? own->function : om_shipped_function(name, known);
  if (found && !own && !found->built_in)
    g_hash_table_add(definitions->borrowed, (void *)found->name);
  return found;
}

/* Takes the definition. */
static bool add(om_definitions *definitions, om_definition *new, GError **error) {
  const char *name = new->function->name;
  const om_definition *old = g_hash_table_lookup(definitions->by_name, name);
  if (!old && g_hash_table_contains(definitions->borrowed, name))
    old = om_shipped_definition(name);
  if (!old && g_hash_table_size(definitions->by_name) < MOST_DEFINITIONS)
    return g_hash_table_insert(definitions->by_name, (void *)name, new);
  bool again = old && (old == new || om_same(old->text, new->text));
  g_autofree char *here = again ? NULL : om_op_place(&new->forward.op);
  g_autofree char *there = old && !again ? om_op_place(&old->forward.op) : NULL;
  if (!old)
    om_set_error(error, "%s: there may be at most %d definitions", here, MOST_DEFINITIONS);
  else if (!again && old == om_shipped_definition(name))
    om_set_error(error, "%s: the library's %s is already in use; define yours before that use",
                 here, name);
  else if (!again)
    om_set_error(error, "%s: %s has another definition, at %s; give one of them another name", here,
                 name, there);
  om_definition_unref(new);
  return again;
}

static om_definition *read_one(om_definitions *definitions, om_text_place *place, GError **error) {
  om_function *f = om_function_parse(place, false, find_function, definitions, error);
  om_definition *d = f ? om_definition_new(f, NULL, NULL, error) : NULL;
  if (f)
    om_function_unref(f);
  return d;
}

bool om_definitions_read(om_definitions *definitions, const char **text, const char *file,
                         int *line, GError **error) {
  om_text_place place = {*text, file, *line};
  om_definition *d = read_one(definitions, &place, error);
  *text = place.at;
  *line = place.line;
  return d && add(definitions, d, error);
}

bool om_definitions_restore(om_definitions *definitions, const char *text, const char *place,
                            GError **error) {
  g_autoptr(om_definitions) used = om_definitions_new();
  for (om_text_place at = {text, place};;) {
    om_definition *d = read_one(used, &at, error);
    bool last = !at.at[strspn(at.at, " \t\r\n")];
    if (!d || !add(last ? definitions : used, d, error))
      return false;
    if (last)
      return true;
  }
}

bool om_definitions_adopt(om_definitions *definitions, const om_op *op, GError **error) {
  return !op->definition || add(definitions, om_op_ref(op)->definition, error);
}

static int by_name(const void *a, const void *b) {
  return strcmp(((const om_op *)a)->name, ((const om_op *)b)->name);
}

GPtrArray *om_defined_ops(om_definitions *definitions) {
  GPtrArray *ops =
      definitions ? g_hash_table_get_values_as_ptr_array(definitions->by_name) : g_ptr_array_new();
  for (guint i = 0; i < ops->len; i++)
    ops->pdata[i] = &((om_definition *)ops->pdata[i])->forward.op;
  g_ptr_array_sort_values(ops, by_name);
  return ops;
}

GStrv om_defined_names(om_definitions *definitions) {
  g_autoptr(GPtrArray) ops = om_defined_ops(definitions);
  for (const om_op *const *op = om_library_ops(); *op; op++)
    g_ptr_array_add(ops, (void *)*op);
  g_autoptr(GStrvBuilder) names = g_strv_builder_new();
  for (guint i = 0; i < ops->len; i++) {
    const om_definition *d = ((const om_op *)ops->pdata[i])->definition;
    g_strv_builder_add_many(names, d->forward.op.name, d->backward.op.name, NULL);
  }
  return g_strv_builder_end(names);
}

static void suggest(om_definitions *definitions, const char *name, GError **error) {
  g_auto(GStrv) known = om_defined_names(definitions);
  g_autofree char *stem = g_strndup(name, strcspn(name, "."));
  const char *near = g_strv_contains((const char *const *)known, stem)
                         ? stem
                         : om_nearest_within(name, (const char *const *)known, strlen(name) / 4);
  if (near)
    om_set_error(error, "there is no op '%s'; did you mean %s?", name, near);
}

const om_op *om_find_op(om_definitions *definitions, const char *name, GError **error) {
  const om_op *catalogued = om_op_named(name, NULL);
  if (catalogued && !definitions)
    return catalogued;
  g_autofree char *stem = g_ascii_strdown(name, -1);
  bool backward = g_str_has_suffix(stem, GRADIENT);
  stem[strlen(stem) - (backward ? strlen(GRADIENT) : 0)] = '\0';
  const om_definition *d = definitions ? g_hash_table_lookup(definitions->by_name, stem) : NULL;
  if (!d && !catalogued && (d = om_shipped_definition(stem)) && definitions)
    g_hash_table_add(definitions->borrowed, (void *)d->function->name);
  if (d && backward && d->no_gradient) {
    om_set_error(error, "%s.bwd cannot be derived from your %s: %s", stem, stem, d->no_gradient);
    return NULL;
  }
  if (d || catalogued)
    return !d ? catalogued : backward ? &d->backward.op : &d->forward.op;
  if (error)
    suggest(definitions, name, error);
  return error && *error ? NULL : om_op_named(name, error);
}
