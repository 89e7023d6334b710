/* Joins the answers that the splits of a row's keys gave, in an order that never changes. */
#include "plugins/cuda_native/attention.cuh"

namespace {

/* A lane takes a pack of elements, and the warps share out the splits. */
constexpr int THREADS = 256, WARPS = THREADS / WARP, PACK = 4, SLAB = WARP * PACK;

struct Answer {
  PartitionOp::Sum sum;
  float sums[PACK];
};

__global__ void __launch_bounds__(THREADS) merge_kernel(const __grid_constant__ Attention job) {
  int slabs = (int)divide_up(job.width, SLAB), index = (int)blockIdx.x / slabs;
  int element = (int)blockIdx.x % slabs * SLAB + (int)threadIdx.x % WARP * PACK;
  const Run &run = job.run_with(&Run::first_merged, index);
  Seat seat = job.seat_in(run, index - run.first_merged, run.queries * job.sharing);
  auto merge = [&](Answer a, Answer b) {
    float peak = fmaxf(a.sum.peak, b.sum.peak), of_a = fast_exp((a.sum.peak - peak) * job.unit),
          of_b = fast_exp((b.sum.peak - peak) * job.unit);
    Answer both = {{peak, a.sum.total * of_a + b.sum.total * of_b}};
#pragma unroll
    for (int i = 0; i < PACK; i++)
      both.sums[i] = a.sums[i] * of_a + b.sums[i] * of_b;
    return both;
  };

  Answer all = {PartitionOp::zero()};
#pragma unroll 4
  for (int split = (int)threadIdx.x / WARP; split < seat.splits; split += WARPS) {
    int64_t partial = seat.first_partial + seat.place * seat.splits + split;
    float4 pack = *(const float4 *)(job.partial_sums + partial * job.width +
                                    least(element, job.width - PACK));
    all = merge(all, {job.partial_totals[partial], {pack.x, pack.y, pack.z, pack.w}});
  }
  all = combine<THREADS>(all, {WARP, WARPS}, merge);
  if (threadIdx.x >= WARP || element >= job.width)
    return;
  Row row = job.query_row(seat, seat.place);
  float factor = job.finish_row(row, all.sum, element == 0);
#pragma unroll
  for (int i = 0; i < PACK; i++)
    job.y.store(row, element + i, all.sum.total == 0 ? 0 : all.sums[i] * factor);
}

} // namespace

void launch_merge(Job &job, const Attention &a) {
  job.launch(merge_kernel, a, a.runs[a.run_count].first_merged * divide_up(a.width, SLAB), THREADS);
}
