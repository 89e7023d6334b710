/* Works out the figures that tools/benchmarks prints, from the files that it has made. */
#include <math.h>
#include <opmatch/dispatch.h>
#include <sys/resource.h>

#include "core/analysis/pick.h"
#include "core/base/machine.h"
#include "core/base/text.h"

static om_message why;

static void need(om_status status) {
  if (status != OM_OK)
    g_error("%s", why.text);
}

static const om_result *result_of(const om_stored_case *c, const char *backend,
                                  const char *algorithm) {
  for (guint i = 0; i < c->results->len; i++) {
    const om_result *result = c->results->pdata[i];
    if (result->time.rounds && om_same(result->backend, backend) &&
        (!algorithm || om_same(result->algorithm, algorithm)))
      return result;
  }
  return NULL;
}

/* Of the backend labelled b against a, which each have one algorithm. */
static void pairs(const om_setup *setup) {
  int cases = 0, ties = 0, close = 0, slower = 0;
  for (guint i = 0; i < setup->cases->len; i++) {
    const om_result *a = result_of(setup->cases->pdata[i], "a", NULL),
                    *b = result_of(setup->cases->pdata[i], "b", NULL);
    if (!a || !b)
      continue;
    om_estimate ratio = om_ratio_of(b->time.rounds, a->time.rounds);
    cases++;
    ties += !om_differs(ratio);
    slower += om_differs(ratio) && ratio.median > 1;
    close += fabs(log(a->time.median / b->time.median)) <= log(1.05);
  }
  printf("of %d cases, %d tie, %d have medians within 5%%, and b is slower in %d\n", cases, ties,
         close, slower);
}

/* The speed of the best of the backend labelled a against b's, for each op and for all. */
static void speeds(const om_setup *setup) {
  for (const char **op = (const char *[]){"conv.fwd", "conv.dgrad", "conv.wgrad", "conv.", NULL};
       *op; op++) {
    double logs = 0;
    int count = 0;
    for (guint i = 0; i < setup->cases->len; i++) {
      const om_stored_case *c = setup->cases->pdata[i];
      g_autoptr(GPtrArray) backends = om_by_backend(c->results);
      const om_result *best[2] = {NULL};
      for (guint b = 0; b < backends->len; b++) {
        const om_result *own = om_winner(backends->pdata[b], &OM_USUAL_CONSTRAINTS, false);
        if (own)
          best[om_same(own->backend, "b")] = own;
      }
      if (best[0] && best[1] && g_str_has_prefix(c->subject.text, *op))
        logs += log(om_ratio_of(best[1]->time.rounds, best[0]->time.rounds).median), count++;
    }
    printf("  %-10s %.3f over %d cases\n", *op, exp(logs / count), count);
  }
}

/* Of cpu_ref against the best of the other backends. */
static void rivals(const om_setup *setup) {
  double logs = 0, worst = INFINITY;
  int count = 0, slow = 0;
  for (guint i = 0; i < setup->cases->len; i++) {
    const om_stored_case *c = setup->cases->pdata[i];
    double best[2] = {INFINITY, INFINITY};
    for (guint r = 0; r < c->results->len; r++) {
      const om_result *result = c->results->pdata[r];
      double *own = &best[om_same(result->backend, "cpu_ref")];
      *own = result->time.rounds ? fmin(*own, result->time.median) : *own;
    }
    double ratio = best[0] / best[1];
    if (best[0] < INFINITY)
      logs += log(ratio), worst = fmin(worst, ratio), slow += ratio < 0.5, count++;
  }
  printf("%.2f over %d cases, %.2f at worst, and %d under 0.5\n", exp(logs / count), count, worst,
         slow);
}

