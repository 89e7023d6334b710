/* With -DREADER=read_case, say, this is a libFuzzer target: see tools/fuzz-readers. */
#include "tests/readers/targets.h"

#include <sys/mman.h>
#include <unistd.h>

#include "core/case/source.h"
#include "core/import/import.h"
#include "core/probe/recording.h"
#include "core/results/reader.h"
#include "core/runner/doubts.h"

static bool accepted(bool ok, const GError *error) {
  g_assert_true(ok ? !error : error && *error->message);
  return ok;
}

static const char *as_file(const char *bytes, size_t size) {
  static char path[32];
  static int file;
  if (!*path)
    snprintf(path, sizeof path, "/proc/self/fd/%d", file = memfd_create("input", 0));
  g_assert_true(ftruncate(file, 0) == 0 && pwrite(file, bytes, size, 0) == (ssize_t)size);
  return path;
}

/* A case's canonical spelling must give the same case. */
bool read_case(const char *bytes, size_t size) {
  g_autoptr(GError) error = NULL;
  g_autofree char *text = g_strndup(bytes, size);
  g_autoptr(om_case) c = om_case_parse(text, &error);
  if (!accepted(c, error))
    return false;
  g_autoptr(om_case) again = om_case_parse(c->text, &error);
  g_assert_no_error(error);
  g_assert_cmpstr(again->text, ==, c->text);
  return true;
}

/* Only the ends of each sweep are resolved, since it may have a million lines. */
bool read_suite(const char *bytes, size_t size) {
  g_autoptr(GError) error = NULL;
  g_autoptr(GArray) overrides = g_array_new(FALSE, FALSE, sizeof(om_override));
  g_autoptr(GArray) lines = g_array_new(FALSE, FALSE, sizeof(om_source_line));
  g_array_set_clear_func(lines, om_source_line_clear);
  g_autoptr(om_definitions) definitions = om_definitions_new();
  bool ok = om_source_read(as_file(bytes, size), overrides, definitions, lines, &error);
  for (guint i = 0; ok && i < 2 * lines->len; i++) {
    const om_sweep *sweep = g_array_index(lines, om_source_line, i / 2).sweep;
    double last = fmin(om_sweep_count(sweep), OM_MOST_CASES) - 1;
    g_autofree char *text = om_sweep_line(sweep, i % 2 ? (int64_t)last : 0);
    g_autoptr(om_line) line = om_line_parse(definitions, text, &error);
    g_autoptr(om_entry) entry = line ? om_entry_new(line, "here", &error) : NULL;
    ok = entry != NULL;
  }
  return accepted(ok, error);
}

/* The definition must give itself again. Its op and its gradient are then tried on some shapes. */
bool read_definition(const char *bytes, size_t size) {
  static const char *const shapes[] = {"3", "4x4", "2x2x4x4"};
  g_autoptr(GError) error = NULL;
  g_autofree char *text = g_strndup(bytes, size);
  g_autoptr(om_definitions) definitions = om_definitions_new(), again = om_definitions_new();
  bool ok = om_definitions_restore(definitions, text, "here", &error);
  if (!accepted(ok, error))
    return false;
  g_autoptr(GPtrArray) ops = om_defined_ops(definitions);
  const om_op *defined = ops->pdata[0];
  om_definitions_restore(again, om_op_text(defined), "there", &error);
  g_assert_no_error(error);
  g_assert_cmpstr(om_op_text(om_find_op(again, defined->name, NULL)), ==, om_op_text(defined));
  for (size_t i = 0; i < 2 * G_N_ELEMENTS(shapes); i++) {
    g_autofree char *name = g_strconcat(defined->name, i % 2 ? ".bwd" : "", NULL);
    const om_op *op = om_find_op(definitions, name, NULL);
    g_autoptr(om_line) line = om_line_new(op ? op : defined);
    for (const om_key_rule *const *key = line->op->keys; *key; key++)
      if (!(*key)->fallback)
        om_line_set(line, (*key)->name, (*key)->kind == OM_SHAPE_KEY ? shapes[i / 2] : "2");
    g_autoptr(GError) cause = NULL;
    g_autoptr(om_case) c = om_case_resolve(line, &cause);
    if (accepted(c, cause) && om_tile_cost(c, (om_tile[]){om_tile_whole(c)}) < 1e5)
      g_strfreev(om_doubts(c, NULL));
  }
  return true;
}

bool read_safetensors(const char *bytes, size_t size) {
  g_autoptr(GError) error = NULL;
  g_autoptr(om_recording) recording = om_recording_open(as_file(bytes, size), &error);
  bool ok = recording != NULL;
  for (int i = 0; ok && i < recording->c->tensor_count; i++) {
    g_autofree void *output =
        recording->outputs >> i & 1 ? om_recording_output(recording, i, &error) : NULL;
    ok = !error;
  }
  return accepted(ok, error);
}

bool read_results(const char *bytes, size_t size) {
  g_autoptr(GError) error = NULL;
  g_autoptr(om_stored) stored = om_stored_read(as_file(bytes, size), &error);
  g_assert_true(!stored || stored->lasting_bytes <= (int64_t)size);
  return accepted(stored, error);
}

/* The suite that a model or a log gives must read back as itself. */
bool read_import(const char *bytes, size_t size) {
  g_autoptr(GError) error = NULL;
  char *files[] = {(char *)as_file(bytes, size), NULL};
  g_autoptr(om_import) found = om_import_files(files, NULL, &error);
  if (!accepted(found, error) || !found->suite.entries->len)
    return false;
  g_autoptr(GString) text = g_string_new(NULL);
  for (guint i = 0; i < found->suite.entries->len; i++) {
    g_autofree char *line = om_entry_spell(found->suite.entries->pdata[i]);
    g_string_append_printf(text, "%s\n", line);
  }
  as_file(text->str, text->len);
  g_autoptr(GPtrArray) again = om_suite_load(files, NULL, &error);
  g_assert_no_error(error);
  g_assert_cmpuint(again->len, ==, found->suite.entries->len);
  for (guint i = 0; i < again->len; i++) {
    const om_entry *before = found->suite.entries->pdata[i], *after = again->pdata[i];
    g_assert_cmpstr(after->text, ==, before->text);
    g_assert_cmpstr(after->name, ==, before->name);
  }
  return true;
}

#ifdef READER
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  READER((const char *)bytes, size);
  return 0;
}
#endif
