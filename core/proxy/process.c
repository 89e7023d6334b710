#include "core/proxy/process.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/machine.h"

enum { POLL_MS = 100, SECONDS_TO_CLOSE = 5, LARGEST_REPLY = 64 << 20 };

static const char MARK[] = "OPMATCH_WORKER";

struct om_process {
  GPid pid; /* 0 once it has been reaped */
  int socket, wait_status;
  GPid sweeper; /* see core/worker/sweeper.c */
  int lifeline; /* its standard input */
  bool wrapped;
  bool is_caller; /* it is treated as a wrapped one, and never ended */
};

static void die_with_parent(G_GNUC_UNUSED void *unused) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static void leave_the_terminal(G_GNUC_UNUSED void *unused) {
  setsid();
}

static bool start_sweeper(om_process *process, const char *token, GError **error) {
  g_autofree char *program = om_installed("lib/opmatch/sweeper"),
                  *group = g_strdup_printf("%d", process->pid),
                  *mark = g_strconcat(MARK, "=", token, NULL);
  return g_spawn_async_with_pipes(NULL, (char *[]){program, group, mark, NULL}, NULL,
                                  G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL,
                                  leave_the_terminal, NULL, &process->sweeper, &process->lifeline,
                                  NULL, NULL, error);
}

om_process *om_process_start(char **command, bool wrapped, char **environment, int arena_fd,
                             om_outcome *outcome) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    om_conclude(outcome, OM_ERROR, "cannot start a worker: %s", g_strerror(errno));
    return NULL;
  }
  g_autoptr(GError) error = NULL;
  om_process process = {.socket = ends[0], .wrapped = wrapped};
  g_autofree char *token = g_uuid_string_random();
  g_auto(GStrv) marked = g_environ_setenv(g_strdupv(environment), MARK, token, TRUE);
  /* What a plugin prints goes to standard error, and stays out of the tables. */
  bool started = g_spawn_async_with_pipes_and_fds(
      NULL, (const char *const *)command, (const char *const *)marked,
      G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_SEARCH_PATH |
          (wrapped ? G_SPAWN_CHILD_INHERITS_STDIN : 0),
      die_with_parent, NULL, -1, STDERR_FILENO, -1, (int[]){ends[1], arena_fd},
      (int[]){OM_SOCKET_FD, OM_ARENA_FD}, 2, &process.pid, NULL, NULL, NULL, &error);
  close(ends[1]);
  if (!started || !start_sweeper(&process, token, &error)) {
    close(ends[0]);
    om_conclude(outcome, OM_ERROR, "cannot start a worker: %s", error->message);
    return NULL;
  }
  return g_memdup2(&process, sizeof process);
}

om_process *om_process_adopt(int arena_fd, om_outcome *outcome) {
  static bool taken;
  int socket = (int)g_ascii_strtoll(g_getenv(OM_CALLER_VARIABLE), NULL, 10);
  union {
    struct cmsghdr head;
    char room[CMSG_SPACE(sizeof arena_fd)];
  } rights = {.room = {0}};
  rights.head = (struct cmsghdr){CMSG_LEN(sizeof arena_fd), SOL_SOCKET, SCM_RIGHTS};
  memcpy(CMSG_DATA(&rights.head), &arena_fd, sizeof arena_fd);
  struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                           .msg_iovlen = 1,
                           .msg_control = &rights,
                           .msg_controllen = sizeof rights};
  if (taken || sendmsg(socket, &message, MSG_NOSIGNAL) < 0) {
    om_conclude(outcome, OM_ERROR, "the program that started opmatch no longer answers");
    return NULL;
  }
  taken = true;
  om_process process = {getppid(), socket, .wrapped = true, .is_caller = true};
  return g_memdup2(&process, sizeof process);
}

static bool has_ended(om_process *process, int wait_flags) {
  if (process->is_caller)
    return getppid() != process->pid;
  pid_t changed = 0;
  while (process->pid && (changed = waitpid(process->pid, &process->wait_status, wait_flags)) < 0 &&
         errno == EINTR)
    ;
  if (changed < 0 || (changed > 0 && !WIFSTOPPED(process->wait_status))) {
    close(process->lifeline);
    waitpid(process->sweeper, NULL, 0);
    process->pid = 0;
  }
  return !process->pid;
}

static void send_signal(const om_process *process, int signal) {
  if (process->pid)
    kill(process->pid, signal);
}

