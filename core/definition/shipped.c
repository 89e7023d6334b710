/* The built-in functions and the library, which are read once and never freed. */
#include "core/base/text.h"
#include "core/definition/definition.h"
#include "core/definition/ops.h"

static const unsigned char FUNCTIONS[] = {
#include "core/definition/functions.ops.inc"
};
static const unsigned char LIBRARY[] = {
#include "core/definition/library.ops.inc"
};

/* Backends meet these as nodes, and a definition reaches them through others. */
static const char *const INTERNAL[] = {"wins",       "peak",       "winners", "slice",
                                       "join",       "scatter",    "product", "conv_fwd",
                                       "conv_dgrad", "conv_wgrad", NULL};

typedef struct {
  GHashTable *by_name;
  GPtrArray *all, *listed; /* the second has the functions' help, or the library's ops */
} shelf;

static shelf new_shelf(void) {
  return (shelf){g_hash_table_new(g_str_hash, g_str_equal), g_ptr_array_new(),
                 g_ptr_array_new_null_terminated(1, NULL, TRUE)};
}

/* Moves past the line. The caller frees it. */
static char *take_line(om_text_place *place) {
  size_t length = strcspn(place->at, "\n");
  char *line = g_strndup(place->at, length);
  place->at += length + (place->at[length] != '\0');
  place->line++;
  return line;
}

/* Moves to the next definition, and gives the comment just above it, or NULL. The caller frees it.
 */
static char *take_comment(om_text_place *place) {
  char *comment = NULL;
  while (*place->at == '#' || *place->at == '\n') {
    g_autofree char *line = take_line(place);
    g_set_str(&comment, *line ? line + MIN(2, strlen(line)) : NULL);
  }
  return comment;
}

static const om_function *parse(om_text_place *place, bool built_in, om_function_finder *find,
                                void *data) {
  GError *error = NULL;
  const om_function *f = om_function_parse(place, built_in, find, data, &error);
  if (!f)
    g_error("%s", error->message);
  return f;
}

static const om_function *find_earlier(const char *name, void *by_name,
                                       GPtrArray *known G_GNUC_UNUSED) {
  return g_hash_table_lookup(by_name, name);
}

static char *head_of(const om_function *f) {
  g_autoptr(GString) head = g_string_new_len(f->text, strstr(f->text, " -> ") - f->text);
  g_string_replace(head, ": int", "", 0);
  g_string_replace(head, " | ", "|", 0);
  return g_strdup(head->str + strlen("op "));
}

static void *read_functions(void *unused G_GNUC_UNUSED) {
  shelf s = new_shelf();
  for (om_text_place place = {(const char *)FUNCTIONS, "functions.ops", 1}; *place.at;) {
    char *comment = take_comment(&place);
    const om_function *f = parse(&place, true, find_earlier, s.by_name);
    g_hash_table_insert(s.by_name, (void *)f->name, (void *)f);
    g_ptr_array_add(s.all, (void *)f);
    if (comment) {
      g_ptr_array_add(s.listed, head_of(f));
      g_ptr_array_add(s.listed, comment);
    }
  }
  return g_memdup2(&s, sizeof s);
}

static const shelf *functions(void) {
  static GOnce once = G_ONCE_INIT;
  return g_once(&once, read_functions, NULL);
}

const om_function *om_built_in(const char *name) {
  return g_hash_table_lookup(functions()->by_name, name);
}

const char *const *om_function_help(void) {
  return (const char *const *)functions()->listed->pdata;
}

static const om_function *find_built_in(const char *name, void *data G_GNUC_UNUSED,
                                        GPtrArray *known) {
  const om_function *found = NULL;
  for (guint i = 0; i < functions()->all->len; i++) {
    const om_function *f = functions()->all->pdata[i];
    if (*f->name == '_' || g_strv_contains(INTERNAL, f->name))
      continue;
    g_ptr_array_add(known, (void *)f->name);
    found = om_same(f->name, name) ? f : found;
  }
  return found && om_same(name, "pow") ? om_built_in("power") : found;
}

static void *read_library(void *unused G_GNUC_UNUSED) {
  shelf s = new_shelf();
  for (om_text_place place = {(const char *)LIBRARY, "the library", 1}; *place.at;) {
    g_autofree char *summary = take_comment(&place);
    place.line = 0;
    const om_function *f = parse(&place, false, find_built_in, NULL);
    g_autofree char *example = take_line(&place);
    om_definition *d = om_definition_new(f, summary, example, NULL);
    g_hash_table_insert(s.by_name, (void *)f->name, d);
    g_ptr_array_add(s.listed, &d->forward.op);
  }
  return g_memdup2(&s, sizeof s);
}

static const shelf *library(void) {
  static GOnce once = G_ONCE_INIT;
  return g_once(&once, read_library, NULL);
}

om_definition *om_shipped_definition(const char *name) {
  return g_hash_table_lookup(library()->by_name, name);
}

const om_op *const *om_library_ops(void) {
  return (const om_op *const *)library()->listed->pdata;
}

bool om_is_in_library(const om_op *op) {
  const om_definition *shipped =
      op->definition ? om_shipped_definition(op->definition->function->name) : NULL;
  return shipped && om_same(shipped->text, op->definition->text);
}

const om_function *om_shipped_function(const char *name, GPtrArray *known) {
  const om_function *found = find_built_in(name, NULL, known);
  const om_definition *shipped = found ? NULL : om_shipped_definition(name);
  return shipped ? shipped->function : found;
}
