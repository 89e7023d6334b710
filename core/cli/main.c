/* Finds the command, runs it and reports its error. */
#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <unistd.h>

#include "core/base/text.h"
#include "core/base/version.h"
#include "core/case/source.h"
#include "core/cli/command.h"
#include "core/cli/console.h"
#include "core/results/result.h"

static const om_command *const commands[] = {
    &om_check_command,    &om_bench_command,  &om_compare_command,    &om_cases_command,
    &om_explain_command,  &om_replay_command, &om_fuzz_command,       &om_pick_command,
    &om_diff_command,     &om_report_command, &om_record_command,     &om_import_command,
    &om_backends_command, &om_ops_command,    &om_new_plugin_command,
};

static om_exit print(const char *text, GError **error) {
  g_auto(om_page) page = {g_string_new(text)};
  return om_console_print(&page, error) ? OM_EXIT_OK : OM_EXIT_UNUSABLE;
}

static om_exit print_usage(GError **error) {
  g_autoptr(GString) text =
      g_string_new("opmatch: is a deep-learning op right, how fast is it, and which "
                   "backend should run it?\n\nUsage: opmatch COMMAND [--help] ...\n"
                   "       opmatch --version\n\n");
  for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
    g_string_append_printf(text, "  %-12s%s\n", commands[i]->name, commands[i]->summary);
  g_auto(GStrv) names = om_shipped_suites();
  g_autofree char *suites = g_strjoinv(", ", names);
  g_string_append_printf(text, "\nShipped suites: %s\nStart with: opmatch bench quick\n", suites);
  return print(text->str, error);
}

static om_exit print_version(GError **error) {
  g_autofree char *text = g_strdup_printf(
      "opmatch: version %s, plugin interface %d, results format %d, dispatch table format %d\n",
      OM_VERSION, OM_REVISION, OM_RESULTS_FORMAT, OM_TABLE_FORMAT);
  return print(text, error);
}

static om_exit dispatch(char **argv, GError **error) {
  const char *word = argv[1], *names[G_N_ELEMENTS(commands) + 1] = {NULL};
  if (om_same(word, "--help") || om_same(word, "-h") || om_same(word, "help"))
    return print_usage(error);
  if (om_same(word, "--version"))
    return print_version(error);
  for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
    names[i] = commands[i]->name;
    if (!om_same(word, names[i]))
      continue;
    g_auto(om_options) options = {argv[0]};
    if (!om_options_parse(commands[i], argv + 1, &options, error))
      return OM_EXIT_UNUSABLE;
    return options.help ? print(options.help, error) : commands[i]->run(&options, error);
  }
  g_autofree char *hint = om_suggest(word ? word : "", names);
  if (word)
    om_set_error(error, "opmatch has no command '%s'; %s", word, hint);
  else
    om_set_error(error, "opmatch needs a command; %s. See `opmatch --help`", hint);
  return OM_EXIT_UNUSABLE;
}

int main(G_GNUC_UNUSED int argc, char **argv) {
  /* A closed standard stream's number would go to the next file. Writing to these still fails. */
  for (int fd = 0; fd <= STDERR_FILENO; fd++)
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
      return OM_EXIT_UNUSABLE;
  setlocale(LC_CTYPE, "");  /* for GLib's help; numbers keep their points */
  signal(SIGXFSZ, SIG_IGN); /* so that a write past `ulimit -f` is an error like any other */
  signal(SIGCHLD, SIG_DFL); /* if it came ignored, no worker could be waited for */
  g_autoptr(GError) error = NULL;
  om_exit status = dispatch(argv, &error);
  if (error)
    om_console_say("%s", error->message);
  return status;
}
