#include <math.h>

#include "core/analysis/ranking.h"
#include "core/base/file.h"
#include "core/base/text.h"
#include "core/case/source.h"
#include "core/cli/command.h"

#define DEFAULT_SEED 1
#define DEFAULT_BUDGET 0.25
#define DEFAULT_SHRINK 3
#define DEFAULT_CASES 1000
#define DEFAULT_SLOWDOWN 1.1
#define DEFAULT_DISK "2G"
#define DEFAULT_SAVED_DISK "64M"
#define DEFAULT_SAVE "opmatch-failures"

/* Text options are read as file names, which keeps their bytes whatever the locale. */
#define TEXT G_OPTION_ARG_FILENAME
#define TEXTS G_OPTION_ARG_FILENAME_ARRAY
#define SWITCH G_OPTION_ARG_NONE
#define REAL G_OPTION_ARG_DOUBLE
#define AT(constraints) offsetof(om_options, constraints)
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
     "Override a suite's variable, or set a key in every case that has it; repeatable"},
    {OM_TAKES_SIZES, "with", 0, TEXTS, AT(withs), "NAME=N",
     "Set a model's symbolic size, such as batch, or a length that depends on data; repeatable"},
    {OM_TAKES_PROBLEM, "with", 0, TEXTS, AT(withs), "NAME=VALUE",
     "Set one of the problem's sizes or other constants, or its dtype; repeatable"},
    {OM_TAKES_PROBLEM, "grad", 0, SWITCH, AT(grad), NULL, "Check the backward pass too"},
    {OM_TAKES_PROBLEM, "declares", 0, TEXT, AT(declares), "WORDS",
     "The candidate's declarations, with commas between"},
    {OM_TAKES_PROBLEM, "inputs", 0, TEXT, AT(inputs), "FILE",
     "A safetensors file with inputs for a JSON definition"},
    {OM_TAKES_PROBLEM, "device", 0, TEXT, AT(device), "DEVICE",
     "cpu, cuda or cuda:N (default: cuda if PyTorch finds a GPU)"},
    {OM_TAKES_PROBLEM, "python", 0, TEXT, AT(python), "PATH",
     "The interpreter, or its environment's folder"},
    /* For the Python API alone, so it has no help: each argument is a recording of examples. */
    {OM_TAKES_EXAMPLES, "examples", 0, SWITCH, AT(examples)},
    {OM_TAKES_CASES, "cases", 0, TEXT, AT(cases_text), "N",
     "How many random cases to check" BY_DEFAULT(DEFAULT_CASES)},
    {OM_TAKES_SHARD, "shard", 0, TEXT, AT(shard), "I/N",
     "Split the cases into N equal parts, and take part I, from 1 to N"},
    {OM_TAKES_TABLE, "output", 'o', TEXT, AT(output), "TABLE", "Write the dispatch table"},
    {OM_TAKES_REPORT, "output", 'o', TEXT, AT(output), "FILE",
     "Write it here, not to standard output"},
    {OM_TAKES_REPORT, "format", 0, TEXT, AT(format), "FORMAT",
     "html, csv or markdown (default: by -o's ending, else html)"},
    {OM_TAKES_TABLE | OM_TAKES_REPORT, "overwrite", 0, SWITCH, AT(overwrite), NULL,
     "Let -o replace a file that is not an earlier table or report"},
    {OM_TAKES_TABLE, "quiet", 'q', SWITCH, AT(quiet), NULL,
     "Print only the summary, and the cases that have no winner"},
    {OM_TAKES_SIDES, "old", 0, TEXT, AT(old_label), "LABEL", "The backend to compare against"},
    {OM_TAKES_SIDES, "new", 0, TEXT, AT(new_label), "LABEL", "The backend to compare with it"},
    {OM_TAKES_SIDES, "max-slowdown", 0, TEXT, AT(slowdown_text), "RATIO",
     "Fail if a case is clearly slower, and by more than this: 1.25 or 25%" BY_DEFAULT(
         DEFAULT_SLOWDOWN)},
    {OM_TAKES_SIDES, "drift", 0, TEXT, AT(drift_text), "RATIO",
     "How much the times of two separate runs can differ by chance" BY_DEFAULT(OM_DRIFT)},
    {OM_TAKES_VERDICTS, "output", 'o', TEXT, AT(output), "FILE", "Write the results as JSON Lines"},
    {OM_TAKES_VERDICTS, "overwrite", 0, SWITCH, AT(overwrite), NULL,
     "Let -o replace a file that is not empty"},
    {OM_TAKES_VERDICTS, "resume", 0, SWITCH, AT(resume), NULL, "Continue the run in -o's file"},
    {OM_TAKES_VERDICTS, "junit", 0, TEXT, AT(junit), "FILE", "Write JUnit XML for a CI server"},
    {OM_TAKES_VERDICTS | OM_TAKES_PROGRAM, "expect", 0, TEXT, AT(expect), "FILE",
     "Accept the known failures in this suite or .jsonl results file"},
    {OM_TAKES_VERDICTS, "quiet", 'q', SWITCH, AT(quiet), NULL,
     "Print only the failures and the summary"},
    {OM_TAKES_VERDICTS, "require-support", 0, SWITCH, AT(require_support), NULL,
     "Count unsupported as a failure"},
    {OM_TAKES_VERDICTS, "timeout", 0, REAL, AT(timeout), "SECONDS",
     "Limit each call to a backend (default: 30, and more for large cases)"},
    {OM_TAKES_VERDICTS, "deadline", 0, REAL, AT(deadline), "SECONDS",
     "Start no new case after this time; --resume continues the run"},
    {OM_TAKES_VERDICTS, "wrap", 0, TEXT, AT(wrap), "COMMAND",
     "Run -b's workers under gdb, valgrind, ncu or the like, with no time limit"},
    {OM_TAKES_PROGRAM, "output", 'o', TEXT, AT(output), "DIR",
     "Write the suite and the recordings here"},
    {OM_TAKES_PROGRAM, "overwrite", 0, SWITCH, AT(overwrite), NULL,
     "Replace an earlier run's suite and recordings"},
    {OM_TAKES_PROGRAM, "steps", 0, TEXT, AT(steps), "N,...",
     "The steps to judge (default: 1, 3, 10, 30, 100 and so on)"},
    {OM_TAKES_PROGRAM, "disk", 0, TEXT, AT(disk_text), "SIZE",
     "Disk space for the recordings that are kept (default: " DEFAULT_DISK ")"},
    {OM_TAKES_PROGRAM, "require-judged", 0, TEXT, AT(share_text), "PERCENT",
     "Fail if less than this share of the sampled steps' time is judged, as in 95%"},
    {OM_TAKES_PROGRAM, "reference", 0, TEXTS, AT(references), "OP=FILE:FUNCTION",
     "Hold a custom op or autograd Function to this PyTorch function; repeatable"},
    {OM_TAKES_CUDA, "cuda", 0, SWITCH, AT(cuda), NULL, "Write a CUDA kernel"},
    {OM_TAKES_PROBES, "seed", 0, TEXT, AT(seed_text), "N",
     "Seed for the random inputs" BY_DEFAULT(DEFAULT_SEED)},
    {OM_TAKES_PROBES, "full", 0, SWITCH, AT(full), NULL,
     "Check large cases without shortcuts, and try more inputs; slow"},
    {OM_TAKES_PROBES, "shrink", 0, REAL, AT(shrink), "SECONDS",
     "Time limit for shrinking each failure; 0 turns shrinking and saving off" BY_DEFAULT(
         DEFAULT_SHRINK)},
    {OM_TAKES_PROBES, "save", 0, TEXT, AT(save), "FOLDER",
     "Where to save the inputs of shrunk failures (default: " DEFAULT_SAVE ")"},
    {OM_TAKES_PROBES, "disk", 0, TEXT, AT(disk_text), "SIZE",
     "Disk space for the saved failures (default: " DEFAULT_SAVED_DISK ")"},
    {OM_TAKES_TIMES, "budget", 0, REAL, AT(budget), "SECONDS",
     "Time to spend timing a case whose fastest algorithm is unclear" BY_DEFAULT(DEFAULT_BUDGET)},
    {OM_TAKES_TIMES, "cold", 0, SWITCH, AT(cold), NULL, "Empty the caches before each timed call"},
    {OM_TAKES_CONSTRAINTS, "allow", 0, TEXTS, AT(allows), "KIND",
     "Let algorithms win that lose precision in this way: tf32, say, or all; repeatable"},
    {OM_TAKES_CONSTRAINTS, "deterministic", 0, SWITCH, AT(deterministic), NULL,
     "Let only deterministic algorithms win"},
    {OM_TAKES_CONSTRAINTS, "max-workspace", 0, TEXT, AT(max_workspace), "SIZE",
     "Exclude algorithms that need more workspace than this: 0, 512K, 64M, 1.5G"},
};

