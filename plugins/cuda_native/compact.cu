#include "plugins/cuda_native/compact.cuh"

namespace {

/* How far a side moves one of the offsets, toward this sign. */
int64_t reach(const Side &side, int moved, int sign) {
  int64_t total = 0;
  for (int axis = 0; axis < side.rank; axis++)
    total += most(0, sign * side.axes[axis].strides[moved]) * most(0, side.axes[axis].size - 1);
  return total;
}

/* `weights` pack the three coordinates into a word. */
Walk<4> packed(const Side &side, const int64_t (&weights)[3]) {
  Walk<4> walk = {side.rank, side.count};
  for (int axis = 0; axis < side.rank; axis++) {
    const Offsets<MOVED> &strides = side.axes[axis].strides;
    walk.axes[axis] = {side.axes[axis].size,
                       {{strides[A], strides[B], strides[C], strides[BIAS]}},
                       side.axes[axis].divider};
    for (int i = 0; i < 3; i++)
      walk.axes[axis].strides[Compact::WORD] += weights[i] * strides[PLACE + i];
  }
  return walk.merged();
}

Factor factor_of(const Tensor &tensor, int64_t origin) {
  return {Data::of(tensor), {(unsigned)origin, Factor::TAIL_ORIGIN}, 1, Factor::TAIL_ORIGIN};
}

} // namespace

Compact compact(Job &job, const Product &p, const Output &output) {
  /* The data gradient takes its taps backward, and offsets are never negative. */
  int64_t behind = reach(p.terms, B, -1);
  Factor a = factor_of(p.tensors[A], p.a_origin),
         b = factor_of(p.tensors[B].advanced(-behind), behind);
  int64_t weights[3] = {}, bits = Factor::TAIL_BITS;
  for (int axis = 0; axis < 3 && p.terms.count; axis++) {
    int64_t lowest = p.origin[axis],
            highest = lowest + reach(p.rows, PLACE + axis, 1) + reach(p.terms, PLACE + axis, 1);
    if (lowest >= 0 && highest < p.limits[axis])
      continue;
    int width = 65 - __builtin_clzll(most(1, most(highest, p.limits[axis] - lowest - 1)));
    if (!job.require(bits + width <= 32))
      break;
    weights[axis] = (int64_t)1 << bits;
    bits += width;
    a.top_bits |= 1U << (bits - 1);
    a.origin.place += (unsigned)(lowest * weights[axis]) + (1U << (bits - 1));
    a.limits += (unsigned)(p.limits[axis] * weights[axis]);
  }
  job.require(p.a_origin + reach(p.rows, A, 1) + reach(p.terms, A, 1) <= UINT32_MAX &&
              behind + reach(p.columns, B, 1) + reach(p.terms, B, 1) <= UINT32_MAX &&
              most(p.terms.count, most(p.rows.count, p.columns.count)) <= INT32_MAX / 2);
  Offsets<4> column_strides = packed(p.columns, weights).axes[0].strides;
  return {a,
          b,
          output,
          packed(p.groups, weights),
          packed(p.rows, weights),
          packed(p.terms, weights),
          (int)p.columns.count,
          column_strides};
}
