#include "core/scaffold/scaffold.h"

#include <errno.h>

#include "core/base/file.h"
#include "core/base/machine.h"

static const unsigned char C_SOURCE[] = {
#include "core/scaffold/plugin.c.in.inc"
};
static const unsigned char C_MAKEFILE[] = {
#include "core/scaffold/Makefile.c.in.inc"
};
static const unsigned char CUDA_SOURCE[] = {
#include "core/scaffold/plugin.cu.in.inc"
};
static const unsigned char CUDA_MAKEFILE[] = {
#include "core/scaffold/Makefile.cu.in.inc"
};

static bool write_template(const char *path, const unsigned char *template, const char *name,
                           GError **error) {
  g_autoptr(GString) text = g_string_new((const char *)template);
  g_string_replace(text, "@NAME@", name, 0);
  return om_write_file(path, text->str, error);
}

/* With a copy, the folder builds wherever it goes, and the headers never break what was built on
 * them. */
static bool copy_headers(const char *folder, GError **error) {
  static const char *const names[] = {"plugin.h", "problem.h", "elements.h", "cuda.h"};
  g_autofree char *installed = om_installed("include/opmatch");
  if (g_mkdir_with_parents(folder, 0777) != 0)
    return om_fail(error, "%s: %s", folder, g_strerror(errno));
  for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
    g_autofree char *from = g_build_filename(installed, names[i], NULL),
                    *to = g_build_filename(folder, names[i], NULL), *text = NULL;
    if (!g_file_get_contents(from, &text, NULL, error) || !om_write_file(to, text, error))
      return false;
  }
  return true;
}

char *om_scaffold(const char *folder, bool cuda, GError **error) {
  g_autofree char *whole = g_canonicalize_filename(folder, NULL),
                  *name = g_path_get_basename(whole);
  if (!*folder || *name == '-' ||
      name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-.")]) {
    om_set_error(
        error,
        "'%s': the folder names the plugin, so give it only letters, digits, '_', '-' and '.'",
        folder);
    return NULL;
  }
  g_autofree char *source = g_strconcat(folder, "/", name, cuda ? ".cu" : ".c", NULL);
  g_autofree char *makefile = g_build_filename(folder, "Makefile", NULL),
                  *headers = g_build_filename(folder, "opmatch", NULL);
  const char *paths[] = {source, makefile, headers};
  for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
    if (g_file_test(paths[i], G_FILE_TEST_EXISTS)) {
      om_set_error(error, "%s exists already; choose another folder", paths[i]);
      return NULL;
    }
  bool ok = copy_headers(headers, error) &&
            write_template(source, cuda ? CUDA_SOURCE : C_SOURCE, name, error) &&
            write_template(makefile, cuda ? CUDA_MAKEFILE : C_MAKEFILE, name, error);
  return ok ? g_steal_pointer(&name) : NULL;
}
