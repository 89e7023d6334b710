/* The recipes for a defined op, which are written from its graph. */
#pragma once

#include "plugins/onednn/recipe.h"

enum { FUSED, UNFUSED, MOST_RECIPES };

/* Returns their number, or 0 with the reason. There is no unfused one where a primitive does the
 * whole op with no post-ops. */
int recipes_for_graph(recipe recipes[static MOST_RECIPES], const om_problem *problem,
                      om_message *why);
