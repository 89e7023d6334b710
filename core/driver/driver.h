/* A whole run: opens the backends, takes each case to its results, pursues the failures, and keeps
 * the results file and the JUnit report. It prints nothing, and tells a listener instead. */
#pragma once

#include "core/analysis/summary.h"
#include "core/proxy/roster.h"
#include "core/runner/runner.h"

/* It owns nothing. A path that is not wanted is NULL. */
typedef struct om_driver_options {
  const char *program, *command; /* as they are typed, for the command that repeats a failure */
  /* Gives the cases as om_entry pointers. The seed is that of the run, be it resumed. */
  GPtrArray *(*cases)(const void *source, uint64_t seed, GError **error);
  const void *source;
  bool recorded; /* each entry's place is a recording to replay */
  bool examples; /* or else it holds the case's examples, which its backend may write as it opens */
  char **invocation;          /* optional: the arguments that repeat any of the run's failures */
  char **backends, **wrapper; /* as om_roster_new takes them */
  om_run_options run;
  bool seed_given;
  int64_t shard_index, shard_count; /* counted from 1; both 0 for no shard */
  const char *output, *junit, *expect, *save;
  bool overwrite, resume, require_support;
  double shrink;   /* seconds for each failure */
  uint64_t disk;   /* bytes for all that are saved */
  double deadline; /* seconds after which no new case starts; 0 for no limit */
} om_driver_options;

/* Weights say how long each case takes, roughly. */
typedef struct om_progress {
  int64_t cases, cases_done;
  double weight, weight_done, started;
} om_progress;

typedef struct om_listener {
  void *data;
  void (*opened)(void *data, const om_roster *roster);
  void (*starting)(void *data, const om_progress *progress);
  void (*remark)(void *data, const char *sentence);
  /* These two end the run if they fail. The results are om_result pointers. */
  bool (*judged)(void *data, const om_subject *subject, GPtrArray *results, GError **error);
  bool (*ended)(void *data, const om_summary *summary, GError **error);
} om_listener;

typedef enum { OM_ALL_WELL, OM_FOUND_FAILURES, OM_INCONCLUSIVE } om_conclusion;

/* Sets the error if and only if the run is inconclusive. */
om_conclusion om_drive(const om_driver_options *options, const om_listener *listener,
                       GError **error);

/* Tells the listener. */
void om_remark_to(const om_listener *listener, const char *format, ...) G_GNUC_PRINTF(2, 3);
