/* How a case's timed results rank. Host and device backends rank apart, since the caller's tensors
 * are in one place or the other. */
#pragma once

#include "core/results/result.h"

typedef struct om_standing {
  enum { OM_UNTIMED, OM_WINS, OM_TIES, OM_SEEMS_TO_LOSE, OM_LOSES } place;
  bool leads;   /* it is the fastest, be that by a win or within a tie */
  double ratio; /* of its time to the leader's, paired by round */
} om_standing;

/* One for each om_result. The caller frees them. */
om_standing *om_standings(GPtrArray *results);
