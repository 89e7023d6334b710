#include "core/probe/narrowing.h"

#include "core/declarations/declarations.h"

#include <glib.h>

#include "core/tensor/walk.h"

double om_narrowed(double value, unsigned types) {
  if (!isfinite(value))
    return value;
  if (types & OM_AS_F16) /* a power of two keeps the exact probes on their grid */
    value = om_round(OM_F16, CLAMP(value, -0x1p15, 0x1p15));
  return types & OM_AS_BF16 ? om_round(OM_BF16, value) : value;
}

typedef struct {
  const om_view *view;
  unsigned types;
} narrowing;

static void narrow_run(const om_run *run, const void *data) {
  const narrowing *n = data;
  double values[OM_RUN_LENGTH];
  om_run_load(run, 0, n->view, values);
  for (int64_t i = 0; i < run->count; i++)
    values[i] = om_narrowed(values[i], n->types);
  om_run_store(run, 0, n->view, values);
}

void om_narrow(const om_view *input, unsigned types) {
  if (types && om_is_float(input->dtype) && !om_is_narrow(input->dtype))
    om_walk_runs(&(om_walk){input,
                            {NULL},
                            narrow_run,
                            &(narrowing){input, types},
                            .parallel = !om_view_overlaps(input)});
}
