#include "core/base/file.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

bool om_may_replace(const char *path, const char *start, const char *kind, GError **error) {
  FILE *stream = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? fopen(path, "re") : NULL;
  if (!stream)
    return true;
  g_autofree char *old = g_malloc0(strlen(start) + 1);
  size_t size = fread(old, 1, strlen(start), stream);
  fclose(stream);
  return !size || strcmp(old, start) == 0 ||
         om_fail(error, "%s: the file exists and is no %s; choose another name, or add --overwrite",
                 path, kind);
}

bool om_write_file(const char *path, const char *text, GError **error) {
  FILE *stream = fopen(path, "we");
  bool ok = stream && fputs(text, stream) != EOF;
  ok &= stream && fclose(stream) == 0;
  return ok || om_fail(error, "%s: cannot write: %s", path, g_strerror(errno));
}

bool om_same_file(const char *a, const char *b) {
  struct stat one, other;
  if (stat(a, &one) == 0 && stat(b, &other) == 0)
    return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
  g_autofree char *first = g_canonicalize_filename(a, NULL),
                  *second = g_canonicalize_filename(b, NULL);
  return strcmp(first, second) == 0;
}
