#include <math.h>

#include "core/cli/command.h"

#define DEFAULT_SEED 1
#define DEFAULT_BUDGET 0.25

/* Text options are read as file names, which keeps their bytes whatever the locale. */
static void add_entries(GOptionContext *context, unsigned takes, om_options *o, gboolean *help) {
  const struct {
    unsigned set;
    GOptionEntry entry;
  } all[] = {
      {OM_TAKES_BACKENDS,
       {"backend", 'b', 0, G_OPTION_ARG_FILENAME_ARRAY, &o->backends,
        "[LABEL=]PLUGIN[,key=value...]; repeatable (default: all that can run)", "SPEC"}},
      {OM_TAKES_WITH,
       {"with", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &o->withs,
        "Override a let, or set a key in every case that has it; repeatable", "KEY=VALUE"}},
      {OM_TAKES_VERDICTS,
       {"output", 'o', 0, G_OPTION_ARG_FILENAME, &o->output, "Write the results as JSON Lines",
        "FILE"}},
      {OM_TAKES_VERDICTS,
       {"overwrite", 0, 0, G_OPTION_ARG_NONE, &o->overwrite,
        "Let -o replace a file that holds something"}},
      {OM_TAKES_VERDICTS,
       {"quiet", 'q', 0, G_OPTION_ARG_NONE, &o->quiet, "Print only the failures and the summary"}},
      {OM_TAKES_VERDICTS,
       {"require-support", 0, 0, G_OPTION_ARG_NONE, &o->require_support,
        "Count unsupported as a failure"}},
      {OM_TAKES_VERDICTS,
       {"timeout", 0, 0, G_OPTION_ARG_DOUBLE, &o->timeout,
        "Limit each call to a backend (default: 30, and more for large cases)", "SECONDS"}},
      {OM_TAKES_PROBES,
       {"seed", 0, 0, G_OPTION_ARG_FILENAME, &o->seed_text,
        "Draw other inputs (default: " G_STRINGIFY(DEFAULT_SEED) ")", "N"}},
      {OM_TAKES_PROBES,
       {"full", 0, 0, G_OPTION_ARG_NONE, &o->full,
        "Compute the whole reference for large cases too; slow"}},
      {OM_TAKES_TIMES,
       {"budget", 0, 0, G_OPTION_ARG_DOUBLE, &o->budget,
        "Time to spend on a case whose ranking is unclear (default: " G_STRINGIFY(
            DEFAULT_BUDGET) ")",
        "SECONDS"}},
      {OM_TAKES_TIMES,
       {"cold", 0, 0, G_OPTION_ARG_NONE, &o->cold, "Empty the caches before each timed call"}},
      {~0U, {"help", 'h', 0, G_OPTION_ARG_NONE, help, "Show this"}},
      {~0U, {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &o->arguments}},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(all); i++)
    if (all[i].set == ~0U || all[i].set & takes)
      g_option_context_add_main_entries(context, (GOptionEntry[]){all[i].entry, {NULL}}, NULL);
}

static bool check_options(const om_command *command, om_options *o, GError **error) {
  if (!o->arguments && *command->arguments && *command->arguments != '[')
    return om_fail(error, "%s needs %s, as in: opmatch %s %s", command->name, command->arguments,
                   command->name, command->example);
  if (o->arguments && !*command->arguments)
    return om_fail(error, "%s takes no argument, but got '%s'", command->name, o->arguments[0]);
  if (o->seed_text && !g_ascii_string_to_signed(o->seed_text, 10, 0, 1LL << 53, &o->seed, NULL))
    return om_fail(error, "--seed must be a whole number from 0 to 2^53");
  if (g_strcmp0(o->output, "-") == 0)
    return om_fail(error, "-o needs a file, since the table goes to standard output");
  if (!(o->timeout > 0) || !(o->budget > 0) || isinf(o->budget))
    return om_fail(error, "--%s must be a number of seconds above 0",
                   o->timeout > 0 ? "budget" : "timeout");
  o->timeout = o->timeout == G_MAXDOUBLE ? 0 : o->timeout;
  o->budget = command->takes & OM_TAKES_TIMES ? o->budget : 0;
  return true;
}

bool om_options_parse(const om_command *command, char **argv, om_options *options, GError **error) {
  *options = (om_options){options->program, .seed = DEFAULT_SEED, .timeout = G_MAXDOUBLE,
                          .budget = DEFAULT_BUDGET};
  g_autofree char *name = g_strconcat("opmatch ", command->name, NULL);
  g_autofree char *summary = g_strdup_printf("%c%s.\n%s", g_ascii_toupper(*command->summary),
                                             command->summary + 1, command->details);
  g_autofree char *example = g_strdup_printf("Example:\n  %s %s\n", name, command->example);
  g_set_prgname(name);
  g_autoptr(GOptionContext) context = g_option_context_new(command->arguments);
  g_option_context_set_summary(context, summary);
  g_option_context_set_description(context, example);
  g_option_context_set_help_enabled(context, FALSE); /* GLib's would ignore a failed write */
  gboolean help = FALSE;
  add_entries(context, command->takes, options, &help);

  g_auto(GStrv) words = g_strdupv(argv);
  if (!g_option_context_parse_strv(context, &words, error)) {
    om_extend_error(error, "; see `%s --help`", name);
    return false;
  }
  options->help = help ? g_option_context_get_help(context, TRUE, NULL) : NULL;
  return help || check_options(command, options, error);
}

void om_options_clear(om_options *options) {
  g_strfreev(options->arguments);
  g_strfreev(options->withs);
  g_strfreev(options->backends);
  g_free(options->output);
  g_free(options->seed_text);
  g_free(options->help);
}
