/* From a flat index to an offset in each of several strided tensors. */
#pragma once

#include "plugins/cuda_native/job.cuh"

/* Division by multiplication (Granlund and Montgomery, 1994), for dividends below 2^63. */
struct Divider {
  uint64_t magic;
  int shift;

  static Divider by(int64_t divisor) {
    int shift = divisor > 1 ? 64 - __builtin_clzll(divisor - 1) : 0;
    __uint128_t excess = ((__uint128_t)1 << shift) - divisor;
    return {(uint64_t)((excess << 64) / divisor) + 1, shift};
  }

  __device__ int64_t operator()(int64_t dividend) const {
    return (int64_t)((__umul64hi(dividend, magic) + dividend) >> shift);
  }
};

template <int N> struct Offsets {
  int64_t of[N];

  __host__ __device__ int64_t &operator[](int tensor) {
    return of[tensor];
  }
  __host__ __device__ int64_t operator[](int tensor) const {
    return of[tensor];
  }
};

/* A set of axes that N tensors share, the innermost first. With none it has one place. */
template <int N> struct Walk {
  struct Axis {
    int64_t size;
    Offsets<N> strides;
    Divider divider;
  };
  int rank = 0;
  int64_t count = 1;
  Axis axes[OM_MAX_RANK] = {{1}};

  /* Puts an axis where the first tensor's stride says. Among equals, the later is the inner. */
  void add(int64_t size, const Offsets<N> &strides) {
    if (size == 1)
      return;
    int at = rank++;
    for (; at > 0 && axes[at - 1].strides[0] >= strides[0]; at--)
      axes[at] = axes[at - 1];
    axes[at] = {size, strides, Divider::by(most(size, 1))};
    count *= size;
  }

  /* The same places in the same order, over as few axes as can be. */
  Walk merged() const {
    Walk fewer = *this;
    fewer.rank = rank > 0;
    for (int axis = 1; axis < rank; axis++) {
      Axis &inner = fewer.axes[fewer.rank - 1];
      bool continues = true;
      for (int t = 0; t < N; t++)
        continues = continues && axes[axis].strides[t] == inner.strides[t] * inner.size;
      if (continues) {
        inner.size *= axes[axis].size;
        inner.divider = Divider::by(most(inner.size, 1));
      } else {
        fewer.axes[fewer.rank++] = axes[axis];
      }
    }
    return fewer;
  }

  /* Whether every step of this tensor from axis `first` on is whole packs. */
  bool steps_in_packs(int tensor, int width, int first = 0) const {
    for (int axis = first; axis < rank; axis++)
      if (axes[axis].strides[tensor] % width)
        return false;
    return true;
  }

  /* Whether its innermost axis is a dense run of whole packs, too. */
  bool runs_in_packs(int tensor, int width) const {
    return axes[0].strides[tensor] == 1 && axes[0].size % width == 0 &&
           steps_in_packs(tensor, width, 1);
  }

  /* The compiler drops the arithmetic for offsets that go unused. */
  __device__ Offsets<N> operator()(int64_t index) const {
    Offsets<N> at = {};
    if (rank <= 1) {
      move(at, 0, index);
      return at;
    }
    int axis = 0;
#pragma unroll 1
    for (; axis < rank - 1; axis++) {
      int64_t outer = axes[axis].divider(index);
      move(at, axis, index - outer * axes[axis].size);
      index = outer;
    }
    move(at, axis, index);
    return at;
  }

  __device__ void move(Offsets<N> &at, int axis, int64_t steps) const {
#pragma unroll
    for (int t = 0; t < N; t++)
      at[t] += steps * axes[axis].strides[t];
  }
};

/* Over those of the first tensor's axes that are in the set. The other tensors broadcast to it. */
template <int N> Walk<N> walk_over(const Tensor (&tensors)[N], unsigned axis_set = ~0U) {
  Walk<N> walk;
  for (int axis = 0; axis < tensors->rank; axis++) {
    Offsets<N> strides;
    for (int t = 0; t < N; t++)
      strides[t] = tensors[t].stride_within(tensors->rank, axis);
    if (axis_set >> axis & 1)
      walk.add(tensors->dims[axis], strides);
  }
  return walk.merged();
}
