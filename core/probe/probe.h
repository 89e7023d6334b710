/* The sets of inputs that a case is run on, and how strictly each can be judged. docs/verdicts.md
 * gives the reasoning. */
#pragma once

#include <opmatch/reference.h>

#include "core/ops/op.h"

/* How a large case's outputs are judged. A small case's always are in whole. */
typedef enum {
  OM_WHOLE,   /* every element, against the reference */
  OM_FOLDED,  /* every element, through weighted sums */
  OM_SAMPLED, /* the tiles at the four corners, and one more */
} om_coverage;

typedef struct om_probe {
  const char *name;
  const om_probe_rule *rule; /* that it came from, if any */
  om_draw draws[OM_MAX_TENSORS];
  bool steered;    /* the left factor's signs are then chosen to keep the sums small */
  bool correlated; /* rounding errors may line up */
  bool nonfinite;  /* the inputs hold NaN or infinities */
  bool repeated;   /* it runs twice, and must give the same bits */

  /* Declarations that an algorithm must make, and must not, to be given this probe. */
  uint32_t only_for, not_for;

  unsigned exact;       /* a bit for each output that must equal the reference, rounded once */
  uint32_t inexact_for; /* declarations under which the bound applies instead */

  om_coverage coverage;
  unsigned folded; /* a bit for each output that folding covers; the others are only sampled */
  double unit;     /* the main output is a multiple of this, */
  double steps;    /* and at most this many of it */
  bool coarse;     /* the unit dwarfs rounding errors, so inexact outputs can be snapped to it */
} om_probe;

/* The om_probe to run, in order. A `large` case gets fewer, and they cover it more cheaply. */
GArray *om_probes_for(const om_case *c, bool large);

/* Real-valued inputs, as a model would have. */
om_probe om_usual_probe(const om_case *c, const char *name);

/* The usual inputs, altered by the rule unless that is NULL. */
om_probe om_probe_from_rule(const om_case *c, const om_probe_rule *rule);

void om_probe_draw_one(const om_probe *probe, const om_case *c, int index, uint64_t seed,
                       void *data);

/* Draws each input into its view. A backward op's still need the results of its forward pass. */
void om_probe_draw(const om_probe *probe, const om_case *c, uint64_t seed, const om_view *inputs);

static inline bool om_probe_suits(const om_probe *probe, uint32_t declared) {
  return (declared & probe->only_for) == probe->only_for && !(declared & probe->not_for);
}
