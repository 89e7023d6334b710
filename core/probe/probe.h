/* One set of inputs that a case is run on, and how strictly its outputs can be judged. */
#pragma once

#include "core/probe/shaping.h"

typedef enum {
  OM_QUIET_NAN,
  OM_FULL_NAN,     /* every bit but the sign, as CUDA makes it */
  OM_NEGATIVE_NAN, /* every bit */
  OM_PLUS_INFINITY,
  OM_MINUS_INFINITY,
} om_special_value;

/* A few elements of one input that are not finite. */
typedef struct om_specials {
  int tensor, count;
  om_axis_set apart; /* no two of them agree along all of these */
  struct {
    om_special_value value;
    int64_t line, place; /* counted over those axes, and over the tensor's others */
  } each[4];
} om_specials;

typedef struct om_probe {
  char name[64];
  int turns; /* it runs this many times, and its shapings go on where they left off */

  /* For a backward op: the draws, shapings and specials are those of its forward case, and its
   * other inputs are the usual ones. */
  bool on_forward;
  om_draw draws[OM_MAX_TENSORS];
  om_shaping shapings[OM_MAX_TENSORS];
  om_specials specials;
  bool ignores_none; /* no index is drawn as the one that leaves its line out */
  void (*adjust)(const om_case *c, const om_view *inputs); /* optional; it comes last */

  /* The inputs are drawn for this tile, and repeated over the rest of the case. The reference then
   * computes one tile, and every output is still judged. */
  om_tile period;

  /* Along these axes only samples are judged, if that saves much. Outputs that sum over one of them
   * are still judged in whole. */
  om_axis_set sampled;
  int64_t last_sample; /* the fewest places in the one at the end */

  /* With either of these two, most inputs repeat sooner, with the period of the backdrop. */
  unsigned foreground;  /* a bit for each input that does not */
  bool redraws_samples; /* each has inputs of its own, and nothing else is judged */
  om_tile backdrop;

  bool correlated; /* rounding errors may line up */
  bool recorded;   /* nothing is known of the inputs */
  bool nonfinite;  /* the inputs hold NaN or infinities */
  bool typical;    /* it runs twice, and must give the same bits. Its bound's width is reported */

  bool extreme;    /* the inputs reach the ends of their type */
  unsigned narrow; /* OM_AS_F16, OM_AS_BF16: the inputs are numbers of those types */

  /* An algorithm gets this probe if it declares one of the first, or there are none, and none of
   * the second. Failing it never suggests declaring the third. */
  uint32_t only_for, not_for, no_excuse;

  unsigned exact;       /* a bit for each output that must equal the reference, rounded once */
  uint32_t inexact_for; /* declarations under which the bound applies instead */

  unsigned folded; /* a bit for each output of a large case that is judged through weighted sums */
  double unit;     /* the main output is then a multiple of this, */
  double steps;    /* and at most this many of it */
} om_probe;

/* Those of the fixed inputs, along which nothing can repeat. */
om_axis_set om_fixed_axes(const om_case *c);

/* Real-valued inputs, as a model would have, over the whole case. */
om_probe om_usual_probe(const om_case *c, const char *name);

/* Makes the rule's changes to the probe, if it suits the case. */
bool om_probe_apply(om_probe *probe, const om_probe_rule *rule, const om_case *c);

/* Draws each input that has a view with data, but for grids. The case is that of the probe's
 * period. A backward op's inputs still need the results of its forward pass. */
void om_probe_draw(const om_probe *probe, int turn, const om_case *c, uint64_t seed,
                   const om_view *inputs);

static inline om_inputs om_probe_inputs(const om_probe *probe) {
  return probe->recorded     ? OM_UNKNOWN_INPUTS
         : probe->extreme    ? OM_EXTREME_INPUTS
         : probe->correlated ? OM_PATTERNED_INPUTS
                             : OM_RANDOM_INPUTS;
}

static inline bool om_probe_suits(const om_probe *probe, uint32_t declared) {
  return (!probe->only_for || declared & probe->only_for) && !(declared & probe->not_for);
}

om_domain om_domain_of(const om_case *c, int index);
