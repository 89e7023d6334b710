#include "core/base/file.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40 };

/* The identity of each regular file that has been read. */
static GHashTable *inputs;
G_LOCK_DEFINE_STATIC(inputs);

/* With its time, since a deleted file's number is given to another. */
static char *identity_of(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && S_ISREG(status.st_mode)
             ? g_strdup_printf("%lu %lu %ld.%ld", status.st_dev, status.st_ino,
                               status.st_mtim.tv_sec, status.st_mtim.tv_nsec)
             : NULL;
}

void om_protect_input(const char *path) {
  char *identity = identity_of(path);
  G_LOCK(inputs);
  inputs = inputs ? inputs : g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  if (identity)
    g_hash_table_add(inputs, identity);
  G_UNLOCK(inputs);
}

bool om_spares_inputs(const char *path, GError **error) {
  g_autofree char *identity = identity_of(path);
  G_LOCK(inputs);
  bool is_input = identity && inputs && g_hash_table_contains(inputs, identity);
  G_UNLOCK(inputs);
  return !is_input ||
         om_fail(error, "%s: it is an input of this command; write to another file", path);
}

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

/* Where its links lead, which need not exist. */
static char *target_of(const char *path) {
  char *target = g_strdup(path), *next;
  for (int i = 0; i < MOST_LINKS && (next = g_file_read_link(target, NULL)); i++) {
    g_autofree char *link = next, *folder = g_path_get_dirname(target);
    g_free(target);
    target = g_build_filename(g_path_is_absolute(link) ? "" : folder, link, NULL);
  }
  return target;
}

static bool append_bytes(const char *path, const void *bytes, size_t size, GError **error) {
  FILE *stream = fopen(path, "ae");
  bool ok = stream && fwrite(bytes, 1, size, stream) == size;
  ok &= stream && fclose(stream) == 0;
  return ok || om_fail(error, "%s: cannot write: %s", path, g_strerror(errno));
}

bool om_write_bytes(const char *path, const void *bytes, size_t size, GError **error) {
  struct stat old;
  bool exists = stat(path, &old) == 0;
  if (exists && (!S_ISREG(old.st_mode) || om_same_file(path, "/dev/stdout") ||
                 om_same_file(path, "/dev/stderr")))
    return append_bytes(path, bytes, size, error);
  if (exists && access(path, W_OK) != 0)
    return om_fail(error, "%s: cannot write: %s", path, g_strerror(errno));
  g_autofree char *target = target_of(path);
  return om_spares_inputs(path, error) &&
         (g_file_set_contents(target, bytes, (gssize)size, error) ||
          om_fail_at(error, "%s: cannot write: ", path));
}

bool om_write_file(const char *path, const char *text, GError **error) {
  return om_write_bytes(path, text, strlen(text), error);
}

bool om_same_file(const char *a, const char *b) {
  struct stat one, other;
  if (stat(a, &one) == 0 && stat(b, &other) == 0)
    return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
  g_autofree char *first = g_canonicalize_filename(a, NULL),
                  *second = g_canonicalize_filename(b, NULL);
  return strcmp(first, second) == 0;
}
