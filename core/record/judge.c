#include "core/record/judge.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/base/machine.h"
#include "core/base/text.h"
#include "core/proxy/roster.h"
#include "core/results/json.h"
#include "core/runner/runner.h"

int om_judge_listen(const char *folder, GError **error) {
  /* By way of a descriptor, since a socket's path is limited to about 100 bytes. */
  int place = open(folder, O_PATH | O_CLOEXEC);
  int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  struct sockaddr_un address = {AF_UNIX};
  g_snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/judge", place);
  if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
      listen(listener, SOMAXCONN) != 0) {
    om_set_error(error, "cannot make a socket in %s: %s", folder, g_strerror(errno));
    close(listener);
    listener = -1;
  }
  close(place);
  return listener;
}

/* A key that, switched, makes the outputs right. The caller frees it. */
static char *switch_to_blame(om_runner *runner, const om_recording *recording) {
  const om_case *c = recording->c;
  for (const om_key_rule *const *key = c->op->keys; *key; key++) {
    if ((*key)->kind != OM_SWITCH_KEY)
      continue;
    const char *value = om_case_integer(c, (*key)->name) ? "0" : "1";
    g_autoptr(om_line) line = om_line_of(c->op, c->text);
    om_line_set(line, (*key)->name, value);
    g_autoptr(om_case) other = om_case_resolve(line, NULL);
    if (!other || om_same(other->text, c->text) ||
        memcmp(other->tensors, c->tensors, sizeof c->tensors) != 0)
      continue;
    g_autoptr(GPtrArray) results = om_runner_run(runner, &(om_task){other, recording}, NULL);
    if (results && ((om_result *)results->pdata[0])->outcome.verdict == OM_PASS)
      return g_strdup_printf(". It is right for %s=%s", (*key)->name, value);
  }
  return NULL;
}

static json_t *refusal(const char *why) {
  return json_pack("{ss so}", "verdict", "none", "reason", om_json_string(why));
}

static json_t *verdict_on(om_runner *runner, const char *path) {
  g_autoptr(GError) error = NULL;
  g_autoptr(om_recording) recording = om_recording_open(path, &error);
  if (!recording)
    return refusal(error->message + strlen(path) + strlen(": "));
  const om_case *c = recording->c;
  g_autoptr(GPtrArray) results = om_case_fits(c, om_available_memory(), &error)
                                     ? om_runner_run(runner, &(om_task){c, recording}, &error)
                                     : NULL;
  if (!results || !results->len)
    return refusal(error ? error->message : "it has no output");
  const om_result *result = results->pdata[0];
  if (result->outcome.verdict == OM_PASS)
    return json_pack("{ss si}", "verdict", "right", "declared", (int)recording->declared.flags);
  if (result->outcome.verdict != OM_WRONG)
    return refusal(result->outcome.reason);
  g_autofree char *habits = om_declarations_list(&result->right_if);
  g_autofree char *hint = *habits ? g_strconcat(". It is right if it declares ", habits, NULL)
                                  : switch_to_blame(runner, recording);
  g_autofree char *reason = g_strconcat(result->outcome.reason, hint, NULL);
  return json_pack("{ss so so}", "verdict", "wrong", "case", om_json_string(c->text), "reason",
                   om_json_string(reason));
}

static bool receive(int connection, int file) {
  static char buffer[1 << 18];
  ssize_t size;
  while ((size = read(connection, buffer, sizeof buffer)) > 0)
    if (write(file, buffer, size) != size)
      return false;
  return size == 0;
}

static void answer(om_runner *runner, int connection) {
  int file = memfd_create("recording", 0);
  g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
  if (receive(connection, file)) {
    g_autoptr(json_t) verdict = verdict_on(runner, path);
    g_autofree char *text = json_dumps(verdict, JSON_COMPACT);
    (void)send(connection, text, strlen(text), MSG_NOSIGNAL);
  }
  close(file);
}

/* With no runner it hangs up on everyone, so that no one waits for ever. */
static _Noreturn void serve(int listener) {
  om_roster *nobody = om_roster_new((char *[]){NULL}, NULL, OM_TO_RUN, NULL, NULL);
  om_runner *runner =
      nobody ? om_runner_new(nobody->proxies, nobody->arena, &(om_run_options){0}, NULL) : NULL;
  for (;;) {
    int connection = accept(listener, NULL, NULL);
    if (connection >= 0 && runner)
      answer(runner, connection);
    close(connection);
  }
}

GPid om_judge_start(int listener) {
  GPid parent = getpid(), judge = fork();
  if (judge)
    return judge;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent)
    _exit(0);
  signal(SIGINT, SIG_IGN);
  signal(SIGTERM, SIG_IGN);
  serve(listener);
}
