/* Members of JSON objects, where one that is absent or of another type counts as NULL or 0. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

static inline const char *om_json_text(const json_t *object, const char *key) {
  return json_string_value(json_object_get(object, key));
}

/* Empty in place of NULL. */
static inline const char *om_json_words(const json_t *object, const char *key) {
  return om_json_text(object, key) ? om_json_text(object, key) : "";
}

static inline double om_json_number(const json_t *object, const char *key) {
  return json_number_value(json_object_get(object, key));
}

static inline bool om_json_flag(const json_t *object, const char *key) {
  return json_is_true(json_object_get(object, key));
}

static inline bool om_json_agree(const json_t *a, const json_t *b, const char *key) {
  a = json_object_get(a, key), b = json_object_get(b, key);
  return a == b || json_equal(a, b);
}

/* A string made valid UTF-8. NULL for NULL, which json_pack's `o*` then leaves out. */
json_t *om_json_string(const char *value);
json_t *om_json_strings(char **values);

/* Takes the value. */
void om_json_append(GString *text, json_t *value);

/* To six digits, which is all that a measurement is worth. */
json_t *om_json_rounded(double value);
