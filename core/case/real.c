#include "core/case/real.h"

#include "core/base/parallel.h"
#include "core/ops/scaling.h"

bool om_is_scaled(const om_case *c, int index) {
  return om_case_grid(c, index, OM_SCALE) >= 0 || om_case_grid(c, index, OM_ZERO_POINT) >= 0;
}

typedef struct {
  const om_case *c;
  const om_tile *tile;
  int index;
  om_view grids[2];
  double *dense;
  int64_t length;
  GMutex lock;
  double offset;
} scaling;

static void scale_rows(int64_t first, int64_t end, void *data) {
  scaling *s = data;
  double offset = 0;
  for (int64_t row = first, at[OM_MAX_RANK]; row < end; row++) {
    om_tile_coordinates(s->c, s->tile, s->index, row * s->length, at);
    offset = fmax(offset, om_scale_row(s->dense + row * s->length, s->length,
                                       &s->c->tensors[s->index], at, &s->grids[0], &s->grids[1]));
  }
  g_mutex_lock(&s->lock);
  s->offset = fmax(s->offset, offset);
  g_mutex_unlock(&s->lock);
}

double om_gather_real(const om_case *c, const om_tile *tile, int index, const om_view *inputs,
                      double *dense) {
  om_tile_gather(c, tile, index, &inputs[index], dense);
  if (!om_is_scaled(c, index))
    return 0;
  om_tensor part = om_tile_tensor(c, tile, index);
  scaling s = {c, tile, index, .dense = dense, .length = part.dims[part.rank - 1]};
  for (int i = 0; i < 2; i++) {
    int grid = om_case_grid(c, index, i ? OM_ZERO_POINT : OM_SCALE);
    s.grids[i] = grid < 0 ? (om_view){0} : inputs[grid];
  }
  g_mutex_init(&s.lock);
  om_parallel(om_element_count(&part) / s.length, (1 << 16) / s.length + 1, scale_rows, &s);
  g_mutex_clear(&s.lock);
  return s.offset;
}