static void add_entry(GOptionContext *context, GOptionEntry entry) {
  g_option_context_add_main_entries(context, (GOptionEntry[]){entry, {NULL}}, NULL);
}

static void add_entries(GOptionContext *context, unsigned takes, om_options *o, gboolean *help) {
  for (size_t i = 0; i < G_N_ELEMENTS(ALL); i++)
    if (ALL[i].set & takes)
      add_entry(context,
                (GOptionEntry){ALL[i].name, ALL[i].letter, ALL[i].help ? 0 : G_OPTION_FLAG_HIDDEN,
                               ALL[i].type, (char *)o + ALL[i].at, ALL[i].help, ALL[i].argument});
  add_entry(context, (GOptionEntry){"help", 'h', 0, SWITCH, help, "Show this"});
  add_entry(context, (GOptionEntry){G_OPTION_REMAINING, 0, 0, TEXTS, &o->arguments});
}

static bool read_shard(om_options *o, GError **error) {
  g_auto(GStrv) parts = g_strsplit(o->shard, "/", -1);
  if (g_strv_length(parts) != 2 ||
      !g_ascii_string_to_signed(g_strstrip(parts[1]), 10, 1, OM_MOST_CASES, &o->shard_count,
                                NULL) ||
      !g_ascii_string_to_signed(g_strstrip(parts[0]), 10, 1, o->shard_count, &o->shard_index, NULL))
    return om_fail(error, "--shard %s: expected I/N, with I from 1 to N, as in 1/4", o->shard);
  return true;
}

