#include "tests/support/support.h"

#include <glib/gstdio.h>
#include <sys/wait.h>

static struct {
  const char *name;
  void (*function)(void);
} tests[256];
static int test_count;

void add_test(const char *name, void (*function)(void)) {
  g_assert_cmpint(test_count, <, G_N_ELEMENTS(tests));
  tests[test_count].name = name;
  tests[test_count++].function = function;
}

int main(int argc, char **argv) {
  /* Tests crash workers on purpose, and that is no finding of the sanitizer's. */
  g_setenv("ASAN_OPTIONS", "handle_segv=0", TRUE);
  /* Tests run side by side, and threads that spin would hold each other up. */
  g_setenv("OMP_WAIT_POLICY", "passive", TRUE);
  g_unsetenv("OPMATCH_PLUGIN_PATH");
  g_test_init(&argc, &argv, NULL);
  for (int i = 0; i < test_count; i++) {
    g_autofree char *path = g_strconcat("/", tests[i].name, NULL);
    g_test_add_func(path, tests[i].function);
  }
  return g_test_run();
}

void assert_text(const char *text, const char *part, bool wanted, const char *where) {
  if (!text || (strstr(text, part) != NULL) != wanted)
    g_error("%s: expected %s \"%s\" in: %s", where, wanted ? "to find" : "no", part,
            text ? text : "NULL");
}

bool skipped_as_slow(void) {
  if (SANITIZED)
    g_test_skip("it is too slow under the sanitizers, and runs in the plain build");
  return SANITIZED;
}

bool is_full_run(void) {
  return g_getenv("OPMATCH_TEST_FULL");
}

const char *sample_of(const char *inputs, int step) {
  const char *seed = g_getenv("OPMATCH_TEST_SEED"), *path = scratch_path("sample.suite");
  step = (is_full_run() ? 1 : step) * (SANITIZED ? 11 : 1);
  g_auto(ran) r =
      shell(OPMATCH " cases %s | sed -n '%d~%dp' >%s", inputs,
            1 + (int)(g_ascii_strtoull(seed ? seed : "0", NULL, 10) % step), step, path);
  assert_status(r, 0);
  return path;
}

bool skipped_without(const char *path) {
  bool missing = !g_file_test(path, G_FILE_TEST_EXISTS);
  if (missing)
    g_test_skip_printf("the build found no CUDA toolkit or cuDNN, and left out %s", path);
  return missing;
}

const char *scratch_path(const char *name) {
  g_autofree char *path = g_build_filename(g_getenv("TEST_TMPDIR"), name, NULL);
  g_autofree char *folder = g_path_get_dirname(path);
  g_assert_cmpint(g_mkdir_with_parents(folder, 0700), ==, 0);
  return g_intern_string(path);
}

const char *write_bytes(const char *name, const void *bytes, size_t size) {
  const char *path = scratch_path(name);
  g_assert_true(
      g_file_set_contents_full(path, bytes, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
  return path;
}

const char *write_text(const char *name, const char *text) {
  return write_bytes(name, text, strlen(text));
}

ran shell(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *line = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  g_test_message("$ %s", line);
  ran r = {0};
  g_assert_true(g_spawn_sync(NULL, (char *[]){"/bin/sh", "-c", line, NULL}, NULL, 0, NULL, NULL,
                             &r.out, &r.err, &r.status, NULL));
  r.status = WIFEXITED(r.status) ? WEXITSTATUS(r.status) : -1;
  assert_lacks(r.err, "Sanitizer");
  assert_lacks(r.err, "runtime error");
  assert_lacks(r.err, "CRITICAL");
  return r;
}

ran judged(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *words = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  const char *path = write_text("results.jsonl", "");
  /* Most tests are not about shrinking, and need not wait for it. */
  bool shrinks = !g_str_has_prefix(words, "replay") && !strstr(words, "--save");
  ran r = shell(OPMATCH " %s -o %s%s", words, path, shrinks ? " --shrink=0" : "");
  g_autofree char *text = NULL;
  g_assert_true(g_file_get_contents(path, &text, NULL, NULL));
  g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
  r.lines = json_array();
  r.results = json_array();
  for (char **line = lines; line[0] && line[1]; line++) {
    json_t *object = json_loads(*line, 0, NULL);
    g_assert_true(json_is_object(object));
    json_array_append_new(r.lines, object);
    if (g_str_equal(field(object, "type"), "result"))
      json_array_append(r.results, object);
  }
  return r;
}

void ran_clear(ran *r) {
  g_free(r->out);
  g_free(r->err);
  json_decref(r->lines);
  json_decref(r->results);
}

void check_status(const ran *r, int wanted, const char *where) {
  if (r->status != wanted)
    g_error("%s: exit status %d, not %d:\n%s%s", where, r->status, wanted, r->out, r->err);
}

void check_refused(const char *arguments, const char *part, const char *where) {
  g_auto(ran) r = shell(OPMATCH " %s", arguments);
  check_status(&r, 2, where);
  assert_text(r.err, part, true, where);
  g_assert_cmpstr(r.out, ==, "");
}

const char *field(const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : "";
}

json_t *result_with(const ran *r, const char *key, const char *value) {
  size_t i;
  json_t *result;
  json_array_foreach (r->results, i, result)
    if (g_str_equal(field(result, key), value))
      return result;
  g_error("no result has %s %s:\n%s%s", key, value, r->out, r->err);
}

int count_verdicts(const ran *r, const char *backend, const char *verdict) {
  int count = 0;
  size_t i;
  json_t *result;
  json_array_foreach (r->results, i, result)
    count += g_str_equal(field(result, "verdict"), verdict) &&
             (!backend || g_str_equal(field(result, "backend"), backend));
  return count;
}
