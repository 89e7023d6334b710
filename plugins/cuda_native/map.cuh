/* The two kernels with a thread for each element, or for each pack of them. */
#pragma once

#include "plugins/cuda_native/data.cuh"

constexpr int MAP_THREADS = 256;

__device__ inline int64_t thread_in_grid() {
  return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

template <class Op, int N> struct Map {
  Op op;
  Streams<N> streams;
  Walk<N> walk;
};

template <class Op, int N, int WIDTH>
__global__ void __launch_bounds__(MAP_THREADS) map_kernel(const __grid_constant__ Map<Op, N> map) {
  int64_t index = thread_in_grid() * WIDTH;
  if (index >= map.walk.count)
    return;
  Offsets<N> at = map.walk(index);
  Fetched<N> fetched = {};
  map.streams.template fetch<WIDTH>(fetched, at, Op::READ);
  map.streams.template process<WIDTH>(fetched, at, Op::WRITTEN,
                                      [&](float (&values)[N], int) { map.op(values); });
}

/* Calls `op(values)` on each element, in the order that the first tensor stores them. Op::READ and
 * Op::WRITTEN are the sets of tensors that it may use. */
template <class Op, int N> void launch_map(Job &job, const Op &op, const Tensor (&tensors)[N]) {
  Walk<N> walk = walk_over(tensors);
  /* One long run is whole packs and then a few elements more. */
  int64_t body = walk.count / 8 * 8;
  if (walk.rank == 1 && body < walk.count && body > MAP_THREADS) {
    for (int64_t first : {(int64_t)0, body}) {
      Tensor part[N];
      for (int t = 0; t < N; t++) {
        part[t] = tensors[t].advanced(first * walk.axes[0].strides[t]);
        part[t].rank = 1;
        part[t].dims[0] = first ? walk.count - body : body;
        part[t].strides[0] = walk.axes[0].strides[t];
      }
      launch_map(job, op, part);
    }
    return;
  }
  int width = pack_width(tensors, N, walk, {});
  job.launch(width == 8   ? map_kernel<Op, N, 8>
             : width == 4 ? map_kernel<Op, N, 4>
                          : map_kernel<Op, N, 1>,
             {op, streams_of(tensors, walk), walk}, divide_up(walk.count / width, MAP_THREADS),
             MAP_THREADS);
}

template <class Op, int N> struct Each {
  Op op;
  Walk<N> walk;
};

template <class Op, int N>
__global__ void __launch_bounds__(MAP_THREADS)
    each_kernel(const __grid_constant__ Each<Op, N> each) {
  if (thread_in_grid() < each.walk.count)
    each.op(each.walk(thread_in_grid()));
}

/* For ops that find their own way about memory: calls `op(offsets)` at each element of the first.
 */
template <class Op, int N> void launch_each(Job &job, const Op &op, const Tensor (&tensors)[N]) {
  Walk<N> walk = walk_over(tensors);
  job.launch(each_kernel<Op, N>, {op, walk}, divide_up(walk.count, MAP_THREADS), MAP_THREADS);
}
