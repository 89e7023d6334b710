#include "core/dispatch/table.h"

#include "core/base/file_kind.h"
#include "core/base/text.h"
#include "core/results/backend_options.h"
#include "core/results/compatibility.h"

static void entry_free(void *pointer) {
  om_table_entry *entry = pointer;
  g_clear_pointer(&entry->c, om_case_free);
  g_free(entry->obstacle);
  g_free(entry);
}

static void table_free(om_dispatch_table *table) {
  g_hash_table_unref(table->by_text);
  g_ptr_array_unref(table->entries);
  g_hash_table_unref(table->backends);
  om_definitions_free(table->definitions);
  json_decref(table->document);
  g_free(table);
}

static om_status read_document(const char *path, json_t **document, om_message *why) {
  enum { LARGEST = 1 << 30 };
  g_autoptr(GError) error = NULL;
  g_autoptr(GMappedFile) file = g_mapped_file_new(path, FALSE, &error);
  if (!file)
    return om_say(why, OM_FAILED, "%s", error->message);
  size_t size = g_mapped_file_get_length(file);
  const char *text = size ? g_mapped_file_get_contents(file) : "";
  size_t mark = size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
  if (size > LARGEST)
    return om_say(why, OM_FAILED, "%s: it is over 1 GiB, which no table is", path);
  json_error_t cause;
  *document = json_loadb(text + mark, size - mark, 0, &cause);
  if (!*document)
    return om_say(why, OM_FAILED, "%s:%d: this is no table from `opmatch pick`: %s", path,
                  cause.line, cause.text);
  if (!om_same(om_json_text(*document, "type"), "dispatch table") ||
      !json_is_array(json_object_get(*document, "choices")))
    return om_say(why, OM_FAILED, "%s: this is no table from `opmatch pick`", path);
  if (om_json_number(*document, "format") != OM_TABLE_FORMAT)
    return om_say(why, OM_FAILED, "%s: the table is in format %g, and this library reads %d", path,
                  om_json_number(*document, "format"), OM_TABLE_FORMAT);
  return OM_OK;
}

static const json_t *record_of(const om_dispatch_table *table, const char *label) {
  size_t i;
  json_t *description;
  json_array_foreach (json_object_get(table->document, "backends"), i, description)
    if (om_same(om_json_text(description, "label"), label))
      return description;
  return NULL;
}

static om_status load_backend(om_dispatch_table *table, const char *label,
                              const om_dispatch_settings *settings, om_message *why) {
  const json_t *description = record_of(table, label);
  if (!description)
    return om_say(why, OM_FAILED, "the table chooses the backend %s, and does not describe it",
                  label);
  om_loaded *loaded = NULL;
  om_message cause = {""};
  om_status status = om_loaded_new(description, settings, &loaded, &cause);
  if (status != OM_OK)
    return om_say(why, status, "the table's backend %s: %.3000s", label, cause.text);
  g_hash_table_insert(table->backends, (void *)label, loaded);
  return OM_OK;
}

/* Why this program cannot load the choice's winner, or NULL. */
static char *winners_obstacle(const om_dispatch_table *table, const json_t *choice,
                              bool in_python) {
  if (!json_object_get(choice, "in_process"))
    return NULL;
  const char *label = om_json_words(json_object_get(choice, "winner"), "backend");
  g_auto(GStrv) environment = g_get_environ();
  g_autofree char *cause = om_why_not_loadable(record_of(table, label), environment, in_python);
  return cause ? g_strdup_printf("%s won, but %s", label, cause) : NULL;
}

static om_status add_entry(om_dispatch_table *table, const json_t *choice,
                           const om_dispatch_settings *settings, om_message *why) {
  g_autofree char *obstacle = winners_obstacle(table, choice, settings->interpret);
  const json_t *taken = json_object_get(choice, obstacle ? "in_process" : "winner");
  om_table_entry entry = {om_json_text(choice, "case"), om_json_text(taken, "backend"),
                          om_json_text(taken, "algorithm")};
  if (!entry.text || !(json_is_null(taken) || (entry.label && entry.algorithm)))
    return om_say(why, OM_FAILED,
                  "the table is damaged: a choice lacks its case, backend or algorithm");
  if (entry.label && !g_hash_table_contains(table->backends, entry.label)) {
    om_status status = load_backend(table, entry.label, settings, why);
    if (status != OM_OK)
      return status;
  }
  entry.backend = entry.label ? g_hash_table_lookup(table->backends, entry.label) : NULL;
  entry.obstacle = g_steal_pointer(&obstacle);
  g_ptr_array_add(table->entries, g_memdup2(&entry, sizeof entry));
  g_hash_table_insert(table->by_text, (void *)entry.text,
                      table->entries->pdata[table->entries->len - 1]);
  return OM_OK;
}

