/* The first step of attention's backward pass: each row's lse, and its sum of dy * y. */
#include "plugins/cuda_native/attention.cuh"

namespace {

constexpr int THREADS = 256, TEAM = 16, ROWS = THREADS / TEAM;

__global__ void __launch_bounds__(THREADS)
    statistics_kernel(const __grid_constant__ Attention job) {
  Seat seat = job.seat_of_block((int)blockIdx.x);
  int row = seat.place * ROWS + (int)threadIdx.x / TEAM, member = (int)threadIdx.x % TEAM;
  Row at = job.query_row(seat, (int)least(row, seat.rows - 1));
  float delta = 0;
#pragma unroll 4
  for (int element = member; element < job.width; element += TEAM)
    delta += job.dy.load(at, element) * job.y.load(at, element);
  delta = combine_in_warp(delta, {1, TEAM}, [](float a, float b) { return a + b; });
  if (row < seat.rows && member == 0) {
    float lse = job.lse.load(at);
    job.statistics_of(seat)[row] = {lse == -INFINITY ? INFINITY : lse, delta};
  }
}

} // namespace

void launch_statistics(Job &job, Attention &a) {
  a.statistics = job.scratch<Statistics>(job.tensor("lse").count());
  for (Attention part = a; next_runs(job, part);) {
    int64_t blocks = divide_runs(job, part, {.tile = ROWS});
    job.launch(statistics_kernel, part, blocks, THREADS);
  }
}