static bool read_wrapper(const om_command *command, om_options *o, GError **error) {
  if (!o->backends && command->takes & OM_TAKES_BACKENDS)
    return om_fail(error, "--wrap needs -b, with the backend to wrap");
  g_auto(GStrv) words = NULL;
  if (!g_shell_parse_argv(o->wrap, NULL, &words, error))
    return om_fail_at(error, "--wrap: ");
  g_autoptr(GStrvBuilder) wrapper = g_strv_builder_new();
  g_strv_builder_addv(wrapper, (const char **)words);
  if (g_str_has_suffix(words[0], "gdb") && !g_strv_contains((const char *const *)words, "--args"))
    g_strv_builder_add(wrapper, "--args");
  o->wrapper = g_strv_builder_end(wrapper);
  o->shrink = 0; /* each try that crashed would start the tool again */
  return true;
}

static bool read_constraints(om_options *o, GError **error) {
  o->constraints.barred |= o->deterministic ? OM_NONDETERMINISTIC : 0;
  for (char **words = o->allows; words && *words; words++)
    if (!om_constraints_allow(&o->constraints, *words, error))
      return false;
  return !o->max_workspace ||
         om_constraints_limit_workspace(&o->constraints, o->max_workspace, error);
}

/* 1.25, 1.25x or 25%. With no text it keeps its default. */
static bool read_ratio(const char *option, const char *text, double *ratio, GError **error) {
  if (!text)
    return true;
  char *unit;
  double number = g_ascii_strtod(text, &unit);
  bool known = unit > text && (!*unit || (strchr("xX%", *unit) && !unit[1]));
  *ratio = *unit == '%' ? 1 + number / 100 : number;
  return (known && *ratio >= 1 && isfinite(*ratio)) ||
         om_fail(error, "--%s %s: expected a ratio of at least 1, such as 1.25, or 25%%", option,
                 text);
}

