#include "core/runner/shrink.h"

#include "core/base/machine.h"
#include "core/base/text.h"
#include "core/case/case.h"
#include "core/case/simpler.h"

static bool is_the_culprit(const char *backend, const char *algorithm, const void *failure) {
  const om_result *culprit = failure;
  return om_same(backend, culprit->backend) && om_same(algorithm, culprit->algorithm);
}

/* A stray write may show as a wrong value in one case and as a crash in the next. */
static bool is_alike(om_verdict a, om_verdict b) {
  return a == b || ((a == OM_WRONG || a == OM_CRASH) && (b == OM_WRONG || b == OM_CRASH));
}

static bool fails(om_runner *runner, om_task task, const om_result *failure, GError **error) {
  task.wanted = is_the_culprit;
  task.data = failure;
  task.only_verdicts = true;
  g_autoptr(GPtrArray) results = om_runner_run(runner, &task, error);
  const om_result *now = results && results->len ? results->pdata[0] : NULL;
  return now && !now->right_if.flags && is_alike(now->outcome.verdict, failure->outcome.verdict);
}

char *om_shrink(om_runner *runner, const om_case *c, const om_result *failure, double seconds) {
  double deadline = om_now() + seconds;
  g_autoptr(GHashTable) tried = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(om_case) smallest = om_case_of(c->op, c->text);
  for (bool shrank = true; shrank;) {
    g_auto(GStrv) simpler = om_simpler_cases(smallest);
    shrank = false;
    for (char **text = simpler; *text && !shrank && om_now() < deadline; text++) {
      if (!g_hash_table_add(tried, g_strdup(*text)))
        continue;
      g_autoptr(om_case) next = om_case_of(c->op, *text);
      g_autoptr(GError) ignored = NULL;
      shrank = fails(runner, (om_task){next}, failure, &ignored);
      if (shrank) {
        om_case_free(smallest);
        smallest = g_steal_pointer(&next);
      }
    }
  }
  return g_strdup(smallest->text);
}

bool om_save_failure(om_runner *runner, om_task task, const om_result *failure, GError **error) {
  return fails(runner, task, failure, error) && g_file_test(task.save_to, G_FILE_TEST_EXISTS);
}
