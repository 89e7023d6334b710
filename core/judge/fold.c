#include "core/judge/fold.h"

#include "core/base/random.h"
#include "core/case/real.h"

static const double one = 1;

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

om_fold om_fold_new(const om_case *c, const om_tile *tile, double steps, uint64_t seed) {
  om_axis_set left = c->axes_of[om_case_role(c, OM_LEFT)].set,
              right = c->axes_of[om_case_role(c, OM_RIGHT)].set;
  om_fold fold = {
      *tile, {om_tile_longest(c, tile, left & ~right), om_tile_longest(c, tile, right & ~left)}};
  int64_t counts[2];
  for (int f = 0; f < 2; f++)
    counts[f] = fold.axes[f] < 0 ? 1 : tile->count[fold.axes[f]];
  double room = 0x1p52 / (steps * (double)counts[0] * (double)counts[1]);
  int64_t largest = (int64_t)CLAMP(sqrt(room) - 2, 8, 4096);
  for (int f = 0; f < 2; f++)
    fold.weights[f] = draw_weights(counts[f], largest, om_random(om_random(seed, f), counts[f]));
  return fold;
}

om_tile om_folded_tile(const om_fold *fold) {
  om_tile tile = fold->tile;
  for (int f = 0; f < 2; f++)
    if (fold->axes[f] >= 0)
      tile.count[fold->axes[f]] = 1;
  return tile;
}

/* Moves the fold's axes to the front. */
static om_view turned(const om_fold *fold, const om_view *view) {
  om_view out = {view->data, view->dtype, view->rank + 2, {1, 1}, .skips = view->skips};
  memcpy(out.dims + 2, view->dims, view->rank * sizeof *out.dims);
  memcpy(out.strides + 2, view->strides, view->rank * sizeof *out.strides);
  for (int f = 0; f < 2; f++)
    if (fold->axes[f] >= 0) {
      out.dims[f] = view->dims[fold->axes[f]];
      out.strides[f] = view->strides[fold->axes[f]];
      out.dims[2 + fold->axes[f]] = 1;
    }
  return out;
}

void om_fold_clear(om_fold *fold) {
  g_free(fold->weights[0]);
  g_free(fold->weights[1]);
}

void om_fold_tensor(const om_fold *fold, const om_case *c, int index, const om_view *whole,
                    double grid, double *folded) {
  om_tile small = om_folded_tile(fold);
  om_view from = om_tile_within(c, &fold->tile, index, whole),
          to = om_tile_over(c, &small, index, folded);
  from = turned(fold, &from), to = turned(fold, &to);
  const double *weights[2];
  for (int f = 0; f < 2; f++)
    weights[f] = from.dims[f] > 1 ? fold->weights[f] : &one;
  om_view_fold(&to, &from, weights, grid);
}

void om_fold_input(const om_fold *fold, const om_case *c, int index, const om_view *inputs,
                   double *folded) {
  if (!om_is_scaled(c, index)) {
    om_fold_tensor(fold, c, index, &inputs[index], 0, folded);
    return;
  }
  /* Its real values are made and folded a slice at a time. */
  int own = c->rules[index]->role == OM_RIGHT, axis = fold->axes[own];
  om_tile small = om_folded_tile(fold), slice = fold->tile;
  om_tensor result = om_tile_tensor(c, &small, index);
  int64_t count = om_element_count(&result), length = axis < 0 ? 1 : slice.count[axis];
  int64_t most = CLAMP((int64_t)OM_TILE_ELEMENTS / 4 / count, 1, length);
  g_autofree double *real = g_new(double, most *count), *part = g_new0(double, count);
  memset(folded, 0, count * sizeof *folded);
  for (int64_t first = 0; first < length; first += most) {
    if (axis >= 0) {
      slice.first[axis] = fold->tile.first[axis] + first;
      slice.count[axis] = MIN(most, length - first);
    }
    om_gather_real(c, &slice, index, inputs, real);
    om_view from = om_tile_over(c, &slice, index, real), to = om_tile_over(c, &small, index, part);
    from = turned(fold, &from), to = turned(fold, &to);
    const double *weights[2] = {&one, &one};
    weights[own] = fold->weights[own] + first;
    om_view_fold(&to, &from, weights, 0);
    for (int64_t i = 0; i < count; i++)
      folded[i] += part[i];
  }
}

bool om_fold_agrees(const double *folded, const double *values, int64_t count, double grid) {
  for (int64_t i = 0; i < count; i++)
    if (folded[i] != (grid != 0 ? rint(values[i] / grid) : values[i]))
      return false;
  return true;
}
