/* `new-plugin`: a working backend to start from. */
#include "core/base/text.h"
#include "core/cli/command.h"
#include "core/cli/console.h"
#include "core/scaffold/scaffold.h"

static om_exit new_plugin(const om_options *options, GError **error) {
  const char *folder = options->arguments[0];
  if (options->arguments[1]) {
    om_set_error(error, "new-plugin takes one folder, but got '%s' too", options->arguments[1]);
    return OM_EXIT_UNUSABLE;
  }
  g_autofree char *name = om_scaffold(folder, options->cuda, error);
  if (!name)
    return OM_EXIT_UNUSABLE;
  g_autofree char *file = g_strconcat(name, ".so", NULL);
  g_autofree char *path =
      g_build_filename(*folder == '/' || *folder == '.' ? "" : ".", folder, file, NULL);
  g_autofree char *place = om_shell_word(folder), *program = om_shell_word(options->program),
                  *plugin = om_shell_word(path);
  g_auto(om_page) page = om_console_page();
  om_page_line(&page, 0, OM_PLAIN, "Wrote %s.%s, a Makefile and the headers. Next:", name,
               options->cuda ? "cu" : "c");
  om_page_put(&page, OM_BOLD, "  make -C %s && %s check -q -b %s quick", place, program, plugin);
  om_page_end_line(&page);
  return om_console_print(&page, error) ? OM_EXIT_OK : OM_EXIT_UNUSABLE;
}

const om_command om_new_plugin_command = {
    .name = "new-plugin",
    .arguments = "DIR",
    .summary = "write a working backend to start from",
    .details = "The plugin is named for the folder, and needs only a compiler and make.",
    .example = "mine",
    .takes = OM_TAKES_CUDA,
    .run = new_plugin,
};