static void overhead(const char *path) {
  enum { CALLS = 20000000 };
  static _Alignas(256) float x[1], y[1];
  om_dispatch_table *table;
  om_dispatch_plan *plan;
  need(om_dispatch_open(path, NULL, &table, &why));
  need(om_dispatch_prepare(table, "copy x=1", 0, &plan, &why));
  double start = om_now();
  for (int i = 0; i < CALLS; i++)
    need(om_dispatch_run(plan, (void *[]){x, y}, NULL, NULL, &why));
  printf("%.1f ns a call\n", (om_now() - start) * 1e9 / CALLS);
  om_dispatch_release(plan);
  om_dispatch_close(table);
}

/* What the table guesses once its choice at `index` is taken out; NULL for a miss. */
static const om_result *guess_without(const json_t *table, size_t index, const om_stored_case *c,
                                      const char *path) {
  g_autoptr(json_t) rest = json_deep_copy(table);
  json_array_remove(json_object_get(rest, "choices"), index);
  json_dump_file(rest, path, 0);
  om_dispatch_table *opened;
  om_dispatch_plan *plan;
  need(om_dispatch_open(path, NULL, &opened, &why));
  om_dispatch_prepare(opened, c->subject.text, OM_GUESS, &plan, &why);
  const om_dispatch_choice *choice = plan ? om_dispatch_describe(plan) : NULL;
  const om_result *result = choice ? result_of(c, choice->backend, choice->algorithm) : NULL;
  om_dispatch_release(plan);
  om_dispatch_close(opened);
  return result;
}

static void guesses(const om_setup *setup, const char *path) {
  g_autoptr(json_t) table = json_load_file(path, 0, NULL);
  g_autofree char *scratch = g_strconcat(path, ".less", NULL);
  const json_t *choices = json_object_get(table, "choices");
  double logs = 0, worst = 1;
  int count = 0;
  for (size_t i = 0; i < json_array_size(choices); i++) {
    const om_stored_case *c =
        g_hash_table_lookup(setup->by_text, om_json_text(json_array_get(choices, i), "case"));
    const om_result *guess = guess_without(table, i, c, scratch),
                    *best = om_winner(c->results, &OM_USUAL_CONSTRAINTS, false);
    if (!guess)
      continue;
    double ratio = om_time_beside(guess, best) / best->time.median;
    logs += log(ratio);
    worst = fmax(worst, ratio);
    count++;
  }
  printf("%d of %zu are guessed, at %.3f times the best in the geometric mean and %.2f at worst\n",
         count, json_array_size(choices), exp(logs / count), worst);
}

static void cost(char **command) {
  double start = om_now();
  int status = 0;
  if (!g_spawn_sync(NULL, command, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL, NULL,
                    NULL, NULL, NULL, &status, NULL) ||
      status)
    g_error("%s failed", command[1]);
  struct rusage usage;
  getrusage(RUSAGE_CHILDREN, &usage);
  printf("  %s: %.1f s, %ld MB\n", command[1], om_now() - start, usage.ru_maxrss / 1000);
}

int main(int argc, char **argv) {
  if (argc > 3 && om_same(argv[1], "cost")) {
    cost(argv + 2);
    return 0;
  }
  if (argc == 3 && om_same(argv[1], "overhead")) {
    overhead(argv[2]);
    return 0;
  }
  g_autoptr(GError) error = NULL;
  g_autoptr(om_merged) pool = argc > 2 ? om_merged_read((char *[]){argv[2], NULL}, &error) : NULL;
  if (!pool)
    g_error("%s", error ? error->message
                        : "usage: figures cost COMMAND | overhead TABLE | pairs RESULTS | speeds "
                          "RESULTS | rivals RESULTS | guesses RESULTS TABLE");
  if (argc == 4)
    guesses(pool->setups->pdata[0], argv[3]);
  else if (om_same(argv[1], "speeds"))
    speeds(pool->setups->pdata[0]);
  else if (om_same(argv[1], "rivals"))
    rivals(pool->setups->pdata[0]);
  else
    pairs(pool->setups->pdata[0]);
  return 0;
}
