/* The commands that give verdicts: `check`, `bench` and `replay`. */
#include "core/cli/verdicts.h"
#include "core/probe/recording.h"

static GPtrArray *load_suites(const om_options *options, GError **error) {
  return om_suite_load(options->arguments, options->withs, error);
}

static om_exit check(const om_options *options, GError **error) {
  const om_command *command = options->budget > 0 ? &om_bench_command : &om_check_command;
  return om_judge_entries(options, command->name, load_suites, false, error);
}

static GPtrArray *list_recordings(const om_options *options, GError **error) {
  g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(om_entry_free);
  for (char **path = options->arguments; *path; path++) {
    g_autoptr(om_recording) recording = om_recording_open(*path, error);
    if (!recording)
      return NULL;
    g_ptr_array_add(entries, g_steal_pointer(&recording->entry));
  }
  return g_steal_pointer(&entries);
}

static om_exit replay(const om_options *options, GError **error) {
  return om_judge_entries(options, om_replay_command.name, list_recordings, true, error);
}

enum {
  CHECKING =
      OM_TAKES_WITH | OM_TAKES_BACKENDS | OM_TAKES_VERDICTS | OM_TAKES_PROBES | OM_TAKES_SHARD
};

const om_command om_check_command = {
    "check",
    "INPUT...",
    "say whether each algorithm of each backend is right",
    OM_INPUT_HELP,
    "-b onednn \"conv.{fwd,dgrad,wgrad} x=2x16x14x14 w=32x16x3x3 pad=1\"",
    CHECKING,
    check};

const om_command om_bench_command = {"bench",
                                     "INPUT...",
                                     "check, then time what passed and name the winners",
                                     OM_INPUT_HELP,
                                     "resnet50 --with batch=8 -o resnet50.jsonl",
                                     CHECKING | OM_TAKES_TIMES | OM_TAKES_FIELD,
                                     check};

const om_command om_replay_command = {
    "replay",
    "FILE...",
    "judge recorded outputs, and each backend on the recorded inputs",
    "A FILE is a safetensors file with the case in its metadata; see docs/cases.md.",
    "tests/vectors/gemm-*.safetensors",
    OM_TAKES_BACKENDS | OM_TAKES_VERDICTS | OM_TAKES_SHARD,
    replay};
