#include "core/analysis/junit.h"

#include "core/base/text.h"

typedef enum { PASSED, FAILURE, ERROR, SKIPPED, KINDS } kind;

struct om_junit {
  bool unsupported_fails;
  GString *tests;
  int counts[KINDS];
};

om_junit *om_junit_new(bool unsupported_fails) {
  return g_memdup2(&(om_junit){unsupported_fails, g_string_new(NULL)}, sizeof(om_junit));
}

void om_junit_free(om_junit *junit) {
  g_string_free(junit->tests, TRUE);
  g_free(junit);
}

/* XML has no place for most control characters, nor for U+FFFE and U+FFFF, even as references. */
static void append_escaped(GString *out, const char *before, const char *text) {
  g_autofree char *printable = om_printable(text);
  g_autoptr(GString) legal = g_string_new(printable);
  g_string_replace(legal, "\xef\xbf\xbe", "\xef\xbf\xbd", 0);
  g_string_replace(legal, "\xef\xbf\xbf", "\xef\xbf\xbd", 0);
  g_autofree char *escaped = g_markup_escape_text(legal->str, -1);
  g_string_append(g_string_append(out, before), escaped);
}

static kind kind_of(const om_junit *junit, const om_result *result) {
  om_verdict verdict = result->outcome.verdict;
  if (verdict == OM_PASS)
    return PASSED;
  if (result->expected || (verdict == OM_UNSUPPORTED_CASE && !junit->unsupported_fails))
    return SKIPPED;
  return verdict == OM_WRONG || verdict == OM_UNSUPPORTED_CASE ? FAILURE : ERROR;
}

static void add_test(om_junit *junit, const om_subject *subject, const om_result *result,
                     double seconds) {
  static const char *const tags[] = {
      [FAILURE] = "failure", [ERROR] = "error", [SKIPPED] = "skipped"};
  GString *out = junit->tests;
  kind k = kind_of(junit, result);
  junit->counts[k]++;
  append_escaped(out, "    <testcase classname=\"", result->backend);
  append_escaped(out, "\" name=\"", subject->file ? subject->file : subject->text);
  if (result->algorithm)
    append_escaped(out, " | ", result->algorithm);
  g_string_append_printf(out, "\" time=\"%.3f", seconds);
  if (k == PASSED) {
    g_string_append(out, "\"/>\n");
    return;
  }
  g_string_append_printf(out, "\">\n      <%s message=\"%s%s", tags[k],
                         result->expected ? "expected: " : "",
                         om_verdict_name(result->outcome.verdict));
  g_autofree char *habits = om_declarations_list(&result->right_if);
  if (*habits)
    append_escaped(out, ", but right if it declares ", habits);
  append_escaped(out, ": ", result->outcome.reason ? result->outcome.reason : "");
  g_string_append(out, "\">");
  const char *details[][2] = {
      {"\nrepeat: ", result->repeat}, {"\nshrunk: ", result->shrunk}, {"\nsaved: ", result->saved}};
  for (size_t i = 0; i < G_N_ELEMENTS(details); i++)
    if (details[i][1])
      append_escaped(out, details[i][0], details[i][1]);
  g_string_append_printf(out, "</%s>\n    </testcase>\n", tags[k]);
}

void om_junit_add(om_junit *junit, const om_subject *subject, GPtrArray *results, double seconds) {
  for (guint i = 0; i < results->len; i++)
    add_test(junit, subject, results->pdata[i], seconds / results->len);
}

char *om_junit_spell(const om_junit *junit, double seconds, const char *trouble) {
  const int *n = junit->counts;
  int errors = n[ERROR] + (trouble != NULL);
  GString *out = g_string_new("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
  g_string_append_printf(out,
                         "  <testsuite name=\"opmatch\" tests=\"%d\" failures=\"%d\" errors=\"%d\" "
                         "skipped=\"%d\" time=\"%.3f\">\n%s",
                         n[PASSED] + n[FAILURE] + n[SKIPPED] + errors, n[FAILURE], errors,
                         n[SKIPPED], seconds, junit->tests->str);
  if (trouble) {
    append_escaped(
        out,
        "    <testcase classname=\"opmatch\" name=\"the run\" time=\"0\">\n      <error message=\"",
        trouble);
    g_string_append(out, "\"/>\n    </testcase>\n");
  }
  return g_string_free(g_string_append(out, "  </testsuite>\n</testsuites>\n"), FALSE);
}
