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

/* The least and the most that each of a tile's elements is, in it or in any later repeat. The views
 * are by the case's axes. */
typedef struct om_ends {
  om_view least; /* in the tile's place on the stage */
  om_view most;  /* until the next errand */
} om_ends;

/* This and om_remote_fold give false if the examiner cannot do it. */
bool om_remote_ends(const om_remote *remote, const om_tile *tile, const om_tile *period, int index,
                    om_ends *ends);

/* Whether all that lies between each pair is of one kind: finite, one infinity, or NaN. */
bool om_ends_are_alike(const om_case *c, const om_tile *tile, int index, const om_ends *ends);

/* As om_fold_tensor. */
bool om_remote_fold(const om_remote *remote, const om_fold *fold, int index, double grid,
                    double *folded);
