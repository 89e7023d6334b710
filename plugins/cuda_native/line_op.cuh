/* What an op supplies to the kernels in lines.cuh. It derives from LineOp, and has:
 *
 * - STREAMED, TENSORS: its first tensors have a value per element, and the rest one per line;
 * - SUMMED, READ, WRITTEN: the streamed tensors that `add` reads, and `apply` reads and writes;
 * - SPREAD: those that usually have one value for a whole pack;
 * - Sum, with zero() and merge(a, b);
 * - Line, with begin(site): what a thread keeps about a line;
 * - add(sum, line, values), finish(line, sum, site) and apply(line, values, position).
 */
#pragma once

#include "plugins/cuda_native/data.cuh"

/* The defaults: a sum of floats, nothing kept about a line, and no second pass. */
struct LineOp {
  static constexpr unsigned READ = 0, WRITTEN = 0, SPREAD = 0;
  /* False saves three kernels, if lines are seldom neighbours. */
  static constexpr bool PACKS_LINES = true;
  static constexpr int BLOCKS = 2; /* that a multiprocessor must have the registers for */
  using Sum = float;
  struct Line {};

  __device__ static float zero() {
    return 0;
  }
  __device__ static float merge(float a, float b) {
    return a + b;
  }
  template <class Site> __device__ static Line begin(const Site &) {
    return {};
  }
  template <class... Any> __device__ static void add(const Any &...) {}
  template <class... Any> __device__ static void finish(const Any &...) {}
  template <class... Any> __device__ static void apply(const Any &...) {}
};

/* For the backward passes of the norms, which sum a gradient and its product with something. */
struct PairOp : LineOp {
  struct Sum {
    float plain, weighted;
  };
  __device__ static Sum zero() {
    return {0, 0};
  }
  __device__ static Sum merge(Sum a, Sum b) {
    return {a.plain + b.plain, a.weighted + b.weighted};
  }
};

/* A line's own elements. Many threads finish a line, and only one of them leads. */
template <int N> struct Site {
  const Streams<N> &streams;
  Offsets<N> at;
  bool leads;

  __device__ float load(int t) const {
    return streams.data[t].load(at[t]);
  }
  __device__ int64_t index(int t) const {
    return streams.data[t].template as<int64_t>(at[t]);
  }
  __device__ void store(int t, float value) const {
    if (leads)
      streams.data[t].store(at[t], value);
  }
  /* old * kept + value, which does not read the old one if none is kept. */
  __device__ void blend(int t, float kept, float value) const {
    if (leads)
      store(t, streams.read >> t & 1 ? load(t) * kept + value : value);
  }
};