/* Returns whether it ended by itself within that time. */
static bool end(om_process *process, double seconds) {
  if (process->is_caller)
    return false;
  for (double deadline = process->wrapped ? INFINITY : om_now() + seconds;
       !has_ended(process, WNOHANG); g_usleep(500))
    if (om_now() >= deadline) {
      send_signal(process, SIGKILL);
      has_ended(process, 0);
      return false;
    }
  return true;
}

/* To one that is running, the signal could cancel the stop that a debugger is waiting for. */
static void wake(const om_process *process) {
  if (!process->wrapped)
    send_signal(process, SIGCONT);
}

void om_process_free(om_process *process) {
  wake(process);
  close(process->socket);
  end(process, SECONDS_TO_CLOSE);
  g_free(process);
}

static bool send_all(const om_process *process, const void *bytes, size_t size) {
  for (const char *at = bytes; size;) {
    ssize_t sent = send(process->socket, at, size, MSG_NOSIGNAL);
    if (sent < 0)
      return false;
    at += sent;
    size -= sent;
  }
  return true;
}

/* Counts down `seconds` by polls, not by the clock, so that a suspended run blames no backend. */
static bool receive_all(om_process *process, void *bytes, size_t size, double *seconds) {
  for (char *at = bytes; size;) {
    int milliseconds = (int)CLAMP(*seconds * 1000, 1, POLL_MS);
    if (poll(&(struct pollfd){process->socket, POLLIN}, 1, milliseconds) > 0) {
      ssize_t received = recv(process->socket, at, size, 0);
      if (received <= 0)
        return false;
      at += received;
      size -= received;
      continue;
    }
    *seconds -= milliseconds / 1000.0;
    if (*seconds <= 0 || has_ended(process, WNOHANG))
      return false;
  }
  return true;
}

static GStrv exchange(om_process *process, const om_request *request, const void *payload,
                      double *seconds, om_reply *reply) {
  if (!send_all(process, request, sizeof *request) || !send_all(process, payload, request->size) ||
      !receive_all(process, reply, sizeof *reply, seconds) || reply->size == 0 ||
      reply->size > LARGEST_REPLY)
    return NULL;
  g_autofree char *bytes = g_malloc0(reply->size + 1);
  if (!receive_all(process, bytes, reply->size, seconds))
    return NULL;
  g_autoptr(GStrvBuilder) strings = g_strv_builder_new();
  for (const char *at = bytes; at < bytes + reply->size; at += strlen(at) + 1)
    g_strv_builder_add(strings, at);
  return g_strv_builder_end(strings);
}

GStrv om_process_ask(om_process *process, const om_request *request, const void *payload,
                     double seconds, om_reply *reply, om_outcome *outcome) {
  double left = process->wrapped ? INFINITY : seconds;
  wake(process);
  g_auto(GStrv) strings = exchange(process, request, payload, &left, reply);
  if (strings && process->wrapped)
    return g_steal_pointer(&strings);
  if (strings) {
    send_signal(process, SIGSTOP);
    if (!has_ended(process, WUNTRACED))
      return g_steal_pointer(&strings);
  }

  bool ended = end(process, left > 0 ? SECONDS_TO_CLOSE : 0);
  int status = process->wait_status;
  if (!ended && left <= 0)
    om_conclude(outcome, OM_TIMEOUT, "it gave no answer in %.3g s (see --timeout)", seconds);
  else if (!ended)
    om_conclude(outcome, OM_CRASH, "it broke its worker's connection");
  else if (WIFSIGNALED(status))
    om_conclude(outcome, OM_CRASH, "it died of signal %d (%s)", WTERMSIG(status),
                g_strsignal(WTERMSIG(status)));
  else
    om_conclude(outcome, OM_CRASH, "it exited with status %d", WEXITSTATUS(status));
  return NULL;
}

om_core_time om_process_core_time(const om_process *process) {
  om_core_time sum = {0};
  g_autofree char *folder = process ? g_strdup_printf("/proc/%d/task", process->pid) : NULL;
  g_autoptr(GDir) threads = folder ? g_dir_open(folder, 0, NULL) : NULL;
  for (const char *thread; threads && (thread = g_dir_read_name(threads));) {
    g_autofree char *path = g_build_filename(folder, thread, "schedstat", NULL), *text = NULL;
    char *rest;
    if (g_file_get_contents(path, &text, NULL, NULL)) {
      double ran = g_ascii_strtod(text, &rest);
      sum.ran += ran;
      sum.ran_in_helpers += g_ascii_strtoll(thread, NULL, 10) == process->pid ? 0 : ran;
      sum.waited += g_ascii_strtod(rest, NULL);
    }
  }
  return sum;
}
