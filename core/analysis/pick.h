/* The winner of each case, what the winners gain together, and what each constraint costs. */
#pragma once

#include "core/analysis/ranking.h"
#include "core/results/merged.h"

enum { OM_CONSTRAINTS = 2 + OM_HABITS };

typedef struct om_constraint {
  uint32_t objection; /* 0 for a habit that nothing bars */
  char name[48];      /* a noun */
} om_constraint;

om_constraint om_constraint_at(int k);

/* For one case, on the host or on the device. */
typedef struct om_choice {
  const om_stored_case *c;
  const om_result *winner;     /* NULL if there is none */
  const om_result *in_process; /* the best that a user's program can load, or NULL */
  /* The winner's time with each constraint, over that without: 1 if they tie, and infinite if it
   * leaves no winner. */
  double prices[OM_CONSTRAINTS];
} om_choice;

/* Times are nanoseconds over the cases that both sides have, with each case's count. */
typedef struct om_gain {
  const char *backend;
  int64_t cases, failures;
  double theirs, winners;
} om_gain;

typedef struct om_price {
  double with, without;
  const om_choice *dearest; /* NULL if it costs nothing anywhere */
  int64_t emptied;          /* cases that it leaves with no winner */
} om_price;

typedef struct om_picks {
  const om_setup *setup;
  om_constraints constraints;
  bool on_device;
  GArray *choices; /* of om_choice, for each case that a backend in this place was given */
  int64_t won, noisy, across_runs, last_resorts; /* cases */
  double nanoseconds, in_last_resorts;
  GPtrArray *over_best,
      *over_first; /* of om_gain: over each backend's best, and its first choice */
  om_price prices[OM_CONSTRAINTS];
} om_picks;

om_picks *om_pick(const om_setup *setup, const om_constraints *constraints, bool on_device);
void om_picks_free(om_picks *picks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_picks, om_picks_free)
