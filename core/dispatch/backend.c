#include "core/dispatch/backend.h"

#include <dlfcn.h>
#include <pthread.h>

#include "core/base/digest.h"
#include "core/base/text.h"
#include "core/results/backend_options.h"
#include "core/results/compatibility.h"
#include "core/worker/loading.h"

/* Writers go first, or busy threads would keep a new plan waiting for ever. */
static pthread_rwlock_t lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

void om_lock_to_run(void) {
  pthread_rwlock_rdlock(&lock);
}

void om_lock_to_change(void) {
  pthread_rwlock_wrlock(&lock);
}

void om_unlock(void) {
  pthread_rwlock_unlock(&lock);
}

/* Where it was measured; or, in an install that has moved, where opmatch would look for it. */
static char *locate(const char *recorded) {
  Dl_info self = {0};
  dladdr(&lock, &self);
  g_autofree char *name = g_path_get_basename(recorded), *lib = g_path_get_dirname(self.dli_fname);
  const char *variable = g_getenv("OPMATCH_PLUGIN_PATH");
  g_autofree char *shipped = g_build_filename(lib, "opmatch", "plugins", NULL);
  g_auto(GStrv) folders = g_strsplit(variable ? variable : "", ":", -1);
  char *path = g_strdup(recorded);
  for (guint i = 0, count = g_strv_length(folders);
       i <= count && !g_file_test(path, G_FILE_TEST_IS_REGULAR); i++) {
    g_free(path);
    path = g_build_filename(i < count ? folders[i] : shipped, name, NULL);
  }
  return path;
}

/* The function that the plugin calls by that name, or NULL. One that the program had at the time of
 * loading, such as that of PyTorch's OpenMP, comes before that of the plugin's own libraries. */
static void *bound_function(void *library, const char *name) {
  static GHashTable *bound;
  void *own = dlsym(library, name);
  bound = bound ? bound : g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autofree char *key = g_strdup_printf("%p %p", library, own);
  if (own && !g_hash_table_contains(bound, key)) {
    void *global = dlsym(RTLD_DEFAULT, name);
    g_hash_table_insert(bound, g_strdup(key), global ? global : own);
  }
  return g_hash_table_lookup(bound, key);
}

/* A variable of a library that the plugin does not use meant nothing when it was measured. */
static void take_thread_settings(om_loaded *loaded, const char *path) {
  void *library = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
  const char *key;
  json_t *value;
  json_object_foreach (loaded->options, key, value) {
    const char *text = om_json_words(loaded->options, key);
    const om_thread_variable *variable = om_thread_variable_of(key, text);
    void (*set)(int) = variable ? bound_function(library, variable->setter) : NULL;
    int threads = (int)g_ascii_strtoll(text, NULL, 10);
    if (set && variable->getter) {
      loaded->get_threads = bound_function(library, variable->getter);
      loaded->set_threads = set;
      loaded->threads = threads;
    } else if (set) {
      set(threads);
    }
  }
}

static om_status open_with_options(om_loaded *loaded, om_message *why) {
  g_autoptr(GArray) options = g_array_new(FALSE, FALSE, sizeof(om_option));
  const char *key;
  json_t *value;
  json_object_foreach (loaded->options, key, value)
    if (!om_is_common_option(key))
      g_array_append_vals(options, &(om_option){key, om_json_words(loaded->options, key)}, 1);
  int own = om_enter(loaded);
  om_status status = om_plugin_open(&loaded->plugin, (om_option *)options->data, options->len,
                                    &loaded->backend, why);
  om_leave(loaded, own);
  return status;
}

/* Of those libraries that are still where they were. */
static json_t *present_digests(json_t *recorded) {
  json_t *digests = json_object(), *then;
  const char *path;
  json_object_foreach (recorded, path, then) {
    g_autofree char *digest = om_library_digest(path);
    json_object_set_new(digests, path, json_string(digest));
  }
  return digests;
}

/* A plugin is never unloaded, so what runs is the content that its file had at first. */
static const char *digest_when_loaded(const om_plugin *plugin, const char *path) {
  static GHashTable *digests;
  digests = digests ? digests : g_hash_table_new(NULL, NULL);
  if (!g_hash_table_contains(digests, plugin))
    g_hash_table_insert(digests, (void *)plugin, om_file_digest(path));
  return g_hash_table_lookup(digests, plugin);
}

static char *staleness(const om_loaded *loaded, const json_t *description, const char *digest) {
  g_autofree char *version = g_strndup(loaded->backend.version, sizeof loaded->backend.version);
  g_autofree char *hardware = g_strndup(loaded->backend.hardware, sizeof loaded->backend.hardware);
  g_autoptr(json_t) now =
      json_pack("{so so so sO ss* so}", "plugin", om_json_string(loaded->plugin.name), "version",
                om_json_string(version), "hardware", om_json_string(hardware), "options",
                loaded->options, "digest", digest, "library_digests",
                present_digests(json_object_get(description, "library_digests")));
  char *difference = om_library_difference(description, now);
  return difference ? difference : om_options_difference(description, now);
}

static om_status find_plugin(const char *path, const json_t *description,
                             const om_dispatch_settings *settings, const om_plugin **plugin,
                             om_message *why) {
  if (om_is_interpreted(description) && settings->interpret) {
    g_autoptr(GString) text = g_string_new(NULL);
    om_json_append(text, json_incref((json_t *)description));
    return settings->interpret(path, text->str, plugin, why);
  }
  *plugin = om_plugin_load(path, why);
  return *plugin ? OM_OK : OM_FAILED;
}

om_status om_loaded_new(const json_t *description, const om_dispatch_settings *settings,
                        om_loaded **loaded, om_message *why) {
  g_autofree char *path = locate(om_json_words(description, "path"));
  if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
    return om_say(why, OM_FAILED, "%s is gone; put the plugin's folder on OPMATCH_PLUGIN_PATH",
                  om_json_words(description, "path"));
  g_autoptr(json_t) options = json_object();
  g_autofree char *own = g_strconcat(om_json_words(description, "label"), ".", NULL);
  json_object_update(options, json_object_get(description, "options"));
  for (const om_option *option = settings->options;
       option < settings->options + settings->option_count; option++) {
    const char *key = g_str_has_prefix(option->key, own) ? option->key + strlen(own)
                      : strchr(option->key, '.')         ? NULL
                                                         : option->key;
    if (key)
      json_object_set_new(options, key, om_json_string(option->value));
  }

  om_loaded it = {.backend.size = sizeof(om_backend), .options = options};
  const om_plugin *plugin = NULL;
  om_status status = find_plugin(path, description, settings, &plugin, why);
  if (status == OM_OK)
    status = om_plugin_adopt(plugin, &it.plugin, why);
  if (status != OM_OK)
    return status;
  take_thread_settings(&it, path);
  status = open_with_options(&it, why);
  if (status != OM_OK)
    return status;
  g_autofree char *just_run = om_is_interpreted(description) ? om_file_digest(path) : NULL;
  it.stale = staleness(&it, description, just_run ? just_run : digest_when_loaded(plugin, path));
  json_incref(options);
  *loaded = g_memdup2(&it, sizeof it);
  return OM_OK;
}

void om_loaded_free(void *pointer) {
  om_loaded *loaded = pointer;
  if (loaded->plugin.close)
    loaded->plugin.close(loaded->backend.state);
  json_decref(loaded->options);
  g_free(loaded->stale);
  g_free(loaded);
}
