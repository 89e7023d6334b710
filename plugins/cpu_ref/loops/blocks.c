#include "plugins/cpu_ref/loops/blocks.h"

#include <opmatch/elements.h>

static bool cut_axes(om_tensor *t, const om_tensor *grid, const om_tensor *whole) {
  om_tensor cut = {.dtype = t->dtype, .access = t->access};
  for (int axis = 0; axis < whole->rank; axis++) {
    int64_t blocks = grid->dims[axis], size = whole->dims[axis] / blocks;
    int64_t own = t->access ? t->dims[axis] : 1, stride = own > 1 ? t->strides[axis] : 0;
    if (cut.rank + (blocks > 1) + (size > 1) > OM_MAX_RANK)
      return false;
    if (blocks > 1)
      insert_axis(&cut, cut.rank, blocks, own / blocks * stride);
    if (size > 1)
      insert_axis(&cut, cut.rank, size, own > blocks ? stride : 0);
  }
  if (!cut.rank)
    insert_axis(&cut, 0, 1, 0);
  *t = cut;
  return true;
}

bool cut_into_blocks(operands *o, const om_tensor *grid) {
  const om_tensor whole = o->tensors[0];
  for (int i = 0; i < o->count; i++)
    if (!cut_axes(&o->tensors[i], grid, &whole))
      return false;
  return true;
}

VECTORIZED static void decode(const turn *t) {
  float *real = t->at[0];
  const float *codes = t->at[1], *scale = t->at[2], *zero = t->at[3];
  EACH (i, t)
    real[i] = (scale ? scale[i] : 1) * (codes[i] - (zero ? zero[i] : 0));
}

bool decode_tensor(job *j, placed to, placed codes, placed scale, placed zero) {
  const placed none = {0};
  if (scale.shape && zero.shape &&
      memcmp(scale.shape->dims, zero.shape->dims, sizeof zero.shape->dims) != 0)
    return to.shape->dtype == OM_F32 && decode_tensor(j, to, codes, none, zero) &&
           decode_tensor(j, to, to, scale, none);
  const om_tensor *grid = scale.shape ? scale.shape : zero.shape;
  map m = {.kernel = grid ? decode : NULL};
  add_operand(&m.o, to.shape, OM_WRITE, to.data);
  add_operand(&m.o, codes.shape, OM_READ, codes.data);
  for (const placed *each = (placed[]){scale, zero}; grid && m.o.count < 4; each++)
    add_operand(&m.o, each->shape ? each->shape : grid, each->shape ? OM_READ : 0, each->data);
  if (grid && !cut_into_blocks(&m.o, grid))
    return false;
  run_map(j, &m);
  return true;
}

bool decode_factor(job *j, placed to, const char *name) {
  char scale[2 * OM_NAME_SIZE], zero[2 * OM_NAME_SIZE];
  snprintf(scale, sizeof scale, "%s_scale", name);
  snprintf(zero, sizeof zero, "%s_zero", name);
  return decode_tensor(j, to, placed_named(j, name), placed_named(j, scale), placed_named(j, zero));
}
