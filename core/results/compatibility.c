#include "core/results/compatibility.h"

#include <sys/utsname.h>

#include "core/base/machine.h"
#include "core/base/text.h"

json_t *om_this_machine(void) {
  struct utsname system = {0};
  uname(&system);
  g_autofree char *processor = om_processor_name();
  return json_pack("{so so si so so}", "host", om_json_string(system.nodename), "processor",
                   om_json_string(processor), "cores", (int)g_get_num_processors(), "architecture",
                   om_json_string(system.machine), "kernel", om_json_string(system.release));
}

char *om_machine_describe(const json_t *machine) {
  double cores = om_json_number(machine, "cores");
  return g_strdup_printf("%s, %.0f core%s", om_json_words(machine, "processor"), cores,
                         om_plural(cores));
}

char *om_machine_difference(const json_t *a, const json_t *b) {
  if (om_json_agree(a, b, "processor") && om_json_agree(a, b, "cores") &&
      om_json_agree(a, b, "architecture"))
    return NULL;
  g_autofree char *one = om_machine_describe(a), *other = om_machine_describe(b);
  return g_strdup_printf("the machine is \"%s\" against \"%s\"", one, other);
}

/* Libraries are paired by their names, since an install may move. */
char *om_rebuilt_file(const json_t *a, const json_t *b) {
  if (om_json_text(a, "digest") && om_json_text(b, "digest") && !om_json_agree(a, b, "digest"))
    return g_path_get_basename(om_json_words(a, "path"));
  json_t *ours = json_object_get(a, "library_digests"),
         *theirs = json_object_get(b, "library_digests"), *digest;
  g_autoptr(json_t) by_name = json_object();
  const char *path;
  json_object_foreach (theirs, path, digest) {
    g_autofree char *name = g_path_get_basename(path);
    json_object_set(by_name, name, digest);
  }
  json_object_foreach (ours, path, digest) {
    g_autofree char *name = g_path_get_basename(path);
    const json_t *twin = json_object_get(theirs, path);
    twin = twin ? twin : json_object_get(by_name, name);
    if (twin && !json_equal(twin, digest))
      return g_steal_pointer(&name);
  }
  return NULL;
}

char *om_library_difference(const json_t *a, const json_t *b) {
  static const char *const keys[] = {"plugin", "version", "hardware"};
  for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
    if (!om_json_agree(a, b, keys[i]))
      return g_strdup_printf("%s's %s is \"%s\" against \"%s\"", om_json_words(a, "label"), keys[i],
                             om_json_words(a, keys[i]), om_json_words(b, keys[i]));
  g_autofree char *file = om_rebuilt_file(a, b);
  return file ? g_strdup_printf("%s's file %s has other content", om_json_words(a, "label"), file)
              : NULL;
}

char *om_options_difference(const json_t *a, const json_t *b) {
  static const char *const harmless[] = {"algo", "top", "gpu", NULL};
  json_t *options[] = {json_object_get(a, "options"), json_object_get(b, "options")};
  for (int side = 0; side < 2; side++) {
    const char *key;
    json_t *value;
    json_object_foreach (options[side], key, value)
      if (!g_strv_contains(harmless, key) && !om_json_agree(options[0], options[1], key))
        return g_strdup_printf("%s's option %s is \"%s\" against \"%s\"", om_json_words(a, "label"),
                               key, om_json_words(options[0], key), om_json_words(options[1], key));
  }
  return NULL;
}

bool om_same_device(const json_t *a, const json_t *b) {
  const char *one = om_json_words(a, "hardware"), *other = om_json_words(b, "hardware");
  size_t length = strcspn(one, ";");
  return length == strcspn(other, ";") && strncmp(one, other, length) == 0;
}

char *om_definitions_difference(json_t *a, const json_t *b) {
  const char *name;
  json_t *text;
  json_object_foreach (a, name, text)
    if (json_object_get(b, name) && !om_json_agree(a, b, name))
      return g_strdup_printf("the op %s has two definitions", name);
  return NULL;
}
