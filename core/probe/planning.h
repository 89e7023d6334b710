/* What those who make a case's probes share: the list so far, and what a probe may cost. */
#pragma once

#include "core/probe/probe.h"

typedef struct om_planning {
  GArray *probes; /* of om_probe */
  const om_case *c;
  unsigned inputs; /* a bit for each one to aim at */
  bool full;
  bool repeats;      /* inputs may be periodic */
  bool for_backward; /* the case is run only to make a backward op's inputs */
  uint64_t seed;
} om_planning;

void om_add_probe(const om_planning *plan, const om_probe *probe);

/* A bit for each input that has elements, and is not fixed. */
unsigned om_inputs_of(const om_case *c);

/* Whether the whole reference is too slow to run for every probe. With `full`, none is. */
bool om_is_large(const om_planning *plan);

/* Whether an input is a fair share of the case's memory. A large case spares the others some runs.
 */
bool om_is_bulky(const om_case *c, int index);

/* False if an input overlaps itself in a way that periodic values could not survive. */
bool om_can_repeat(const om_case *c);

/* Makes a period shorter along one axis, or returns false if it is cheap enough. Periods are odd,
 * so that each lane and block of a kernel meets every line. They go below `fewest` along an axis
 * only if they would be very costly. */
bool om_shorten_period(const om_case *c, om_tile *period, int64_t fewest);

/* A period that is cheap enough. */
om_tile om_period_of(const om_planning *plan, int64_t fewest);

/* One that a single probe can afford. */
om_tile om_long_period(const om_planning *plan);

/* So that each of 256 codes comes some sixteen times, if a turn shows so many elements. */
static inline int om_turns_for_every_code(int64_t elements) {
  return (int)CLAMP(4096 / elements, 1, 64);
}

/* The usual inputs, with a period that has several lines along each free axis. */
om_probe om_periodic_probe(const om_planning *plan, const char *name);
