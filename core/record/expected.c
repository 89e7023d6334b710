#include "core/record/expected.h"

#include "core/base/text.h"
#include "core/results/reader.h"

/* The backend under whose name `replay` judges a recording's own outputs. */
static const char STORED[] = "stored";

static void note_failure(const om_subject *subject, const om_result *result, void *cases) {
  if (result->outcome.verdict == OM_WRONG && om_same(result->backend, STORED))
    g_hash_table_add(cases, g_strdup(subject->text));
}

bool om_expected_read(om_expected *expected, const char *path, GError **error) {
  *expected = (om_expected){om_definitions_new(), om_known_new(),
                            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
  return !path || (om_names_results(path)
                       ? om_stored_failures(path, note_failure, expected->cases, error)
                       : om_known_read(expected->known, expected->definitions, path, error));
}

void om_expected_clear(om_expected *expected) {
  g_clear_pointer(&expected->known, om_known_free);
  g_clear_pointer(&expected->definitions, om_definitions_free);
  g_clear_pointer(&expected->cases, g_hash_table_unref);
}

bool om_is_expected(const om_expected *expected, const char *call, const char *layer,
                    const char *text) {
  return om_is_known_call(expected->known, call, layer) ||
         (text && (g_hash_table_contains(expected->cases, text) ||
                   om_is_known(expected->known, text, STORED, NULL)));
}
