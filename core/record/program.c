#include "core/record/program.h"

#include <glib/gstdio.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/machine.h"
#include "core/base/text.h"
#include "core/record/judge.h"

static GPid child;

static void pass_on(int number) {
  kill(child, number);
}

static void prepare_child(G_GNUC_UNUSED void *unused) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  signal(SIGXFSZ, SIG_DFL);
}

static GStrv environment_for(const om_program *program, const char *scratch) {
  g_autoptr(GString) steps = g_string_new(NULL);
  if (program->steps)
    om_append_integers(steps, (int64_t *)program->steps->data, (int)program->steps->len, ",");
  g_autofree char *folder = g_canonicalize_filename(program->folder, NULL);
  g_autofree char *disk = g_strdup_printf("%" G_GUINT64_FORMAT, program->disk);
  g_autofree char *startup = om_installed("lib/opmatch/python/startup");
  const char *theirs = g_getenv("PYTHONPATH");
  g_autofree char *path = g_strjoin(":", startup, theirs && *theirs ? theirs : NULL, NULL);
  g_autofree char *references = json_dumps(program->references, JSON_ENSURE_ASCII);
  const char *settings[][2] = {{"PYTHONPATH", path},
                               {"OPMATCH_RECORD_SCRATCH", scratch},
                               {"OPMATCH_RECORD_FOLDER", folder},
                               {"OPMATCH_RECORD_STEPS", steps->str},
                               {"OPMATCH_RECORD_DISK", disk},
                               {"OPMATCH_RECORD_REFERENCES", references}};
  GStrv environment = g_get_environ();
  for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
    environment = g_environ_setenv(environment, settings[i][0], settings[i][1], TRUE);
  return environment;
}

/* Returns the program's status. The judge is a process of its own, which is started again if it
 * dies, so that a long run is never lost to it. */
static int judge_until_it_ends(int listener) {
  int status = 0;
  GPid judge = om_judge_start(listener), ended = 0;
  while (ended != child) {
    if (judge < 0) /* the recorder must not wait for one */
      shutdown(listener, SHUT_RDWR);
    ended = wait(&status);
    judge = ended == judge ? om_judge_start(listener) : judge;
  }
  if (judge > 0 && kill(judge, SIGKILL) == 0)
    waitpid(judge, NULL, 0);
  return status;
}

/* Returns how it failed, or NULL. A terminal sends its interrupts to the program itself. */
static char *await(int listener) {
  sighandler_t interrupt = signal(SIGINT, SIG_IGN), terminate = signal(SIGTERM, pass_on);
  int status = judge_until_it_ends(listener);
  signal(SIGINT, interrupt);
  signal(SIGTERM, terminate);
  if (WIFSIGNALED(status))
    return g_strdup_printf("died of signal %d (%s)", WTERMSIG(status),
                           g_strsignal(WTERMSIG(status)));
  return WEXITSTATUS(status) ? g_strdup_printf("exited with status %d", WEXITSTATUS(status)) : NULL;
}

static void collect(const char *scratch, om_ending *ending) {
  g_auto(GStrv) names = om_files_ending(scratch, "");
  for (char **name = names; *name; name++) {
    g_autofree char *path = g_build_filename(scratch, *name, NULL);
    if (om_same(*name, "journal.json"))
      ending->journal = json_load_file(path, 0, NULL);
    ending->unwatched += g_str_has_suffix(*name, ".unwatched");
    g_unlink(path);
  }
  g_rmdir(scratch);
}

bool om_program_run(const om_program *program, om_ending *ending, GError **error) {
  g_autofree char *made = g_dir_make_tmp("opmatch-XXXXXX", error);
  if (!made)
    return false;
  g_autofree char *scratch = g_canonicalize_filename(made, NULL);
  g_auto(GStrv) environment = environment_for(program, scratch);
  int listener = om_judge_listen(scratch, error);
  bool started = listener >= 0 &&
                 g_spawn_async(NULL, program->command, environment,
                               G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_SEARCH_PATH |
                                   G_SPAWN_CHILD_INHERITS_STDIN | G_SPAWN_LEAVE_DESCRIPTORS_OPEN,
                               prepare_child, NULL, &child, error);
  ending->failure = started ? await(listener) : NULL;
  close(listener);
  collect(scratch, ending);
  return started;
}

void om_ending_clear(om_ending *ending) {
  g_free(ending->failure);
  json_decref(ending->journal);
}
