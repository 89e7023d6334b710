/* The search for the narrowest declarations under which a failed algorithm passes. */
#pragma once

#include "core/declarations/declarations.h"
#include "core/probe/probe.h"

typedef struct om_search {
  enum {
    OM_TRYING_ALL,  /* that could apply. If this fails, no habit is the cause */
    OM_TRYING_NONE, /* this must fail again, or the failure was only chance */
    OM_TRYING_EACH, /* alone, the narrowest first */
    OM_DROPPING,    /* each in turn, the broadest first, if no one was enough */
    OM_LOWERING,    /* each amount, from the bottom, since a run that fails stops early */
    OM_SEARCH_OVER,
  } phase;
  int rungs[OM_HABITS]; /* how far up each habit's ladder it is known to pass; 0 for not at all */
  int habit, rung;      /* that are being tried */
} om_search;

/* `value` is the first wrong one, and `excess` is as om_evidence_excess gives it. */
om_search om_search_new(const om_case *c, double value, double excess, bool recorded);

/* What to try next, beyond what the algorithm declares. Once the search is over, what it found. */
om_declarations om_search_guess(const om_search *search);

/* Takes the outcome of that guess, and returns whether there is another. */
bool om_search_advance(om_search *search, bool passed);
