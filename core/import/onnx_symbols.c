#include "core/import/onnx_symbols.h"

#include <math.h>

#include "core/base/text.h"
#include "core/case/source.h"
#include "core/case/value.h"

typedef struct {
  char *name;
  gint64 size;
  bool used;
  const char *means; /* its spelling in the model at hand, or NULL */
} given;

struct om_symbols {
  int count;
  given all[OM_MOST_OVERRIDES];
};

static given *find(om_symbols *symbols, const char *name) {
  for (int i = 0; i < symbols->count; i++)
    if (om_same(symbols->all[i].name, name))
      return &symbols->all[i];
  return NULL;
}

static bool add(om_symbols *symbols, const char *text, GError **error) {
  const char *equals = strrchr(text, '=');
  gint64 size = 0;
  if (!equals || equals == text ||
      !g_ascii_string_to_signed(equals + 1, 10, 0, (int64_t)OM_MOST_ELEMENTS, &size, NULL))
    return om_fail(error,
                   "expected a symbolic size and a whole number, as in batch=8. To sweep, or "
                   "to set a key, give the suite to `opmatch cases - --with ...`");
  g_autofree char *name = g_strndup(text, equals - text);
  if (find(symbols, name))
    return om_fail(error, "%s is given twice", name);
  if (symbols->count == OM_MOST_OVERRIDES)
    return om_fail(error, "there may be at most %d of these", OM_MOST_OVERRIDES);
  symbols->all[symbols->count++] = (given){g_steal_pointer(&name), size};
  return true;
}

om_symbols *om_symbols_new(char **withs, GError **error) {
  g_autoptr(om_symbols) symbols = g_new0(om_symbols, 1);
  for (; withs && *withs; withs++)
    if (!add(symbols, *withs, error)) {
      g_prefix_error(error, "--with %s: ", *withs);
      return NULL;
    }
  return g_steal_pointer(&symbols);
}

void om_symbols_free(om_symbols *symbols) {
  for (int i = 0; i < symbols->count; i++)
    g_free(symbols->all[i].name);
  g_free(symbols);
}

double om_symbols_given(om_symbols *symbols, const char *name) {
  given *value = find(symbols, name);
  for (int i = 0; !value && i < symbols->count; i++)
    value = g_ascii_strcasecmp(symbols->all[i].name, name) || symbols->all[i].means
                ? NULL
                : &symbols->all[i];
  if (value)
    value->used = true;
  return value ? (double)value->size : NAN;
}

bool om_symbols_all_used(const om_symbols *symbols, GError **error) {
  for (int i = 0; i < symbols->count; i++)
    if (!symbols->all[i].used)
      return om_fail(error,
                     "--with %s: no model's input has such a symbolic size, and no length that "
                     "depends on data has that name. Fixed sizes stay as "
                     "they are",
                     symbols->all[i].name);
  return true;
}

Onnx__Shape *om_declared_shape(const Onnx__Declaration *declaration) {
  return declaration->kind && declaration->kind->tensor ? declaration->kind->tensor->shape : NULL;
}

typedef struct {
  Onnx__Size *size;
  char *name; /* its symbol, or else INPUT.AXIS */
  bool first;
} open_size;

static void clear_open_size(void *open) {
  g_free(((open_size *)open)->name);
}

static GArray *open_sizes(Onnx__Graph *graph, GHashTable *weights) {
  GArray *all = g_array_new(FALSE, FALSE, sizeof(open_size));
  g_array_set_clear_func(all, clear_open_size);
  for (size_t i = 0; i < graph->n_inputs; i++) {
    const char *input = graph->inputs[i]->name;
    const Onnx__Shape *shape = om_declared_shape(graph->inputs[i]);
    size_t rank = shape && !g_hash_table_contains(weights, input) ? shape->n_sizes : 0;
    for (size_t axis = 0; axis < rank; axis++) {
      Onnx__Size *size = shape->sizes[axis];
      if (size->value >= 0)
        continue;
      if (om_same(size->symbol, "?")) /* which some exporters write for no symbol */
        *size->symbol = '\0';
      char *name =
          *size->symbol ? g_strdup(size->symbol) : g_strdup_printf("%.200s.%zu", input, axis);
      g_array_append_vals(all, &(open_size){size, name, axis == 0}, 1);
    }
  }
  return all;
}