static bool check_options(const om_command *command, om_options *o, GError **error) {
  if (!o->arguments && *command->arguments && *command->arguments != '[')
    return om_fail(error, "%s needs %s, as in: opmatch %s %s", command->name, command->arguments,
                   command->name, command->example);
  if (o->arguments && !*command->arguments)
    return om_fail(error, "%s takes no argument, but got '%s'", command->name, o->arguments[0]);
  if (o->seed_text && !g_ascii_string_to_signed(o->seed_text, 10, 0, 1LL << 53, &o->seed, NULL))
    return om_fail(error, "--seed must be a whole number from 0 to 2^53");
  if (g_strcmp0(o->output, "-") == 0 && command->takes & OM_TAKES_REPORT)
    g_clear_pointer(&o->output, g_free);
  if (g_strcmp0(o->output, "-") == 0)
    return om_fail(error, "-o needs a file, since the table goes to standard output");
  if (o->cases_text &&
      !g_ascii_string_to_signed(o->cases_text, 10, 1, OM_MOST_CASES, &o->cases, NULL))
    return om_fail(error, "--cases must be a whole number from 1 to a million");
  if (o->expect && !g_file_test(o->expect, G_FILE_TEST_EXISTS))
    return om_fail(error, "--expect %s: no such file", o->expect);
  if (o->resume && (!o->output || o->overwrite))
    return om_fail(error, "--resume needs -o with the file to continue, and no --overwrite");
  if (o->junit && o->output && om_same_file(o->junit, o->output))
    return om_fail(error, "--junit and -o need a file each");
  if (!(o->deadline > 0))
    return om_fail(error, "--deadline must be a number of seconds above 0");
  if (!(o->shrink >= 0))
    return om_fail(error, "--shrink must be a number of seconds, or 0");
  o->save = o->save ? o->save : g_strdup(DEFAULT_SAVE);
  if (!(o->timeout > 0) || !(o->budget > 0) || isinf(o->budget))
    return om_fail(error, "--%s must be a number of seconds above 0",
                   o->timeout > 0 ? "budget" : "timeout");
  o->timeout = o->timeout == G_MAXDOUBLE ? 0 : o->timeout;
  o->budget = command->takes & OM_TAKES_TIMES ? o->budget : 0;
  const char *usual_disk = command->takes & OM_TAKES_PROGRAM ? DEFAULT_DISK : DEFAULT_SAVED_DISK;
  if (!om_read_bytes(o->disk_text ? o->disk_text : usual_disk, &o->disk, error))
    return om_fail_at(error, "--disk ");
  return (!o->shard || read_shard(o, error)) && read_constraints(o, error) &&
         (!o->wrap || read_wrapper(command, o, error)) &&
         read_ratio("max-slowdown", o->slowdown_text, &o->max_slowdown, error) &&
         read_ratio("drift", o->drift_text, &o->drift, error);
}

bool om_options_parse(const om_command *command, char **argv, om_options *options, GError **error) {
  *options = (om_options){options->program,
                          .seed = DEFAULT_SEED,
                          .timeout = G_MAXDOUBLE,
                          .deadline = INFINITY,
                          .budget = DEFAULT_BUDGET,
                          .cases = DEFAULT_CASES,
                          .shrink = DEFAULT_SHRINK,
                          .shard_index = 1,
                          .shard_count = 1,
                          .constraints = OM_USUAL_CONSTRAINTS,
                          .max_slowdown = DEFAULT_SLOWDOWN,
                          .drift = OM_DRIFT};
  g_autofree char *name = g_strconcat("opmatch ", command->name, NULL);
  g_autofree char *summary = g_strdup_printf("%c%s.\n%s", g_ascii_toupper(*command->summary),
                                             command->summary + 1, command->details);
  g_autofree char *example = g_strdup_printf("Example:\n  %s %s\n", name, command->example);
  g_set_prgname(name);
  g_autoptr(GOptionContext) context = g_option_context_new(command->arguments);
  g_option_context_set_summary(context, summary);
  g_option_context_set_description(context, example);
  g_option_context_set_help_enabled(context, FALSE); /* GLib's would ignore a failed write */
  /* Options after a program's name are that program's. */
  g_option_context_set_strict_posix(context, (command->takes & OM_TAKES_PROGRAM) != 0);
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
  g_strfreev(options->wrapper);
  g_free(options->help);
  for (size_t i = 0; i < G_N_ELEMENTS(ALL); i++)
    if (ALL[i].type == TEXT)
      g_clear_pointer(&G_STRUCT_MEMBER(char *, options, ALL[i].at), g_free);
    else if (ALL[i].type == TEXTS)
      g_clear_pointer(&G_STRUCT_MEMBER(char **, options, ALL[i].at), g_strfreev);
}
