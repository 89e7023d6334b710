/* Judging the outputs of one run: in whole, by folding or as repeats of one tile. */
#pragma once

#include "core/judge/compare.h"
#include "core/probe/probe.h"
#include "core/results/result.h"
#include "core/runner/oracle.h"
#include "core/runner/remote.h"

/* What an algorithm's runs have shown so far. Starts as zeros. */
typedef struct om_evidence {
  double worst_ratio;
  om_power power[OM_MAX_TENSORS];
  om_width widths[OM_MAX_TENSORS]; /* on typical inputs */
  int wrong_tensor;                /* the rest are set with a verdict of `wrong` */
  int64_t wrong_element;           /* in the tile */
  om_miss miss;                    /* less its probe */
  om_tile wrong_tile;
  om_standard broken_standard;
} om_evidence;

typedef struct om_inquiry {
  om_oracle *oracle; /* which has begun on the probe's inputs */
  const om_case *c;
  const om_probe *probe;
  uint64_t seed;
  bool full;
  const om_view *outputs; /* one with no data is not judged */
  const om_declarations *declared;
  om_evidence *evidence;
  const om_tile *only; /* optional: all that is judged */
  /* Optional. The outputs are on this device, and the views are only room for samples of them. A
   * failure is then no more than a doubt. */
  const om_remote *remote;
} om_inquiry;

bool om_verify(const om_inquiry *inquiry, om_outcome *outcome);

/* The largest om_width_of and om_excess_of, of any output. */
double om_evidence_width(const om_evidence *evidence);
double om_evidence_excess(const om_evidence *evidence);

/* Fails if zeros would have passed in `each` output's place, or else in place of all together. */
bool om_verify_power(const om_case *c, const om_evidence *evidence, bool each, om_outcome *outcome);
