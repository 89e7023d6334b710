/* Attention's backward pass in f32, for any type, layout and size of head.
 *
 * A warp owns a slab of one row of dq, or of one key's dk and dv, and walks all that adds to it. At
 * each step a lane works out one pair of a row and a key, and then adds up a few elements. */
#include "plugins/cuda_native/attention.cuh"

namespace {

constexpr int THREADS = 128, WARPS = THREADS / WARP, PARTS = 4, SLAB = PARTS * WARP;

struct Pair {
  float weight, slope; /* the second is the gradient of the scaled product */
};

__device__ float dot(const Heads &a, Row of_a, const Heads &b, Row of_b, int elements) {
  float sum = 0;
  for (int element = 0; element < elements; element++)
    sum += a.load(of_a, element) * b.load(of_b, element);
  return sum;
}

__device__ void find_pair(Pair &pair, const Attention &job, const Seat &seat, int row, int key) {
  Row query = job.query_row(seat, row), slot = job.unpaged_row(seat, key);
  Statistics statistics = job.statistics_of(seat)[row];
  float score = dot(job.q, query, job.k, slot, job.depth),
        slope = dot(job.dy, query, job.v, slot, job.width) - statistics.delta;
  if (job.caps) {
    score = job.capped(score);
    slope *= fmaf(-score, score, 1);
  }
  job.with_mask([&](auto masked) { score = masked(score, job.mask.at(query), key); });
  float weight = fast_exp(fmaf(score, job.unit, -statistics.lse));
  pair = {weight, weight * slope};
}

__host__ __device__ int slabs_of(const Attention &job, bool of_keys) {
  return (int)divide_up(of_keys ? most(job.depth, job.width) : job.depth, SLAB);
}

template <bool OF_KEYS>
__global__ void __launch_bounds__(THREADS) plain_kernel(const __grid_constant__ Attention job) {
  SHARED(Pair, pairs, THREADS);
  int slabs = slabs_of(job, OF_KEYS), lane = (int)threadIdx.x % WARP,
      warp = (int)threadIdx.x / WARP;
  Seat seat = job.seat_of_block((int)blockIdx.x / slabs);
  int own = seat.place * WARPS + warp, first_element = (int)blockIdx.x % slabs * SLAB + lane;
  Span walk = own >= (OF_KEYS ? seat.keys : seat.rows) ? Span{}
              : OF_KEYS                                ? job.rows_that_see(seat, own)
                                                       : job.keys_seen_by(seat, own);

  float sums[PARTS] = {}, value_sums[PARTS] = {};
  for (int at = walk.first; at < walk.end; at += WARP) {
    if (int other = at + lane; other < walk.end)
      find_pair(pairs[threadIdx.x], job, seat, OF_KEYS ? other : own, OF_KEYS ? own : other);
    __syncwarp();
    for (int i = 0; i < least(WARP, walk.end - at); i++) {
      Pair pair = pairs[warp * WARP + i];
      Row row = OF_KEYS ? job.query_row(seat, at + i) : job.unpaged_row(seat, at + i);
#pragma unroll
      for (int part = 0; part < PARTS; part++) {
        int element = first_element + part * WARP;
        if (element < job.depth)
          sums[part] += pair.slope * (OF_KEYS ? job.q : job.k).load(row, element);
        if (OF_KEYS && element < job.width)
          value_sums[part] += pair.weight * job.dy.load(row, element);
      }
    }
    __syncwarp();
  }

  Row row = OF_KEYS ? job.unpaged_row(seat, own) : job.query_row(seat, own);
#pragma unroll
  for (int part = 0; part < PARTS && own < (OF_KEYS ? job.capacity : seat.rows); part++) {
    int element = first_element + part * WARP;
    if (element < job.depth)
      (OF_KEYS ? job.dk : job.dq).store(row, element, sums[part] * job.scale);
    if (OF_KEYS && element < job.width)
      job.dv.store(row, element, value_sums[part]);
  }
}

} // namespace

void attention_plain_backward(Job &job) {
  Attention a = attention_of(job);
  job.last_resort = true;
  launch_statistics(job, a);
  while (next_runs(job, a))
    for (bool of_keys : {false, true}) {
      int64_t tiles = divide_runs(job, a, {.tile = WARPS, .of_keys = of_keys});
      job.launch(of_keys ? plain_kernel<true> : plain_kernel<false>, a,
                 tiles * slabs_of(a, of_keys), THREADS);
    }
}
