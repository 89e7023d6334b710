/* Reducing outputs that a run has left on its device, so that little of them crosses the bus. */
#pragma once

#include "core/judge/fold.h"
#include "core/proxy/stage.h"

typedef struct om_remote {
  const om_case *c;
  const om_stage *stage;
  om_plan *plan;
  om_outcome *outcome; /* gets an error if the examiner fails */
} om_remote;

/* Each gives false if the examiner cannot do it. */

/* For each of an output's elements in the tile, finds the OM_LEAST or the OM_MOST of it and all its
 * later repeats. The view is by the case's axes, and lasts until the next errand. */
bool om_remote_end(const om_remote *remote, om_errand_kind end, const om_tile *tile,
                   const om_tile *period, int index, om_view *found);

/* As om_fold_tensor. */
bool om_remote_fold(const om_remote *remote, const om_fold *fold, int index, double grid,
                    double *folded);
