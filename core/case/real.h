/* The real values of a case's inputs, which for a scaled factor are not the ones that it stores. */
#pragma once

#include "core/case/tile.h"

bool om_is_scaled(const om_case *c, int index);

/* As om_tile_gather, given all of the case's inputs. Returns what om_scale_row does. */
double om_gather_real(const om_case *c, const om_tile *tile, int index, const om_view *inputs,
                      double *dense);
