/* What a run does about a failure: see whether it is known, say how to repeat it, shrink and save
 * it. */
#pragma once

#include "core/case/known.h"
#include "core/case/suite.h"
#include "core/driver/driver.h"

typedef struct om_failures {
  const om_driver_options *options;
  const om_listener *listener;
  const om_roster *roster;
  om_runner *runner;
  om_known *known;    /* from a suite */
  GHashTable *before; /* what did not pass in an earlier run */
  double spent;       /* seconds, on shrinking */
  int64_t unsaved;    /* for want of room */
  int64_t mended;     /* known failures that now pass */
} om_failures;

/* Reads the file that --expect names, if there is one. */
bool om_failures_expect(om_failures *failures, om_definitions *definitions, GError **error);

void om_failures_clear(om_failures *failures);

/* Marks the results that were expected. */
void om_failures_recognise(om_failures *failures, const om_entry *entry, GPtrArray *results);

/* Fills in the rest, for results that are new in this run. */
void om_failures_pursue(om_failures *failures, const om_entry *entry, const om_task *task,
                        GPtrArray *results);
