/* Attention with an online softmax (Milakov and Gimelshein, 2018; Dao et al., 2022), in f32.
 *
 * A block takes a tile of queries past every tile of keys, and no score leaves the chip. A lane
 * holds one key's scores for its warp's queries, and a few elements of each of their answers. Heads
 * longer than a slab are answered by several blocks, which each work out the scores. */
#include "plugins/cuda_native/functions.cuh"

namespace {

constexpr int THREADS = 128, OWN = 8; /* queries to a warp */
constexpr int TILE = WARP;            /* queries to a block, and keys to a step */
constexpr int DEPTH = 64, SLAB = 128; /* elements of a head: of q and k at a time, and of v */
constexpr int KEY_PITCH = DEPTH + 4;  /* so that the lanes' rows start in different banks */

struct Heads {
  Data data;
  int64_t strides[4], length;

  static Heads of(const Tensor &t) {
    return {Data::of(t), {t.strides[0], t.strides[1], t.strides[2], t.strides[3]}, t.dims[2]};
  }

  __device__ int64_t at(int64_t item, int64_t head, int64_t row, int64_t element) const {
    return item * strides[0] + head * strides[1] + row * strides[2] + element * strides[3];
  }
};

struct Attention {
  Heads q, k, v, y;
  int64_t depth;
  int heads, sharing, tiles, slabs;
  float scale;
  bool causal;
};

/* Copies TILE rows of WIDTH elements from the corner at `start`, with zeros past the ends. */
template <int WIDTH>
__device__ void stage(float *tile, int pitch, const Heads &from, int64_t start, int64_t rows,
                      int64_t elements) {
#pragma unroll 4
  for (int i = (int)threadIdx.x; i < TILE * WIDTH; i += THREADS) {
    int row = i / WIDTH, element = i % WIDTH;
    tile[row * pitch + element] =
        row < rows && element < elements ? from.data.load(start + from.at(0, 0, row, element)) : 0;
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

/* One query's state in one lane. */
struct Answer {
  float peak = -FLT_MAX, total = 0, sums[SLAB / WARP] = {};

  /* Takes in a step's scores, one from each lane, and returns this lane's weight. */
  __device__ float weigh(float score) {
    float higher = fmaxf(
        peak, combine_in_warp(score, {1, WARP}, [](float a, float b) { return fmaxf(a, b); }));
    float shrink = fast_exp(peak - higher), weight = fast_exp(score - higher);
    peak = higher;
    total = total * shrink + weight;
#pragma unroll
    for (float &sum : sums)
      sum *= shrink;
    return weight;
  }
};

/* A masked key is skipped, not given a weight of 0: its values may be NaN. */
__device__ void add_values(Answer (&answers)[OWN], const float *weights, const float *values,
                           int keys, int64_t first_sees) {
  for (int key = 0; key < keys; key++)
#pragma unroll
    for (int part = 0; part < SLAB / WARP; part++) {
      float value = values[key * SLAB + part * WARP];
#pragma unroll
      for (int i = 0; i < OWN; i++)
        if (key < first_sees + i)
          answers[i].sums[part] += weights[key * OWN + i] * value;
    }
}

__global__ void __launch_bounds__(THREADS) attention_kernel(const __grid_constant__ Attention job) {
  SHARED(float, queries, TILE *DEPTH);
  SHARED(float, keys, TILE *KEY_PITCH);
  SHARED(float, values, TILE *SLAB);
  SHARED(float, weights, THREADS *OWN);
  int block = (int)blockIdx.x, lane = (int)threadIdx.x % WARP, own = (int)threadIdx.x / WARP * OWN;
  int64_t slab = block % job.slabs * SLAB, first = (int64_t)(block / job.slabs % job.tiles) * TILE;
  int head = block / job.slabs / job.tiles % job.heads,
      item = block / job.slabs / job.tiles / job.heads;
  int64_t end = job.causal ? least(job.k.length, first + TILE) : job.k.length;

  Answer answers[OWN];
  for (int64_t key = 0; key < end; key += TILE) {
    float scores[OWN] = {};
    for (int64_t d = 0; d < job.depth; d += DEPTH) {
      __syncthreads();
      if (key == 0 || job.depth > DEPTH)
        stage<DEPTH>(queries, DEPTH, job.q, job.q.at(item, head, first, d), job.q.length - first,
                     job.depth - d);
      stage<DEPTH>(keys, KEY_PITCH, job.k, job.k.at(item, head / job.sharing, key, d), end - key,
                   job.depth - d);
      if (d == 0)
        stage<SLAB>(values, SLAB, job.v, job.v.at(item, head / job.sharing, key, slab), end - key,
                    job.depth - slab);
      __syncthreads();
      add_scores(scores, queries + own * DEPTH, keys + lane * KEY_PITCH,
                 (int)least(DEPTH, job.depth - d));
    }
    int64_t first_sees = job.causal ? first + own + 1 - key : TILE;
#pragma unroll
    for (int i = 0; i < OWN; i++)
      weights[threadIdx.x * OWN + i] = answers[i].weigh(
          key + lane < end && lane < first_sees + i ? scores[i] * job.scale : -INFINITY);
    __syncwarp();
    add_values(answers, weights + own * WARP, values + lane, (int)least(TILE, end - key),
               first_sees);
  }

#pragma unroll
  for (int i = 0; i < OWN; i++) {
    float total =
        combine_in_warp(answers[i].total, {1, WARP}, [](float a, float b) { return a + b; });
#pragma unroll
    for (int part = 0; part < SLAB / WARP; part++)
      if (int64_t element = slab + part * WARP + lane;
          first + own + i < job.q.length && element < job.depth)
        job.y.data.store(job.y.at(item, head, first + own + i, element),
                         answers[i].sums[part] / total);
  }
}

void attention(Job &job) {
  Tensor q = job.tensor("q"), k = job.tensor("k");
  int64_t tiles = divide_up(q.dims[2], TILE), slabs = divide_up(q.dims[3], SLAB);
  Attention arguments = {
      Heads::of(q), Heads::of(k),      Heads::of(job.tensor("v")),   Heads::of(job.tensor("y")),
      q.dims[3],    (int)q.dims[1],    (int)(q.dims[1] / k.dims[1]), (int)tiles,
      (int)slabs,   job.real("scale"), job.integer("causal") != 0};
  job.launch(attention_kernel, arguments, q.dims[0] * q.dims[1] * tiles * slabs, THREADS);
}

} // namespace

const Algorithm attention_algorithms[] = {{"attention.fwd", "online", attention}, {}};
