#include "core/results/backend_options.h"

#include "core/base/text.h"

static const char ENV[] = "env.";

static const om_thread_variable THREAD_VARIABLES[] = {
    {"OMP_NUM_THREADS", "omp_set_num_threads", "omp_get_max_threads"},
    {"OPENBLAS_NUM_THREADS", "openblas_set_num_threads"},
    {"MKL_NUM_THREADS", "MKL_Set_Num_Threads"},
};

bool om_chooses_algorithms(const char *key) {
  return om_same(key, "algo") || om_same(key, "top");
}

const char *om_variable_of(const char *key) {
  return g_str_has_prefix(key, ENV) ? key + strlen(ENV) : NULL;
}

bool om_is_common_option(const char *key) {
  return om_chooses_algorithms(key) || om_variable_of(key) || om_same(key, "libs") ||
         om_same(key, "declares");
}

const om_thread_variable *om_thread_variable_of(const char *key, const char *value) {
  for (size_t i = 0; i < G_N_ELEMENTS(THREAD_VARIABLES); i++)
    if (om_same(om_variable_of(key), THREAD_VARIABLES[i].name) &&
        g_ascii_string_to_signed(value, 10, 1, G_MAXINT, NULL, NULL))
      return &THREAD_VARIABLES[i];
  return NULL;
}

bool om_needs_variable(const char *key, const char *value) {
  return om_variable_of(key) && !om_thread_variable_of(key, value);
}

bool om_is_interpreted(const json_t *description) {
  return g_str_has_suffix(om_json_words(description, "path"), ".py");
}

char *om_why_not_loadable(const json_t *description, char **environment, bool in_python) {
  json_t *options = json_object_get(description, "options"), *value;
  if (json_object_get(options, "libs"))
    return g_strdup("its libraries were chosen with libs=");
  if (om_is_interpreted(description) && !in_python)
    return g_strdup("it is in Python, so only opmatch.Table runs it");
  if (!om_is_interpreted(description) && om_json_flag(description, "needs_worker"))
    return g_strdup("it needs a process of its own");
  g_autoptr(GString) missing = g_string_new(NULL);
  const char *key;
  json_object_foreach (options, key, value) {
    const char *text = om_json_words(options, key), *name = om_variable_of(key);
    if (om_needs_variable(key, text) && !om_same(g_environ_getenv(environment, name), text))
      g_string_append_printf(missing, " %s=%s", name, text);
  }
  return missing->len
             ? g_strconcat("it loads only in a program that is started with", missing->str, NULL)
             : NULL;
}
