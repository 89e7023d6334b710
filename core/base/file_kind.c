#include "core/base/file_kind.h"

#include <stdio.h>

enum { NO_INPUT = -1, HEAD_BYTES = 64 };

static const char *const WANTED[] = {
    [OM_SUITE_FILE] = "a suite",          [OM_RESULTS_FILE] = "a results file",
    [OM_TABLE_FILE] = "a dispatch table", [OM_RECORDING_FILE] = "a recording",
    [OM_PLUGIN_FILE] = "a plugin",        [OM_IMPORTABLE_FILE] = "an ONNX model or a log",
};

/* A file is known by a pattern for its first bytes, or else by the ending of its name. */
static const struct {
  int kind;
  const char *head, *ending, *name, *use;
} KINDS[] = {
    {OM_RESULTS_FILE, "^\\{\"type\": ?\"run\"", NULL, "a results file",
     "`pick`, `diff` and `report` read those"},
    {OM_TABLE_FILE, "^\\{\\s*\"type\": ?\"dispatch table\"", NULL, "a dispatch table",
     "libopmatch reads those"},
    {OM_RECORDING_FILE, "(?s)^.{4}\\x00{4}\\{", NULL, "a safetensors file",
     "`replay` reads recordings"},
    {OM_PLUGIN_FILE, "^\\x7fELF", NULL, "compiled code", "-b names a plugin"},
    {NO_INPUT, "(?i)^<!doctype html|^<\\?xml", NULL, "a report", "it is for reading"},
    {NO_INPUT, "^PK\\x03\\x04", NULL, "a zip archive, such as PyTorch saves",
     "`record` takes a PyTorch program, and `import` an ONNX model"},
    {OM_IMPORTABLE_FILE, NULL, ".onnx", "an ONNX model", "`import` makes a suite of it"},
    {OM_IMPORTABLE_FILE, NULL, ".log", "a log", "`import` makes a suite of it"},
    {OM_PLUGIN_FILE, NULL, ".py", "Python source",
     "-b names a backend, and `record` runs a program"},
    {NO_INPUT, NULL, ".c", "C source", "build it, and give the .so file to -b"},
    {NO_INPUT, NULL, ".cu", "CUDA source", "build it, and give the .so file to -b"},
    {OM_SUITE_FILE, NULL, ".suite", "a suite", "`check` and `bench` read those"},
};

static bool starts_so(const char *pattern, const char *head, size_t size) {
  g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
  return g_regex_match_full(regex, head, (gssize)size, 0, 0, NULL, NULL);
}

bool om_explain_wrong_kind(const char *path, om_file_kind wanted, GError **error) {
  if (g_file_test(path, G_FILE_TEST_IS_DIR)) {
    g_clear_error(error);
    return om_fail(error, "%s: a folder, not %s", path, WANTED[wanted]);
  }
  FILE *stream = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? fopen(path, "re") : NULL;
  if (!stream)
    return false;
  char head[HEAD_BYTES];
  size_t size = fread(head, 1, sizeof head, stream);
  fclose(stream);
  for (size_t i = 0; i < G_N_ELEMENTS(KINDS); i++) {
    if (KINDS[i].head ? !starts_so(KINDS[i].head, head, size)
                      : !g_str_has_suffix(path, KINDS[i].ending))
      continue;
    if (KINDS[i].kind == (int)wanted)
      return false;
    /* A name can mislead, and the first complaint may then be the real one. */
    g_autofree char *cause =
        !KINDS[i].head && error && *error ? g_strconcat("\n", (*error)->message, NULL) : NULL;
    g_clear_error(error);
    return om_fail(error, "%s: this is %s, not %s; %s%s", path, KINDS[i].name, WANTED[wanted],
                   KINDS[i].use, cause ? cause : "");
  }
  return false;
}
