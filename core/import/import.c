#include "core/import/import.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "core/base/file_kind.h"
#include "core/base/text.h"
#include "core/import/log.h"
#include "core/import/onnx.h"

enum { BLOCK = 1 << 16 };

#define FOREIGN                                                                                    \
  "this is no ONNX model, and no log of cuDNN or oneDNN, and has no command of benchdnn or "       \
  "MIOpenDriver"

/* Replaces the block's bytes by the next. Returns false at the end. */
static bool refill(GString *block, FILE *stream) {
  g_string_set_size(block, BLOCK);
  return g_string_truncate(block, fread(block->str, 1, BLOCK, stream))->len > 0;
}

static bool read_model(om_imported *imported, GString *block, FILE *stream, om_symbols *symbols,
                       GError **error) {
  struct stat status;
  bool fits = fstat(fileno(stream), &status) != 0 || status.st_size <= INT32_MAX;
  g_autoptr(GString) bytes = g_string_new(NULL);
  do
    fits &= g_string_append_len(bytes, block->str, (gssize)block->len)->len <= INT32_MAX;
  while (fits && refill(block, stream));
  if (!fits)
    return om_fail(error, "an ONNX file holds less than 2 GiB; larger weights go in external data");
  return om_onnx_read(imported, bytes->str, bytes->len, symbols, error);
}

static bool read_log(om_imported *imported, GString *block, FILE *stream, GError **error) {
  om_log *log = om_log_begin(imported);
  while (om_log_add(log, block->str, block->len) && refill(block, stream))
    ;
  return om_log_end(log) || om_fail(error, FOREIGN);
}

/* Why a file that starts so cannot be a log, or NULL. */
static const char *complaint_about(const GString *block) {
  static const struct {
    const char *start, *complaint;
  } marks[] = {
      {"\xff\xfe", "this is UTF-16 text; save the log as UTF-8"},
      {"\xfe\xff", "this is UTF-16 text; save the log as UTF-8"},
      {"\x1f\x8b", "this is compressed; unpack it, as in: zcat FILE | opmatch import -"},
      {"version https://git-lfs",
       "this is a pointer of Git LFS; fetch the file with `git lfs pull`"},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(marks); i++)
    if (g_str_has_prefix(block->str, marks[i].start))
      return marks[i].complaint;
  if (block->len > 3 && !block->str[0] != !block->str[1] && !block->str[0] == !block->str[2] &&
      !block->str[1] == !block->str[3])
    return marks[0].complaint;
  if (strlen(block->str) < block->len && !memmem(block->str, block->len, "_verbose,", 9) &&
      !memmem(block->str, block->len, "! CuDNN", 7))
    return FOREIGN;
  return block->len ? NULL : "the file is empty";
}

static bool read_stream(om_imported *imported, FILE *stream, om_symbols *symbols, GError **error) {
  g_autoptr(GString) block = g_string_new(NULL);
  refill(block, stream);
  if (om_onnx_recognises(block->str, block->len))
    return read_model(imported, block, stream, symbols, error);
  const char *complaint = complaint_about(block);
  return complaint ? om_fail(error, "%s", complaint) : read_log(imported, block, stream, error);
}

static bool read_file(om_import *import, const char *path, om_symbols *symbols, GError **error) {
  bool piped = om_same(path, "-");
  om_imported *imported = om_imported_new(piped ? "<stdin>" : path);
  g_ptr_array_add(import->imports, imported);
  FILE *stream = piped ? stdin : fopen(path, "re");
  if (!stream)
    return om_fail(error, "%s: %s", path, g_strerror(errno));
  g_autoptr(GError) cause = NULL;
  bool ok = read_stream(imported, stream, symbols, &cause);
  int failure = ferror(stream) ? errno : 0;
  if (!piped)
    fclose(stream);
  if (failure)
    return om_fail(error, "%s: %s", imported->file, g_strerror(failure));
  if (imported->error)
    return om_fail(error, "%s", imported->error->message);
  for (guint i = 0; ok && i < imported->suite.entries->len; i++)
    ok = om_suite_merge(&import->suite, imported->suite.entries->pdata[i], &cause);
  return ok || om_fail(error, "%s:1: %s", imported->file, cause->message);
}

om_import *om_import_files(char **files, char **withs, GError **error) {
  g_autoptr(om_import) import = g_new(om_import, 1);
  *import = (om_import){om_suite_new(), g_ptr_array_new_with_free_func(om_imported_free)};
  g_autoptr(om_symbols) symbols = om_symbols_new(withs, error);
  if (!symbols)
    return NULL;
  for (char **file = files; *file; file++)
    if (!read_file(import, *file, symbols, error)) {
      om_explain_wrong_kind(*file, OM_IMPORTABLE_FILE, error);
      return NULL;
    }
  return om_symbols_all_used(symbols, error) ? g_steal_pointer(&import) : NULL;
}

void om_import_free(om_import *import) {
  om_suite_clear(&import->suite);
  g_ptr_array_unref(import->imports);
  g_free(import);
}
