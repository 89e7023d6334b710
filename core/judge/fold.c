#include "core/judge/fold.h"

#include "core/base/random.h"

static double *draw_weights(int64_t count, int64_t largest, uint64_t seed) {
  double *weights = g_new(double, count), sum = 0;
  for (int64_t i = 0; i < count - 1; i++) {
    /* Each one leans against the sum so far, which keeps the last one small too. */
    weights[i] = (double)(2 + om_random_below(seed, i, largest)) * (sum > 0 ? -1 : 1);
    weights[i] += sum + weights[i] == 1 ? copysign(1, weights[i]) : 0;
    sum += weights[i];
  }
  weights[count - 1] = 1 - sum;
  return weights;
}

om_fold om_fold_new(om_tile tile, double steps, uint64_t seed) {
  double room = 0x1p52 / (steps * (double)tile.count[0] * (double)tile.count[1]);
  int64_t largest = (int64_t)CLAMP(sqrt(room) - 2, 8, 4096);
  return (om_fold){tile,
                   {draw_weights(tile.count[0], largest, om_random(seed, 0)),
                    draw_weights(tile.count[1], largest, om_random(seed, 1))}};
}

void om_fold_clear(om_fold *fold) {
  g_free(fold->weights[0]);
  g_free(fold->weights[1]);
}

void om_fold_tensor(const om_fold *fold, const om_case *c, int index, const om_view *whole,
                    double grid, double *folded) {
  static const double one = 1;
  const double *weights[2];
  for (int f = 0; f < 2; f++)
    weights[f] = om_has_free_axis(c, index, f) ? fold->weights[f] : &one;
  om_view from = om_tile_within(c, fold->tile, index, whole);
  om_view to = om_tile_over(c, OM_FOLDED_TILE, index, folded);
  om_view_fold(&to, &from, weights, grid);
}

bool om_fold_agrees(const om_fold *fold, const om_case *c, int index, const om_view *whole,
                    double grid, const double *values) {
  om_tensor tensor = om_tile_tensor(c, OM_FOLDED_TILE, index);
  int64_t count = om_element_count(&tensor);
  g_autofree double *folded = g_new0(double, count);
  om_fold_tensor(fold, c, index, whole, grid, folded);
  for (int64_t i = 0; i < count; i++)
    if (folded[i] != (grid != 0 ? rint(values[i] / grid) : values[i]))
      return false;
  return true;
}
