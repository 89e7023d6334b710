#include "core/results/json.h"

json_t *om_json_string(const char *value) {
  g_autofree char *valid = value ? g_utf8_make_valid(value, -1) : NULL;
  return json_string(valid);
}

json_t *om_json_strings(char **values) {
  json_t *array = json_array();
  for (; *values; values++)
    json_array_append_new(array, om_json_string(*values));
  return array;
}

static int append(const char *bytes, size_t size, void *text) {
  g_string_append_len(text, bytes, (gssize)size);
  return 0;
}

void om_json_append(GString *text, json_t *value) {
  json_dump_callback(value, append, text, JSON_COMPACT | JSON_ENCODE_ANY);
  json_decref(value);
}

json_t *om_json_rounded(double value) {
  char text[G_ASCII_DTOSTR_BUF_SIZE];
  return json_real(g_ascii_strtod(g_ascii_formatd(text, sizeof text, "%.6g", value), NULL));
}
