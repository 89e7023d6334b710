/* Ends what a backend started, however its worker or the harness came to an end.
 *
 *     sweeper GROUP NAME=VALUE
 *
 * Its standard input is a pipe from the harness. When that closes, it kills the worker's process
 * group, and each process that has left the group but inherited the worker's mark: that entry in
 * its environment. */
#include <glib.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

static bool is_marked(const char *process, const char *mark) {
  g_autofree char *path = g_build_filename("/proc", process, "environ", NULL), *entries = NULL;
  size_t size;
  return g_file_get_contents(path, &entries, &size, NULL) &&
         memmem(entries, size, mark, strlen(mark) + 1);
}

/* Returns whether it found any that it had not killed before. */
static bool kill_marked(const char *mark, GHashTable *killed) {
  bool found = false;
  g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
  for (const char *name; processes && (name = g_dir_read_name(processes));) {
    pid_t pid = (pid_t)g_ascii_strtoll(name, NULL, 10);
    if (pid > 0 && is_marked(name, mark) && g_hash_table_add(killed, g_strdup(name)))
      found |= kill(pid, SIGKILL) == 0;
  }
  return found;
}

int main(int argc, char **argv) {
  gint64 group;
  if (argc != 3 || !g_ascii_string_to_signed(argv[1], 10, 2, G_MAXINT, &group, NULL)) {
    fputs("opmatch starts this program itself, once for each backend\n", stderr);
    return 2;
  }
  /* `pkill -f opmatch` reaches this process too. */
  signal(SIGTERM, SIG_IGN);
  while (getchar() != EOF)
    ;
  kill(-(pid_t)group, SIGKILL);
  g_autoptr(GHashTable) killed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  while (kill_marked(argv[2], killed))
    ;
  return 0;
}
