/* `compare`: checks a candidate against the PyTorch reference in a problem's file. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/file.h"
#include "core/base/machine.h"
#include "core/cli/run.h"

/* The forward pass, and the backward pass with its gradients laid out in two ways. */
enum { MOST_CASES = 3 };

/* The worker writes the examples as it opens. The files have no names, so none can be left behind.
 */
typedef struct {
  int count, descriptors[MOST_CASES];
  char *paths[MOST_CASES + 1];
} example_files;

static void close_files(example_files *files) {
  for (int i = 0; i < files->count; i++) {
    close(files->descriptors[i]);
    g_free(files->paths[i]);
  }
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(example_files, close_files)

static bool open_files(example_files *files, GError **error) {
  for (; files->count < MOST_CASES; files->count++) {
    g_autofree char *name = NULL;
    int descriptor = g_file_open_tmp(NULL, &name, error);
    if (descriptor < 0)
      return false;
    unlink(name);
    files->descriptors[files->count] = descriptor;
    files->paths[files->count] = g_strdup_printf("/proc/%d/fd/%d", getpid(), descriptor);
  }
  return true;
}

static GPtrArray *list_examples(const void *source, G_GNUC_UNUSED uint64_t seed, GError **error) {
  example_files written = *(const example_files *)source;
  struct stat status;
  for (int i = 1; i < MOST_CASES; i++)
    if (fstat(written.descriptors[i], &status) == 0 && !status.st_size)
      written.paths[i] = NULL;
  return om_list_recordings(written.paths, om_examples_open, error);
}

static void add_option(GStrvBuilder *words, const char *name, const char *value) {
  if (value)
    g_strv_builder_take(words, g_strconcat("--", name, "=", value, NULL));
}

/* All that bears on a verdict. */
static GStrv invocation_of(const om_options *o) {
  g_autoptr(GStrvBuilder) words = g_strv_builder_new();
  g_strv_builder_add(words, om_compare_command.name);
  for (char **with = o->withs; with && *with; with++)
    add_option(words, "with", *with);
  add_option(words, "declares", o->declares);
  add_option(words, "inputs", o->inputs);
  add_option(words, "device", o->device);
  add_option(words, "python", o->python);
  g_strv_builder_take(words, g_strdup_printf("--seed=%" PRId64, o->seed));
  if (o->grad)
    g_strv_builder_add(words, "--grad");
  if (o->full)
    g_strv_builder_add(words, "--full");
  if (*o->arguments[0] == '-' || *o->arguments[1] == '-')
    g_strv_builder_add(words, "--");
  g_strv_builder_addv(words, (const char **)o->arguments);
  return g_strv_builder_end(words);
}

/* python/opmatch/problems reads it, as a shell would. */
static void pass_request(char **invocation, const example_files *files) {
  g_autoptr(GString) request = g_string_new(NULL);
  for (int i = 0; i < files->count; i++)
    g_string_append_printf(request, "--examples=%s ", files->paths[i]);
  for (char **word = invocation + 1; *word; word++) {
    g_autofree char *quoted = g_shell_quote(*word);
    g_string_append_printf(request, "%s ", quoted);
  }
  g_setenv("OPMATCH_PROBLEM", request->str, TRUE);
}

static char *backend_for(const om_options *o) {
  g_autofree char *entry = om_installed("lib/opmatch/candidate.py");
  char *keys[3] = {NULL}, *values[3] = {NULL};
  int count = 0;
  if (o->python)
    keys[count] = "python", values[count++] = o->python;
  if (o->declares)
    keys[count] = "declares", values[count++] = o->declares;
  return om_spec_spell(&(om_spec){NULL, entry, keys, values}, NULL);
}

static bool check_arguments(const om_options *o, GError **error) {
  if (g_strv_length(o->arguments) != 2)
    return om_fail(error, "compare needs two files, as in: opmatch compare %s",
                   om_compare_command.example);
  const char *files[] = {o->arguments[0], o->arguments[1], o->inputs, NULL};
  for (const char **file = files; *file; file++) {
    if (!g_file_test(*file, G_FILE_TEST_IS_REGULAR))
      return om_fail(error, "%s: no such file", *file);
    om_protect_input(*file);
  }
  return true;
}

static om_exit compare(const om_options *options, GError **error) {
  g_auto(example_files) files = {0};
  if (!check_arguments(options, error) || !open_files(&files, error))
    return OM_EXIT_UNUSABLE;
  g_auto(GStrv) invocation = invocation_of(options);
  pass_request(invocation, &files);
  g_autofree char *backend = backend_for(options);
  om_options with_backend = *options;
  with_backend.backends = (char *[]){backend, NULL};
  om_exit status = om_run_command(&with_backend,
                                  (om_driver_options){.command = om_compare_command.name,
                                                      .cases = list_examples,
                                                      .source = &files,
                                                      .examples = true,
                                                      .invocation = invocation},
                                  error);
  /* The user named no backend. */
  g_autofree char *blame = g_strdup_printf("-b %s: ", backend);
  char *message = *error ? (*error)->message : NULL;
  if (message && g_str_has_prefix(message, blame))
    memmove(message, message + strlen(blame), strlen(message + strlen(blame)) + 1);
  return status;
}

const om_command om_compare_command = {
    .name = "compare",
    .arguments = "REFERENCE CANDIDATE",
    .summary = "check a kernel against the PyTorch reference of a public problem",
    .details =
        "They are KernelBench's two files, or a definition of FlashInfer-Bench and its solution.\n"
        "See docs/problems.md.",
    .example = "19_ReLU.py relu_new.py --with batch_size=16 --with dim=1000",
    .takes = OM_TAKES_PROBLEM | OM_TAKES_VERDICTS | OM_TAKES_PROBES,
    .run = compare,
};
