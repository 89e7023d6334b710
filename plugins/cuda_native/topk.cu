/* The k largest or smallest of each line. A warp goes over its line k times, which suits a small k.
 */
#include "plugins/cuda_native/data.cuh"
#include "plugins/cuda_native/team.cuh"

namespace {

constexpr int THREADS = 128;

enum { X, Y, INDICES, TENSORS };

struct Selection {
  Data x, y, indices;
  Walk<TENSORS> lines;
  Offsets<TENSORS> strides;
  int64_t k;
  unsigned length;
  bool largest;

  /* No two elements have the same, and the one that comes first in the result has the highest. */
  __device__ uint64_t rank_of(float value, unsigned position) const {
    unsigned bits = __float_as_uint(value);
    unsigned order = value != value ? ~0U : bits >> 31 ? ~bits : bits | 1U << 31;
    return (uint64_t)(largest ? order : ~order) << 32 | (length - position);
  }
};

__global__ void __launch_bounds__(THREADS) select_kernel(const __grid_constant__ Selection job) {
  int64_t line = (int64_t)blockIdx.x * (THREADS / WARP) + threadIdx.x / WARP;
  if (line >= job.lines.count)
    return;
  Offsets<TENSORS> at = job.lines(line);
  uint64_t last = UINT64_MAX;
  for (int64_t place = 0; place < job.k; place++) {
    uint64_t best = 0;
#pragma unroll 4
    for (unsigned i = threadIdx.x % WARP; i < job.length; i += WARP) {
      uint64_t rank = job.rank_of(job.x.load(at[X] + i * job.strides[X]), i);
      best = rank < last && rank > best ? rank : best;
    }
    last = combine_in_warp(best, {1, WARP}, [](uint64_t a, uint64_t b) { return a > b ? a : b; });
    if (threadIdx.x % WARP == 0) {
      unsigned position = job.length - (unsigned)last;
      job.y.store(at[Y] + place * job.strides[Y], job.x.load(at[X] + position * job.strides[X]));
      job.indices.as<int64_t>(at[INDICES] + place * job.strides[INDICES]) = position;
    }
  }
}

void topk(Job &job) {
  int axis = (int)job.integer("axis");
  Tensor x = job.tensor("x"), y = job.tensor("y"), indices = job.tensor("indices");
  job.require(x.dims[axis] <= INT32_MAX, "topk needs an axis shorter than 2^31");
  Selection selection = {Data::of(x),
                         Data::of(y),
                         Data::of(indices),
                         walk_over({x, y, indices}, ~set_of(axis)),
                         {{x.strides[axis], y.strides[axis], indices.strides[axis]}},
                         y.dims[axis],
                         (unsigned)x.dims[axis],
                         job.integer("largest") != 0};
  job.launch(select_kernel, selection, divide_up(selection.lines.count, THREADS / WARP), THREADS);
}

} // namespace

const Algorithm topk_algorithms[] = {{"topk", "select", topk}, {}};
