/* A backend as the harness sees it: a plugin in a worker that is restarted whenever it is lost.
 * A function with an om_outcome returns false when it has put a verdict there. */
#pragma once

#include "core/proxy/arena.h"
#include "core/proxy/process.h"
#include "core/proxy/spec.h"

typedef struct om_proxy {
  om_spec *spec;
  char *path, *label;
  char **wrapper;                /* not owned: a command to run the worker under, or NULL */
  char *name, *summary, *digest; /* these and the flags come from om_proxy_load */
  uint32_t flags;
  char *version, *hardware; /* these and the rest come from om_proxy_open */
  GStrv libraries;
  GStrv named_ops; /* those that a Python backend has functions for, be they known or not */
  bool on_device, list_only;

  double time_limit;   /* seconds for one request */
  double busy_seconds; /* inside `prepare` and `run` so far */

  const om_arena *arena;
  om_process *process;
  unsigned generation; /* of the process, which plans do not outlive */
} om_proxy;

/* Takes the spec. The arena must outlive the proxy. */
om_proxy *om_proxy_new(om_spec *spec, const char *path, const om_arena *arena);
void om_proxy_free(void *pointer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_proxy, om_proxy_free)

#define OM_PYTHON_ENDING ".py"

static inline bool om_is_python(const char *path) {
  return g_str_has_suffix(path, OM_PYTHON_ENDING);
}

static inline bool om_is_caller(const char *plugin) {
  return g_str_equal(plugin, "caller") && g_getenv(OM_CALLER_VARIABLE);
}

bool om_proxy_load(om_proxy *proxy, om_outcome *outcome);
bool om_proxy_open(om_proxy *proxy, om_outcome *outcome);

typedef struct om_offered {
  char *name;
  uint64_t workspace, packed;
  om_declarations declared;
  bool last_resort;
} om_offered;

/* All that the backend offers, as om_offered and at least one, or NULL. `declined`, unless it is
 * NULL, gets the name and then the reason of each Python function that declines. */
GArray *om_proxy_list(om_proxy *proxy, const om_problem *problem, GStrvBuilder *declined,
                      om_outcome *outcome);

/* Leaves those that the spec's algo= and top= keep. False if that is none. */
bool om_proxy_choose(const om_proxy *proxy, GArray *offered, om_outcome *outcome);

/* Set the first four fields, and zero the rest. It is prepared when it first runs. */
typedef struct om_plan {
  om_proxy *proxy;
  const om_problem *problem;
  const char *algorithm;
  uint64_t packed; /* as it was offered */
  char *note;      /* owned */
  double prepare_ns, first_run_ns;
  unsigned generation, number;
  bool has_run;            /* in this generation */
  uint64_t packed_edition; /* of the inputs, when it last packed them */
  /* From its last run, as in om_reply. */
  uint64_t changed_at;
  bool outputs_stay;
} om_plan;

bool om_plan_prepare(om_plan *plan, om_outcome *outcome);
bool om_plan_run(om_plan *plan, const om_job *job, double *nanoseconds, om_outcome *outcome);
bool om_plan_release(om_plan *plan, om_outcome *outcome);

/* These two are for a plan whose outputs stay on its device. */
bool om_plan_fetch(om_plan *plan, const om_job *job, om_outcome *outcome);
bool om_plan_examine(om_plan *plan, const om_job *job, const om_placed_errand *errand,
                     om_outcome *outcome);
