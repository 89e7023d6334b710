/* A case, and its inputs if they were recorded, in; results out. Only this part joins the probes,
 * the workers and the judge. */
#pragma once

#include "core/probe/recording.h"
#include "core/proxy/proxy.h"
#include "core/results/constraints.h"

typedef struct om_run_options {
  uint64_t seed;
  bool full;         /* judge every element of every probe against the reference, however large */
  double budget;     /* seconds of timing for a case; 0 for none */
  double time_limit; /* seconds for one call; 0 for one that grows with the case */
  bool cold;         /* time each call with empty caches */
  om_constraints constraints; /* of the algorithms that may win */
} om_run_options;

typedef struct om_runner om_runner;

/* The proxies share the arena. Both must outlive the runner. */
om_runner *om_runner_new(GPtrArray *proxies, om_arena *arena, const om_run_options *options,
                         GError **error);
void om_runner_free(om_runner *runner);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_runner, om_runner_free)

/* Fails if checking the case would take more than this many bytes. */
bool om_case_fits(const om_case *c, double memory, GError **error);

typedef struct om_task {
  const om_case *c;
  const om_recording *recording; /* optional: the only inputs */
  /* Optional. Whether to give this result; the algorithm is NULL where a backend offers none. */
  bool (*wanted)(const char *backend, const char *algorithm, const void *data);
  const void *data;
  bool only_verdicts;           /* nothing is timed, and no cause is sought */
  const char *save_to;          /* optional: a path for the recording of a failure */
  const om_recording *examples; /* optional: the first inputs, and the values of fixed ones */
} om_task;

/* Returns om_result pointers, a backend's together. Whatever a backend does, that is a result: an
 * error means that the harness itself cannot go on. */
GPtrArray *om_runner_run(om_runner *runner, const om_task *task, GError **error);