/* Letter case is ignored only where just one of the model's sizes could be meant. */
static const char *spelling_of(const char *name, const GArray *open) {
  const char *found = NULL;
  bool several = false;
  for (guint i = 0; i < open->len; i++) {
    const char *theirs = g_array_index(open, open_size, i).name;
    if (om_same(theirs, name))
      return theirs;
    if (g_ascii_strcasecmp(theirs, name) == 0) {
      several |= found && !om_same(found, theirs);
      found = theirs;
    }
  }
  return several ? NULL : found;
}

static given *given_for(om_symbols *symbols, const char *name) {
  given *value = find(symbols, name);
  for (int i = 0; !value && i < symbols->count; i++)
    value = om_same(symbols->all[i].means, name) ? &symbols->all[i] : NULL;
  return value;
}

static given *given_batch(om_symbols *symbols) {
  given *value = find(symbols, "batch");
  for (int i = 0; !value && i < symbols->count; i++)
    value = g_ascii_strcasecmp(symbols->all[i].name, "batch") ? NULL : &symbols->all[i];
  return value;
}

/* The batch is the sizes with that word in their symbols; if there are none, each first axis. An
 * expression such as 2*batch is some other size. */
static GHashTable *names_of_batch(const GArray *open) {
  GHashTable *names = g_hash_table_new(g_str_hash, g_str_equal);
  for (int by_place = 0; by_place < 2 && !g_hash_table_size(names); by_place++)
    for (guint i = 0; i < open->len; i++) {
      const open_size *o = &g_array_index(open, open_size, i);
      const char *symbol = o->size->symbol;
      bool plain = !g_ascii_isdigit(*symbol) &&
                   !symbol[strspn(symbol, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")];
      if (plain && (by_place ? o->first : strcasestr(symbol, "batch") != NULL))
        g_hash_table_add(names, o->name);
    }
  return names;
}

/* Why it is only a guess that a size which is taken as the batch is that; or NULL. */
static const char *doubt_about(const open_size *o, GHashTable *batch) {
  if (!strcasestr(o->size->symbol, "batch"))
    return "this symbolic size is taken as the batch, since it is a first axis";
  return g_hash_table_size(batch) > 1
             ? "this symbolic size is one of several that are taken as the batch"
             : NULL;
}

static void copy_values(Onnx__Declaration **declarations, size_t count, GHashTable *sizes) {
  for (size_t i = 0; i < count; i++) {
    const Onnx__Shape *shape = om_declared_shape(declarations[i]);
    for (size_t axis = 0; shape && axis < shape->n_sizes; axis++) {
      const Onnx__Size *known = g_hash_table_lookup(sizes, shape->sizes[axis]->symbol);
      if (known && shape->sizes[axis]->value < 0)
        shape->sizes[axis]->value = known->value;
    }
  }
}

bool om_symbols_apply(om_symbols *symbols, Onnx__Graph *graph, GHashTable *weights,
                      om_imported *imported, GError **error) {
  enum { LONGEST_HINT = 400 };
  g_autoptr(GArray) open = open_sizes(graph, weights);
  g_autoptr(GHashTable) batch = names_of_batch(open);
  g_autoptr(GHashTable) sizes = g_hash_table_new(g_str_hash, g_str_equal);
  g_autoptr(GString) hint = g_string_new(NULL);
  for (int i = 0; i < symbols->count; i++)
    symbols->all[i].means = spelling_of(symbols->all[i].name, open);
  for (guint i = 0; i < open->len; i++) {
    const open_size *o = &g_array_index(open, open_size, i);
    bool is_batch = g_hash_table_contains(batch, o->name);
    given *own = given_for(symbols, o->name);
    given *value = own || !is_batch ? own : given_batch(symbols);
    o->size->value = value ? value->size : 1;
    bool is_new = g_hash_table_insert(sizes, o->name, o->size);
    if (value) {
      value->used = true;
      if (!own && is_new && doubt_about(o, batch))
        om_imported_remark(imported, OM_CHANGED, o->name, doubt_about(o, batch));
    } else if (is_batch) {
      om_imported_remark(imported, OM_CHANGED, o->name,
                         "this symbolic size is taken as 1; set it with --with batch=N");
    } else if (is_new && hint->len < LONGEST_HINT) {
      g_autofree char *setting = g_strdup_printf("%.300s=N", o->name);
      g_autofree char *clean = om_printable(setting), *word = om_shell_word(clean);
      g_string_append_printf(hint, " --with %s", word);
    }
  }
  copy_values(graph->outputs, graph->n_outputs, sizes);
  copy_values(graph->others, graph->n_others, sizes);
  return !hint->len || om_fail(error, "the model's inputs have symbolic sizes; add%s", hint->str);
}
