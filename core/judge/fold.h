/* Checking every output of a large sum of products for the price of reading it (Freivalds, 1977).
 *
 * Each factor has a free axis that the other lacks. Summing along both with random weights, in
 * inputs and outputs alike, leaves a tile of the same op that is 1 long on each. The weights of
 * each axis add up to 1, so biases fold with the rest. They are integers and never 0, so one wrong
 * element always changes its sum. */
#pragma once

#include "core/case/tile.h"

typedef struct om_fold {
  om_tile tile;
  int axes[2]; /* -1 where a factor has none that is longer than 1 */
  double *weights[2];
} om_fold;

/* The outputs are at most `steps` of their unit, and the sums then stay exact in a double. */
om_fold om_fold_new(const om_case *c, const om_tile *tile, double steps, uint64_t seed);
void om_fold_clear(om_fold *fold);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(om_fold, om_fold_clear)

/* The tile whose tensors have the folded ones' shapes. */
om_tile om_folded_tile(const om_fold *fold);

/* Folds the case's tensor `index` into dense doubles. `grid` is as for om_view_fold. */
void om_fold_tensor(const om_fold *fold, const om_case *c, int index, const om_view *whole,
                    double grid, double *folded);

/* The same for an input's real values. */
void om_fold_input(const om_fold *fold, const om_case *c, int index, const om_view *inputs,
                   double *folded);

/* Whether an output that was folded with this grid has these values. */
bool om_fold_agrees(const double *folded, const double *values, int64_t count, double grid);
