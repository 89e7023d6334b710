/* Checking every output of a large sum of products for the price of reading it (Freivalds, 1977).
 *
 * Summing along both free axes with random weights, in inputs and outputs alike, leaves a 1 by 1
 * tile of the same op. The weights of each axis add up to 1, so biases fold with the rest. They are
 * integers and never 0, so one wrong element always changes its sum. */
#pragma once

#include "core/case/tile.h"

typedef struct om_fold {
  om_tile tile;
  double *weights[2];
} om_fold;

/* The outputs are at most `steps` of their unit, and the sums then stay exact in a double. */
om_fold om_fold_new(om_tile tile, double steps, uint64_t seed);
void om_fold_clear(om_fold *fold);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(om_fold, om_fold_clear)

/* The tile whose tensors have the folded ones' shapes. */
#define OM_FOLDED_TILE ((om_tile){{0, 0}, {1, 1}})

/* Folds the case's tensor `index` into dense doubles. `grid` is as for om_view_fold. */
void om_fold_tensor(const om_fold *fold, const om_case *c, int index, const om_view *whole,
                    double grid, double *folded);

/* Whether an output, snapped to `grid` unless that is 0, folds to these values. */
bool om_fold_agrees(const om_fold *fold, const om_case *c, int index, const om_view *whole,
                    double grid, const double *values);
