/* Attention with an online softmax (Milakov and Gimelshein, 2018; Dao et al., 2022), in f32.
 *
 * A block takes a tile of rows past the keys that they see, and no score leaves the chip. A lane
 * holds one key's scores for its warp's rows, and a few elements of each of their answers. Heads
 * longer than a slab are answered by several blocks, which each work out the scores. */
#include "plugins/cuda_native/attention.cuh"

namespace {

constexpr int THREADS = 128, OWN = 8; /* rows to a warp */
constexpr int TILE = WARP;            /* rows to a block, and keys to a step */
constexpr int DEPTH = 64, SLAB = 128; /* elements of a head: of q and k at a time, and of v */
constexpr int KEY_PITCH = DEPTH + 4;  /* so that the lanes' rows start in different banks */

/* Copies WIDTH elements from `first` on of TILE rows, with zeros past the ends. */
template <int WIDTH, class Locate>
__device__ void stage(float *tile, int pitch, const Heads &from, Locate locate, int rows, int first,
                      int elements) {
#pragma unroll 2
  for (int row = (int)threadIdx.x / WARP; row < TILE; row += THREADS / WARP) {
    int64_t start = row < rows ? from.at(locate(row), first) : 0;
#pragma unroll
    for (int part = 0; part < WIDTH / WARP; part++) {
      int element = part * WARP + (int)threadIdx.x % WARP;
      tile[row * pitch + element] = row < rows && first + element < elements
                                        ? from.data.load(start + element * from.element_stride)
                                        : 0;
    }
  }
}

__device__ void add_scores(float (&scores)[OWN], const float *queries, const float *key,
                           int depth) {
  for (int d = 0; d < depth; d += 4) {
    float4 k = *(const float4 *)(key + d);
#pragma unroll
    for (int i = 0; i < OWN; i++) {
      float4 q = *(const float4 *)(queries + i * DEPTH + d);
      scores[i] += q.x * k.x + q.y * k.y + q.z * k.z + q.w * k.w;
    }
  }
}

/* One row's state in one lane. */
struct Answer {
  float peak = -FLT_MAX, total = 0, sums[SLAB / WARP] = {};

  /* Takes in a step's scores, one from each lane, and returns this lane's weight. */
  __device__ float weigh(float score, float unit) {
    float higher = fmaxf(
        peak, combine_in_warp(score, {1, WARP}, [](float a, float b) { return fmaxf(a, b); }));
    float shrink = fast_exp((peak - higher) * unit), weight = fast_exp((score - higher) * unit);
    peak = higher;
    total = total * shrink + weight;
#pragma unroll
    for (float &sum : sums)
      sum *= shrink;
    return weight;
  }
};

/* A key that a row does not see is skipped, not given a weight of 0: its values may be NaN. */
__device__ void add_values(Answer (&answers)[OWN], const float *weights, const float *values,
                           Span step, const Span (&spans)[OWN]) {
  for (int key = 0; key < step.end - step.first; key++)
#pragma unroll
    for (int part = 0; part < SLAB / WARP; part++) {
      float value = values[key * SLAB + part * WARP];
#pragma unroll
      for (int i = 0; i < OWN; i++)
        if (spans[i].holds(step.first + key))
          answers[i].sums[part] += weights[key * OWN + i] * value;
    }
}

__device__ float score_of(const Attention &job, const Seat &seat, int row, int key, float product) {
  float score = job.caps ? job.capped(product) : product;
  job.with_mask(
      [&](auto masked) { score = masked(score, job.mask.at(job.query_row(seat, row)), key); });
  return score;
}

__global__ void __launch_bounds__(THREADS) online_kernel(const __grid_constant__ Attention job) {
  SHARED(float, queries, TILE *DEPTH);
  SHARED(float, keys, TILE *KEY_PITCH);
  SHARED(float, values, TILE *SLAB);
  SHARED(float, weights, THREADS *OWN);
  int slabs = (int)divide_up(job.width, SLAB), slab = (int)blockIdx.x % slabs * SLAB;
  int lane = (int)threadIdx.x % WARP, own = (int)threadIdx.x / WARP * OWN;
  const Seat seat = job.seat_of_block((int)blockIdx.x / slabs);
  int first = seat.place * TILE, rows = (int)least(TILE, seat.rows - first);
  Span walk = {job.keys_seen_by(seat, first).first, job.keys_seen_by(seat, first + rows - 1).end};
  Span spans[OWN];
#pragma unroll
  for (int i = 0; i < OWN; i++)
    spans[i] = own + i < rows ? job.keys_seen_by(seat, first + own + i) : Span{};

  Answer answers[OWN];
  for (int key = walk.first; key < walk.end; key += TILE) {
    auto query_row = [&](int i) { return job.query_row(seat, first + i); };
    auto key_row = [&](int i) { return job.key_row(seat, key + i); };
    float scores[OWN] = {};
    for (int d = 0; d < job.depth; d += DEPTH) {
      __syncthreads();
      if (key == walk.first || job.depth > DEPTH)
        stage<DEPTH>(queries, DEPTH, job.q, query_row, rows, d, job.depth);
      stage<DEPTH>(keys, KEY_PITCH, job.k, key_row, walk.end - key, d, job.depth);
      if (d == 0)
        stage<SLAB>(values, SLAB, job.v, key_row, walk.end - key, slab, job.width);
      __syncthreads();
      add_scores(scores, queries + own * DEPTH, keys + lane * KEY_PITCH,
                 (int)least(DEPTH, job.depth - d));
    }
#pragma unroll
    for (int i = 0; i < OWN; i++)
      weights[threadIdx.x * OWN + i] = answers[i].weigh(
          spans[i].holds(key + lane) ? score_of(job, seat, first + own + i, key + lane, scores[i])
                                     : -INFINITY,
          job.unit);
    __syncwarp();
    add_values(answers, weights + own * WARP, values + lane,
               {key, (int)least(key + TILE, walk.end)}, spans);
  }

#pragma unroll
  for (int i = 0; i < OWN; i++) {
    float total =
        combine_in_warp(answers[i].total, {1, WARP}, [](float a, float b) { return a + b; });
    if (own + i >= rows)
      continue;
    Row row = job.query_row(seat, first + own + i);
    float factor = job.finish_row(row, {answers[i].peak, total}, slab + lane == 0);
#pragma unroll
    for (int part = 0; part < SLAB / WARP; part++)
      if (int element = slab + part * WARP + lane; element < job.width)
        job.y.store(row, element, total == 0 ? 0 : answers[i].sums[part] * factor);
  }
}

} // namespace

void attention_online(Job &job) {
  Attention a = attention_of(job);
  job.last_resort = a.q.data.dtype != OM_F32;
  while (next_runs(job, a)) {
    int64_t tiles = divide_runs(job, a, {.tile = TILE});
    job.launch(online_kernel, a, tiles * divide_up(a.width, SLAB), THREADS);
  }
}