static om_status mind(const char *difference, const om_dispatch_settings *settings,
                      om_message *why) {
  return difference ? om_say(why, settings->flags & OM_EVEN_IF_STALE ? OM_OK : OM_UNSUPPORTED,
                             "the table was measured elsewhere: %s here", difference)
                    : OM_OK;
}

static om_status read_definitions(om_dispatch_table *table, om_message *why) {
  g_autoptr(GError) error = NULL;
  const char *name;
  json_t *text;
  json_object_foreach (json_object_get(table->document, "definitions"), name, text)
    if (!om_definitions_restore(table->definitions,
                                json_is_string(text) ? json_string_value(text) : "",
                                "the table's definitions", &error))
      return om_say(why, OM_FAILED, "%s", error->message);
  return OM_OK;
}

static om_status fill(om_dispatch_table *table, const om_dispatch_settings *settings,
                      om_message *why) {
  if (read_definitions(table, why) != OM_OK)
    return OM_FAILED;
  table->constraints = om_constraints_from_json(json_object_get(table->document, "field"));
  g_autoptr(json_t) here = om_this_machine();
  g_autofree char *moved = om_machine_difference(json_object_get(table->document, "machine"), here);
  om_status status = mind(moved, settings, why);
  const char *place = settings->flags & OM_ON_DEVICE ? "device" : "host";
  const json_t *choices = json_object_get(table->document, "choices");
  for (size_t i = 0; status == OM_OK && i < json_array_size(choices); i++)
    if (om_same(om_json_text(json_array_get(choices, i), "place"), place))
      status = add_entry(table, json_array_get(choices, i), settings, why);
  if (status == OM_OK && !table->entries->len)
    return om_say(why, OM_FAILED, "the table has no choices for the %s; see OM_ON_DEVICE", place);

  GHashTableIter each;
  g_hash_table_iter_init(&each, table->backends);
  for (void *loaded; status == OM_OK && g_hash_table_iter_next(&each, NULL, &loaded);)
    status = mind(((om_loaded *)loaded)->stale, settings, why);
  return status;
}

om_status om_dispatch_open(const char *path, const om_dispatch_settings *settings,
                           om_dispatch_table **table, om_message *why) {
  om_dispatch_settings known = {0};
  if (settings)
    memcpy(&known, settings, MIN(settings->size, sizeof known));
  *table = NULL;
  om_message spare;
  why = why ? why : &spare;
  why->text[0] = '\0';
  if ((settings && !settings->size) || known.flags & ~(OM_ON_DEVICE | OM_EVEN_IF_STALE))
    return om_say(why, OM_FAILED, "om_dispatch_settings lacks its size, or has an unknown flag");
  om_dispatch_table *opened = g_new(om_dispatch_table, 1);
  *opened = (om_dispatch_table){
      .backends = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, om_loaded_free),
      .definitions = om_definitions_new(),
      .entries = g_ptr_array_new_with_free_func(entry_free),
      .by_text = g_hash_table_new(g_str_hash, g_str_equal)};
  om_status status = read_document(path, &opened->document, why);
  g_autoptr(GError) wrong_kind = NULL;
  if (status != OM_OK && !om_explain_wrong_kind(path, OM_TABLE_FILE, &wrong_kind) && wrong_kind)
    om_say(why, status, "%s", wrong_kind->message);
  om_lock_to_change();
  if (status == OM_OK)
    status = fill(opened, &known, why);
  if (status == OM_OK)
    *table = opened;
  else
    table_free(opened);
  om_unlock();
  return status;
}

void om_dispatch_close(om_dispatch_table *table) {
  om_lock_to_change();
  g_clear_pointer(&table, table_free);
  om_unlock();
}
