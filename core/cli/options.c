#include <math.h>

#include "core/case/source.h"
#include "core/cli/command.h"

#define DEFAULT_SEED 1
#define DEFAULT_BUDGET 0.25
#define DEFAULT_SHRINK 3
#define DEFAULT_CASES 1000
#define DEFAULT_SAVE "opmatch-failures"

/* Text options are read as file names, which keeps their bytes whatever the locale. */
#define TEXT G_OPTION_ARG_FILENAME
#define TEXTS G_OPTION_ARG_FILENAME_ARRAY
#define SWITCH G_OPTION_ARG_NONE
#define REAL G_OPTION_ARG_DOUBLE
#define AT(field) offsetof(om_options, field)
#define BY_DEFAULT(value) " (default: " G_STRINGIFY(value) ")"

static const struct {
  unsigned set;
  const char *name;
  char letter;
  GOptionArg type;
  size_t at;
  const char *argument, *help;
} ALL[] = {
    {OM_TAKES_BACKENDS, "backend", 'b', TEXTS, AT(backends), "SPEC",
     "[LABEL=]PLUGIN[,key=value...]; repeatable (default: all that can run)"},
    {OM_TAKES_WITH, "with", 0, TEXTS, AT(withs), "KEY=VALUE",
     "Override a let, or set a key in every case that has it; repeatable"},
    {OM_TAKES_CASES, "cases", 0, TEXT, AT(cases_text), "N",
     "How many to draw" BY_DEFAULT(DEFAULT_CASES)},
    {OM_TAKES_VERDICTS, "output", 'o', TEXT, AT(output), "FILE", "Write the results as JSON Lines"},
    {OM_TAKES_VERDICTS, "overwrite", 0, SWITCH, AT(overwrite), NULL,
     "Let -o replace a file that holds something"},
    {OM_TAKES_VERDICTS, "resume", 0, SWITCH, AT(resume), NULL, "Continue the run in -o's file"},
    {OM_TAKES_VERDICTS, "junit", 0, TEXT, AT(junit), "FILE", "Write JUnit XML for a CI server"},
    {OM_TAKES_VERDICTS, "expect", 0, TEXT, AT(expect), "FILE",
     "Let the failures in this suite, or in these .jsonl results, pass"},
    {OM_TAKES_VERDICTS, "quiet", 'q', SWITCH, AT(quiet), NULL,
     "Print only the failures and the summary"},
    {OM_TAKES_VERDICTS, "require-support", 0, SWITCH, AT(require_support), NULL,
     "Count unsupported as a failure"},
    {OM_TAKES_VERDICTS, "timeout", 0, REAL, AT(timeout), "SECONDS",
     "Limit each call to a backend (default: 30, and more for large cases)"},
    {OM_TAKES_PROBES, "seed", 0, TEXT, AT(seed_text), "N",
     "Draw otherwise" BY_DEFAULT(DEFAULT_SEED)},
    {OM_TAKES_PROBES, "full", 0, SWITCH, AT(full), NULL,
     "Compute the whole reference for large cases too; slow"},
    {OM_TAKES_PROBES, "shrink", 0, REAL, AT(shrink), "SECONDS",
     "Time to shrink a failure in; with 0, none is shrunk or saved" BY_DEFAULT(DEFAULT_SHRINK)},
    {OM_TAKES_PROBES, "save", 0, TEXT, AT(save), "FOLDER",
     "Where shrunk failures go (default: " DEFAULT_SAVE ")"},
    {OM_TAKES_TIMES, "budget", 0, REAL, AT(budget), "SECONDS",
     "Time to spend on a case whose ranking is unclear" BY_DEFAULT(DEFAULT_BUDGET)},
    {OM_TAKES_TIMES, "cold", 0, SWITCH, AT(cold), NULL, "Empty the caches before each timed call"},
};

static void add_entry(GOptionContext *context, GOptionEntry entry) {
  g_option_context_add_main_entries(context, (GOptionEntry[]){entry, {NULL}}, NULL);
}

static void add_entries(GOptionContext *context, unsigned takes, om_options *o, gboolean *help) {
  for (size_t i = 0; i < G_N_ELEMENTS(ALL); i++)
    if (ALL[i].set & takes)
      add_entry(context, (GOptionEntry){ALL[i].name, ALL[i].letter, 0, ALL[i].type,
                                        (char *)o + ALL[i].at, ALL[i].help, ALL[i].argument});
  add_entry(context, (GOptionEntry){"help", 'h', 0, SWITCH, help, "Show this"});
  add_entry(context, (GOptionEntry){G_OPTION_REMAINING, 0, 0, TEXTS, &o->arguments});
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
  if (o->cases_text &&
      !g_ascii_string_to_signed(o->cases_text, 10, 1, OM_MOST_CASES, &o->cases, NULL))
    return om_fail(error, "--cases must be a whole number from 1 to a million");
  if (o->resume && (!o->output || o->overwrite))
    return om_fail(error, "--resume needs -o with the file to continue, and no --overwrite");
  if (o->junit && g_strcmp0(o->junit, o->output) == 0)
    return om_fail(error, "--junit and -o need a file each");
  if (!(o->shrink >= 0))
    return om_fail(error, "--shrink must be a number of seconds, or 0");
  o->save = o->save ? o->save : g_strdup(DEFAULT_SAVE);
  if (!(o->timeout > 0) || !(o->budget > 0) || isinf(o->budget))
    return om_fail(error, "--%s must be a number of seconds above 0",
                   o->timeout > 0 ? "budget" : "timeout");
  o->timeout = o->timeout == G_MAXDOUBLE ? 0 : o->timeout;
  o->budget = command->takes & OM_TAKES_TIMES ? o->budget : 0;
  return true;
}

bool om_options_parse(const om_command *command, char **argv, om_options *options, GError **error) {
  *options =
      (om_options){options->program,         .seed = DEFAULT_SEED,   .timeout = G_MAXDOUBLE,
                   .budget = DEFAULT_BUDGET, .cases = DEFAULT_CASES, .shrink = DEFAULT_SHRINK};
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
  char *texts[] = {options->output, options->seed_text, options->cases_text, options->expect,
                   options->junit,  options->save,      options->help};
  for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
    g_free(texts[i]);
}
