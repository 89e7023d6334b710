/* A graph's engines as algorithms. A name holds all that cuDNN needs to build one again:
 * `eng34_k2=5` is engine 34 with its knob 2 set to 5, as cuDNN's own logs spell it. */
#pragma once

#include "plugins/cudnn/graph.h"

/* Offers those that the heuristics and the fallback list give, in their order. */
void offer_engines(plan *p, om_listing *listing);

bool names_engine(const char *name);

/* Makes the plan's `executable`, and leaves the engine's notes as the message. */
void compile_engine(plan *p, const char *name);
