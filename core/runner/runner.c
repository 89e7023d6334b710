#include "core/runner/runner.h"

#include "core/base/machine.h"
#include "core/base/random.h"
#include "core/base/text.h"
#include "core/case/problem.h"
#include "core/probe/battery.h"
#include "core/probe/planning.h"
#include "core/runner/replay.h"
#include "core/runner/retrial.h"

G_STATIC_ASSERT((int)OM_MAX_TENSORS == (int)OM_JOB_TENSORS);

/* The default time limit allows for a first call that compiles, and then for plain loops. */
#define SECONDS_FOR_ANY_CALL 30
#define SLOWEST_FLOPS 1e8

/* Whether a device has room shows only when it is asked. */
#define MOST_DEVICE_WORKSPACE 0x1p40

struct om_runner {
  GPtrArray *proxies;
  om_arena *arena, *master;
  om_oracle *oracle;
  om_run_options options;
  double memory; /* free before the first case */
};

om_runner *om_runner_new(GPtrArray *proxies, om_arena *arena, const om_run_options *options,
                         GError **error) {
  g_autoptr(om_arena) master = om_arena_new(error);
  if (!master)
    return NULL;
  om_runner runner = {.proxies = proxies,
                      .arena = arena,
                      .master = g_steal_pointer(&master),
                      .oracle = om_oracle_new(),
                      .options = *options,
                      .memory = om_available_memory()};
  return g_memdup2(&runner, sizeof runner);
}

void om_runner_free(om_runner *runner) {
  om_oracle_free(runner->oracle);
  om_arena_free(runner->master);
  g_free(runner);
}

static double footprint(const om_case *c) {
  return om_stage_footprint(c->tensors, c->tensor_count) + om_oracle_footprint(c);
}

bool om_case_fits(const om_case *c, double memory, GError **error) {
  if (footprint(c) <= memory)
    return true;
  g_autofree char *needed = om_format_bytes(footprint(c)), *free = om_format_bytes(memory);
  return om_fail(error, "checking this case takes %s of memory, and only %s is free", needed, free);
}

static bool is_wanted(const om_task *task, const char *backend, const char *algorithm) {
  return !task->wanted || task->wanted(backend, algorithm, task->data);
}

/* Adds a result for each of the backend's algorithms, and a candidate for each that can run. */
static void enlist(const om_runner *runner, om_proxy *proxy, const om_task *task,
                   const om_problem *problem, GPtrArray *results, GArray *candidates) {
  const om_case *c = task->c;
  proxy->time_limit =
      runner->options.time_limit > 0
          ? runner->options.time_limit
          : ceil(SECONDS_FOR_ANY_CALL + (c->work.flops + om_case_traffic(c)) / SLOWEST_FLOPS);
  g_auto(om_outcome) refusal = {0};
  g_autoptr(GArray) offered = om_proxy_list(proxy, problem, NULL, &refusal);
  if (!offered || !om_proxy_choose(proxy, offered, &refusal)) {
    if (!is_wanted(task, proxy->label, NULL))
      return;
    om_result *result = om_result_new(proxy->label, NULL);
    result->outcome = (om_outcome){refusal.verdict, g_steal_pointer(&refusal.reason)};
    result->unmatched = offered != NULL;
    g_ptr_array_add(results, result);
    return;
  }
  double room = proxy->on_device ? MOST_DEVICE_WORKSPACE : runner->memory - footprint(c);
  for (guint i = 0; i < offered->len; i++) {
    const om_offered *algorithm = &g_array_index(offered, om_offered, i);
    if (!is_wanted(task, proxy->label, algorithm->name))
      continue;
    om_result *result = om_result_new(proxy->label, algorithm->name);
    result->declared = algorithm->declared;
    result->workspace = algorithm->workspace;
    result->packed = algorithm->packed;
    result->last_resort = algorithm->last_resort;
    g_ptr_array_add(results, result);
    /* Each plan keeps its packed memory, and packs once more for a decoy. */
    double needed = (double)result->workspace + 2 * (double)result->packed;
    if (needed <= room) {
      room -= (double)result->packed;
      g_array_append_vals(
          candidates, &(om_candidate){result, {proxy, problem, result->algorithm, result->packed}},
          1);
    } else {
      g_autofree char *wanted = om_format_bytes(needed);
      g_autofree char *left = om_format_bytes(fmax(room, 0));
      om_conclude(&result->outcome, OM_UNSUPPORTED_CASE,
                  "it wants %s of workspace%s, and only %s is free", wanted,
                  result->packed ? " and packed memory" : "", left);
    }
  }
}

