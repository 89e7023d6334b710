/* What a command is, and the options that commands draw on. */
#pragma once

#include "core/results/constraints.h"

typedef enum { OM_EXIT_OK = 0, OM_EXIT_FINDING = 1, OM_EXIT_UNUSABLE = 2 } om_exit;

/* Sets of options. */
enum {
  OM_TAKES_WITH = 1,
  OM_TAKES_BACKENDS = 2,
  OM_TAKES_VERDICTS = 4,
  OM_TAKES_PROBES = 8,
  OM_TAKES_TIMES = 16,
  OM_TAKES_CASES = 32,
  OM_TAKES_SHARD = 64,
  OM_TAKES_CONSTRAINTS = 128,
  OM_TAKES_TABLE = 256,
  OM_TAKES_SIDES = 512,
  OM_TAKES_REPORT = 1024,
  OM_TAKES_CUDA = 2048,
  OM_TAKES_PROGRAM = 4096,
  OM_TAKES_SIZES = 8192,
  OM_TAKES_EXAMPLES = 16384,
  OM_TAKES_PROBLEM = 32768
};

typedef struct om_options {
  const char *program;                                        /* as it was invoked */
  char **arguments, **withs, **backends, **allows, **wrapper; /* each ends with NULL, or is NULL */
  char *output, *seed_text, *cases_text, *expect, *junit, *save, *shard, *max_workspace;
  char *old_label, *new_label, *slowdown_text, *drift_text, *format, *wrap, *steps, *disk_text;
  char *python, *device, *declares, *inputs, *share_text;
  char **references;
  char *help; /* its text, if --help was given */
  gboolean overwrite, resume, require_support, quiet, full, cold, deterministic, cuda, examples,
      grad;
  gint64 seed, cases, shard_index, shard_count;
  uint64_t disk;
  om_constraints constraints;
  double timeout, deadline, budget, shrink, max_slowdown, drift;
} om_options;

typedef struct om_command {
  const char *name, *arguments, *summary;
  const char *details; /* for --help */
  const char *example; /* its arguments */
  unsigned takes;
  /* Sets the error if and only if it returns OM_EXIT_UNUSABLE. */
  om_exit (*run)(const om_options *options, GError **error);
} om_command;

extern const om_command om_check_command, om_bench_command, om_replay_command, om_fuzz_command,
    om_cases_command, om_explain_command, om_backends_command, om_ops_command, om_pick_command,
    om_diff_command, om_report_command, om_new_plugin_command, om_import_command, om_record_command,
    om_compare_command;

/* `argv` starts at the command's name. */
bool om_options_parse(const om_command *command, char **argv, om_options *options, GError **error);
void om_options_clear(om_options *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(om_options, om_options_clear)

#define OM_INPUT_HELP                                                                              \
  "An INPUT is a case in quotes, a suite file, a shipped suite's name, or - for standard input."
