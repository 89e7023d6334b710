/* The commands that give verdicts: `check`, `bench` and `replay`. */
#include "core/cli/run.h"
#include "core/probe/recording.h"

static GPtrArray *load_suites(const void *source, G_GNUC_UNUSED uint64_t seed, GError **error) {
  const om_options *options = source;
  return om_suite_load(options->arguments, options->withs, error);
}

static GPtrArray *list_examples(const void *source, G_GNUC_UNUSED uint64_t seed, GError **error) {
  return om_list_recordings(((const om_options *)source)->arguments, om_examples_open, error);
}

static om_exit check(const om_options *options, GError **error) {
  const om_command *command = options->budget > 0 ? &om_bench_command : &om_check_command;
  return om_run_command(
      options,
      (om_driver_options){.command = command->name,
                          .cases = options->examples ? list_examples : load_suites,
                          .source = options,
                          .examples = options->examples},
      error);
}

static GPtrArray *list_recordings(const void *paths, G_GNUC_UNUSED uint64_t seed, GError **error) {
  return om_list_recordings(paths, om_recording_open, error);
}

static om_exit replay(const om_options *options, GError **error) {
  return om_run_command(options,
                        (om_driver_options){.command = om_replay_command.name,
                                            .cases = list_recordings,
                                            .source = options->arguments,
                                            .recorded = true},
                        error);
}

enum {
  CHECKING = OM_TAKES_WITH | OM_TAKES_BACKENDS | OM_TAKES_VERDICTS | OM_TAKES_PROBES |
             OM_TAKES_SHARD | OM_TAKES_EXAMPLES
};

const om_command om_check_command = {
    .name = "check",
    .arguments = "INPUT...",
    .summary = "say whether each algorithm of each backend is right",
    .details = OM_INPUT_HELP,
    .example = "-b onednn \"conv.{fwd,dgrad,wgrad} x=2x16x14x14 w=32x16x3x3 pad=1\"",
    .takes = CHECKING,
    .run = check,
};

const om_command om_bench_command = {
    .name = "bench",
    .arguments = "INPUT...",
    .summary = "check, then time what passed and name the winners",
    .details = OM_INPUT_HELP,
    .example = "resnet50 --with batch=8 -o resnet50.jsonl",
    .takes = CHECKING | OM_TAKES_TIMES | OM_TAKES_CONSTRAINTS,
    .run = check,
};

const om_command om_replay_command = {
    .name = "replay",
    .arguments = "FILE...",
    .summary = "judge recorded outputs, and each backend on the recorded inputs",
    .details = "A FILE is a safetensors file with the case in its metadata; see docs/cases.md.",
    .example = "tests/vectors/gemm-*.safetensors",
    .takes = OM_TAKES_BACKENDS | OM_TAKES_VERDICTS | OM_TAKES_SHARD,
    .run = replay,
};