static void run_turn(om_trial *trial, const om_probe *probe, int turn, int round) {
  bool drawn = false;
  for (int i = 0; i < trial->count; i++)
    if (om_takes_part(&trial->candidates[i], probe)) {
      if (!drawn)
        om_trial_draw(trial, probe, turn, round);
      drawn = true;
      om_trial_examine(trial, &trial->candidates[i], probe, 0);
      if (!om_is_in_play(&trial->candidates[i]))
        trial->candidates[i].failed_round = round + 1;
    }
  if (drawn && probe->typical && !om_is_large(&(om_planning){.c = trial->c, .full = trial->full}))
    om_trial_nudge_each(trial, probe, "");
}

static bool failed_in(const om_trial *trial, int round) {
  for (int i = 0; i < trial->count; i++)
    if (om_is_in_play(&trial->candidates[i]) && trial->candidates[i].failed_round == round + 1)
      return true;
  return false;
}

static void run_rounds(om_trial *trial, GArray *probes, bool those_that_failed) {
  trial->rounds = 0;
  for (guint p = 0; p < probes->len; p++) {
    om_probe *probe = &g_array_index(probes, om_probe, p);
    for (int turn = 0; turn < probe->turns; turn++, trial->rounds++)
      if (!those_that_failed || failed_in(trial, trial->rounds))
        for (probe->narrow = 0; probe->narrow <= (OM_AS_F16 | OM_AS_BF16); probe->narrow++)
          run_turn(trial, probe, turn, trial->rounds);
  }
}

/* When a failure is tried under a habit that is not its cause, it most likely fails as before. */
static void run_probes(om_trial *trial) {
  g_autoptr(GArray) probes = om_probes_for(trial->c, trial->full, trial->seed);
  if (trial->task->examples) {
    om_trial_begin(trial, 0);
    g_array_prepend_vals(probes, (om_probe[]){om_trial_load_examples(trial, 0)}, 1);
  }
  run_rounds(trial, probes, true);
  run_rounds(trial, probes, false);
}

static void dismiss(om_candidate *candidate) {
  om_result *result = candidate->result;
  om_outcome late = {0};
  if (!om_plan_release(&candidate->plan, &late) && om_is_in_play(candidate)) {
    om_conclude(&result->outcome, late.verdict, "%s", late.reason);
    g_clear_pointer(&result->time.rounds, g_array_unref);
  }
  om_outcome_clear(&late);
  om_uphold_failure(candidate);
  result->note = candidate->plan.note;
  result->prepare_ns = candidate->plan.prepare_ns;
  result->first_run_ns = candidate->plan.first_run_ns;
  result->error_ratio = candidate->evidence.worst_ratio;
  result->bound_width = om_evidence_width(&candidate->evidence);
}

GPtrArray *om_runner_run(om_runner *runner, const om_task *task, GError **error) {
  const om_case *c = task->c;
  const om_recording *recording = task->recording;
  g_autofree om_problem *problem = om_problem_new(c, c->tensors);
  g_autoptr(GPtrArray) results = g_ptr_array_new_with_free_func(om_result_free);
  g_autoptr(GArray) candidates = g_array_new(FALSE, FALSE, sizeof(om_candidate));
  for (guint i = 0; i < runner->proxies->len; i++)
    enlist(runner, runner->proxies->pdata[i], task, problem, results, candidates);

  om_trial trial = {c,
                    runner->oracle,
                    om_seed_for(runner->options.seed, c->text),
                    runner->options.full,
                    .candidates = (om_candidate *)candidates->data,
                    .count = (int)candidates->len,
                    .task = task};
  uint64_t workspace = 0;
  for (int i = 0; i < trial.count; i++)
    workspace = MAX(workspace, trial.candidates[i].result->workspace);
  bool ok = om_stage_init(&trial.stage, c->tensors, c->tensor_count, workspace, runner->arena,
                          runner->master, error);
  if (ok && recording && recording->outputs && is_wanted(task, "stored", NULL)) {
    g_ptr_array_insert(results, 0, om_result_new("stored", NULL));
    om_judge_stored(&trial, results->pdata[0]);
  }
  if (ok)
    om_trial_decide(&trial, recording ? om_replay : run_probes);
  if (ok && runner->options.budget > 0 && !task->only_verdicts)
    om_trial_time(&trial, &runner->options);
  for (int i = 0; i < trial.count; i++)
    dismiss(&trial.candidates[i]);
  if (trial.error)
    g_propagate_error(error, trial.error);
  return ok && !trial.error ? g_steal_pointer(&results) : NULL;
}
