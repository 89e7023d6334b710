/* Changing one element of one input between two runs. A backend that remembers its last answer, by
 * anything less than all of the inputs, then gives a stale one. */
#pragma once

#include "core/probe/probe.h"

/* A bit for each input that can be changed alone. */
unsigned om_inputs_to_nudge(const om_case *c, bool full);

/* Gives a probe for judging the run, and a tile of it whose outputs the element bears on.
 * Unless it `changes`, the element is written with the value that it has. */
om_probe om_nudge(const om_case *c, int index, uint64_t seed, unsigned narrow, bool changes,
                  const om_view *input, om_tile *tile);
