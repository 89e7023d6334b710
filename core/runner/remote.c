#include "core/runner/remote.h"

static char *tray_of(const om_remote *remote) {
  return remote->stage->arena->base + om_tray_at(&remote->stage->job.regions);
}

static om_view view_of(const om_remote *remote, const om_tile *tile, int index) {
  om_view whole = om_stage_output(remote->stage, index);
  return om_tile_within(remote->c, tile, index, &whole);
}

/* Each element of the view is a cell. */
static void take_axes(const om_view *view, om_errand_axis *axes) {
  for (int i = 0; i < view->rank; i++)
    axes[i] = (om_errand_axis){view->dims[i], view->strides[i], view->dims[i], view->dims[i], -1};
}

/* `axes` are the view's. The errand gets those that matter, the innermost first. */
static bool send(const om_remote *remote, om_errand errand, const om_view *view,
                 const om_errand_axis *axes, om_view *result) {
  *result = (om_view){tray_of(remote), errand.kind == OM_FOLD ? OM_F64 : view->dtype, view->rank};
  int64_t cells = 1;
  for (int left = view->rank; left > 0; left--) {
    int next = -1;
    for (int i = 0; i < view->rank; i++)
      next = !result->dims[i] && (next < 0 || axes[i].stride < axes[next].stride) ? i : next;
    result->dims[next] = axes[next].cells;
    result->strides[next] = cells;
    cells *= axes[next].cells;
    if (axes[next].extent > 1)
      errand.axes[errand.rank++] = axes[next];
  }
  errand.dtype = view->dtype;
  om_placed_errand placed = {errand, view->data - remote->stage->arena->base};
  return cells <= OM_MOST_CELLS &&
         om_plan_examine(remote->plan, &remote->stage->job, &placed, remote->outcome);
}

bool om_remote_ends(const om_remote *remote, const om_tile *tile, const om_tile *period, int index,
                    om_ends *ends) {
  const om_case *c = remote->c;
  om_view view = view_of(remote, tile, index);
  om_errand_axis axes[OM_MAX_AXES] = {0};
  take_axes(&view, axes);
  for (int i = 0; i < c->axis_count; i++)
    if (c->axes_of[index].set >> i & 1 && period->count[i] < c->axes[i].extent) {
      axes[i].extent = c->axes[i].extent - tile->first[i];
      axes[i].period = period->count[i];
    }
  om_view least;
  if (!send(remote, (om_errand){OM_LEAST}, &view, axes, &least))
    return false;
  om_view_copy(&view, &least);
  *ends = (om_ends){view, view};
  return om_tile_is_whole(c, period) ||
         send(remote, (om_errand){OM_MOST}, &view, axes, &ends->most);
}

bool om_ends_are_alike(const om_case *c, const om_tile *tile, int index, const om_ends *ends) {
  om_tensor tensor = om_tile_tensor(c, tile, index);
  int64_t count = om_element_count(&tensor);
  g_autofree double *lows = g_new0(double, count), *highs = g_new0(double, count);
  om_view low = om_tile_over(c, tile, index, lows), high = om_tile_over(c, tile, index, highs);
  om_view_copy(&low, &ends->least);
  om_view_copy(&high, &ends->most);
  for (int64_t i = 0; i < count; i++)
    if (!(isfinite(lows[i]) && isfinite(highs[i])) && lows[i] != highs[i] &&
        !(isnan(lows[i]) && isnan(highs[i]) && !signbit(lows[i]) == !signbit(highs[i])))
      return false;
  return om_is_float(tensor.dtype);
}

bool om_remote_fold(const om_remote *remote, const om_fold *fold, int index, double grid,
                    double *folded) {
  om_view view = view_of(remote, &fold->tile, index), found;
  om_errand_axis axes[OM_MAX_AXES] = {0};
  om_errand errand = {OM_FOLD, .grid = grid};
  take_axes(&view, axes);
  for (int f = 0; f < 2; f++) {
    om_errand_axis *axis = fold->axes[f] < 0 ? NULL : &axes[fold->axes[f]];
    if (!axis || axis->extent == 1)
      continue;
    axis->cells = axis->period = 1;
    axis->first_weight = errand.weight_count;
    errand.weight_count += axis->extent;
    if (errand.weight_count > OM_MOST_CELLS)
      return false;
    memcpy((double *)tray_of(remote) + axis->first_weight, fold->weights[f],
           axis->extent * sizeof(double));
  }
  if (!send(remote, errand, &view, axes, &found))
    return false;
  om_tile small = om_folded_tile(fold);
  om_view to = om_tile_over(remote->c, &small, index, folded);
  om_view_copy(&to, &found);
  return true;
}
