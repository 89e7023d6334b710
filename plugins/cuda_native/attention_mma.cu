/* Attention's forward pass on the tensor cores, after FlashAttention-2 (Dao, 2023).
 *
 * Each warp takes its own rows past the keys, a step at a time, while the next step's keys and
 * values are on their way. Where there are too few tiles to fill the GPU, several blocks split a
 * tile's keys, and a second kernel merges their answers. */
#include "plugins/cuda_native/attention_tiles.cuh"

namespace {

template <int ITS_DEPTH, int WARPS, int ITS_WARP_ROWS, int ITS_KEYS> struct Shape {
  static constexpr int DEPTH = ITS_DEPTH, WARP_ROWS = ITS_WARP_ROWS, KEYS = ITS_KEYS;
  static constexpr int THREADS = WARPS * WARP, ROWS = WARPS * WARP_ROWS;
  using Queries = Tile<ROWS, DEPTH>;
  using Keys = Tile<KEYS, DEPTH>;
  static constexpr int STAGE_BYTES = 2 * Keys::BYTES, BYTES = Queries::BYTES + 2 * STAGE_BYTES;
};

/* With 32 rows to a warp, each fragment of k or v feeds four products, and shared memory keeps up
 * with the tensor cores. The longest heads leave registers for only 16. */
template <int DEPTH>
using Prefill = Shape<DEPTH, 4, DEPTH <= 128 ? 32 : 16, DEPTH <= 128 ? 64 : 32>;

/* Blocks of one warp never wait for each other, and each keeps a step's loads in flight. */
template <int DEPTH> using Decode = Shape<DEPTH, 1, 16, 32>;

/* Keys at a time, in a step whose scores need adjusting: registers have no room for a whole one. */
constexpr int PART = 32;

template <int ROWS, int DEPTH> struct Answers {
  static constexpr int OWN_ROWS = ROWS / 8;
  Sums<ROWS, DEPTH> sums;
  PartitionOp::Sum rows[OWN_ROWS]; /* with the totals of this lane's keys */

  __device__ Answers() {
#pragma unroll
    for (PartitionOp::Sum &row : rows)
      row = PartitionOp::zero();
  }

  /* Takes in some keys' scores and values. The peak is taken off before the scaling: fused, the two
   * leave the rounding error of a huge peak, which overflows. */
  template <om_dtype TYPE, int KEYS, class Values>
  __device__ void add(Sums<ROWS, KEYS> &scores, float unit, Values values) {
    float bits = unit * (float)M_LOG2E;
#pragma unroll
    for (int i = 0; i < OWN_ROWS; i++) {
      float peak = rows[i].peak;
#pragma unroll
      for (int j = 0; j < scores.OWN_COLUMNS; j++)
        peak = fmaxf(peak, scores(i, j));
      peak = fmaxf(peak, from_lane_xor(peak, 1));
      peak = fmaxf(peak, from_lane_xor(peak, 2));
      float shrink = fast_exp2((rows[i].peak - peak) * bits), total = 0;
#pragma unroll
      for (int j = 0; j < scores.OWN_COLUMNS; j++)
        total += scores(i, j) = fast_exp2((scores(i, j) - peak) * bits);
      rows[i] = {peak, rows[i].total * shrink + total};
#pragma unroll
      for (int j = 0; j < sums.OWN_COLUMNS; j++)
        sums(i, j) *= shrink;
    }
    sums.template add_weighted<TYPE>(scores, values);
  }

  template <om_dtype TYPE>
  __device__ void store(const Attention &job, const Seat &seat, int first_row) {
#pragma unroll
    for (int i = 0; i < OWN_ROWS; i++) {
      PartitionOp::Sum sum = {
          rows[i].peak,
          combine_in_warp(rows[i].total, {1, 4}, [](float a, float b) { return a + b; })};
      int row = first_row + sums.row(i);
      if (row < seat.rows && seat.splits == 1) {
        Row at = job.query_row(seat, row);
        sums.template store<TYPE>(i, job.y, job.y.at(at), job.width,
                                  job.finish_row(at, sum, sums.column(0) == 0), sum.total == 0);
      } else if (row < seat.rows) {
        int64_t partial = seat.first_partial + row * seat.splits + seat.place % seat.splits;
        if (sums.column(0) == 0)
          job.partial_totals[partial] = sum;
#pragma unroll
        for (int j = 0; j < sums.OWN_COLUMNS; j += 2)
          if (j / 2 * 8 < job.width)
            *(float2 *)(job.partial_sums + partial * job.width + sums.column(j)) =
                float2{sums(i, j), sums(i, j + 1)};
      }
    }
  }
};

/* A tile, and the block's share of the keys that it sees, in whole steps but for the last. */
struct Task {
  Seat seat;
  int first_row;
  Span keys;
};

template <class S> __device__ Task task_of_block(const Attention &job) {
  Seat seat = job.seat_of_block((int)blockIdx.x);
  /* Under a causal mask the last tiles are the longest, so they start first. */
  int first_row = (seat.tiles - 1 - seat.place / seat.splits) * S::ROWS;
  int first = job.keys_seen_by(seat, first_row).first,
      end = job.keys_seen_by(seat, (int)least(first_row + S::ROWS, seat.rows) - 1).end;
  int steps = (end - first + S::KEYS - 1) / S::KEYS, each = steps / seat.splits;
  auto start = [&](int split) {
    return (int)least(first + (split * each + least(split, steps % seat.splits)) * S::KEYS, end);
  };
  return {seat, first_row, {start(seat.place % seat.splits), start(seat.place % seat.splits + 1)}};
}

template <class S>
__device__ void fetch_step(const Attention &job, const Seat &seat, Span keys, char *stage) {
  auto fetch = [&](auto locate) {
    Copier<S::THREADS, S::KEYS> copier(keys.first, keys.end, locate);
    copier.start(typename S::Keys{stage}, job.k, job.depth);
    copier.start(typename S::Keys{stage + S::Keys::BYTES}, job.v, job.width);
  };
  if (keys.first < keys.end && job.page_size)
    fetch([&](int key) { return job.paged_row(seat, key); });
  else if (keys.first < keys.end)
    fetch([&](int key) { return job.unpaged_row(seat, key); });
  commit_copies();
}

/* Caps and masks the scores of the first of these keys. With `spans`, it hides those outside. */
template <int ROWS>
__device__ void adjust(Sums<ROWS, PART> &scores, const Attention &job, Span keys,
                       const int64_t *mask_rows, const Span *spans) {
  if (job.caps)
    scores.for_each([&](float &score, int, int) { score = job.capped(score); });
  job.with_mask([&](auto masked) {
    scores.for_each([&](float &score, int i, int j) {
      score = masked(score, mask_rows[scores.row(i)],
                     job.within(keys.first + scores.column(j), keys.end - 1));
    });
  });
  if (spans)
    scores.for_each([&](float &score, int i, int j) {
      score = spans[scores.row(i)].holds(keys.first + scores.column(j)) ? score : -INFINITY;
    });
}

template <om_dtype TYPE, class S>
__global__ void __launch_bounds__(S::THREADS)
    forward_kernel(const __grid_constant__ Attention job) {
  SHARED_DYNAMIC(shared);
  SHARED(Span, spans, S::ROWS);
  SHARED(int64_t, mask_rows, S::ROWS);
  const Task &task = for_the_block<Task>([&] { return task_of_block<S>(job); });
  const Seat &seat = task.seat;
  const Span &keys = task.keys;
  int own = (int)(threadIdx.x / WARP) * S::WARP_ROWS;
  typename S::Queries queries = {shared};
  auto stage = [&](int number) { return shared + queries.BYTES + number * S::STAGE_BYTES; };

  if (keys.first < keys.end)
    Copier<S::THREADS, S::ROWS>(task.first_row, seat.rows, [&](int row) {
      return job.query_row(seat, row);
    }).start(queries, job.q, job.depth);
  fetch_step<S>(job, seat, keys, stage(0));
  if (int i = (int)threadIdx.x; i < S::ROWS) {
    /* Spare rows repeat the last, and a warp that has only those sees nothing. */
    int row = (int)least(task.first_row + i, seat.rows - 1);
    spans[i] =
        task.first_row + i - i % S::WARP_ROWS < seat.rows ? job.keys_seen_by(seat, row) : Span{};
    mask_rows[i] = job.mask.at(job.query_row(seat, row));
  }

  Answers<S::WARP_ROWS, S::DEPTH> answers;
  for (int key = keys.first; key < keys.end; key += S::KEYS) {
    await_copies<0>();
    __syncthreads();
    int now = (int)((unsigned)(key - keys.first) / S::KEYS % 2);
    fetch_step<S>(job, seat, {key + S::KEYS, keys.end}, stage(now ^ 1));
    typename S::Keys k = {stage(now)}, v = {stage(now) + k.BYTES};
    auto sight_of = [&](int first, int count) {
      return Sight(spans[own], spans[own + S::WARP_ROWS - 1], first, first + count);
    };
    if (S::KEYS > PART && !job.caps && !job.masks && sight_of(key, S::KEYS).all) {
      Sums<S::WARP_ROWS, S::KEYS> scores;
      scores.template add_products<TYPE>(queries.from_row(own), k);
      answers.template add<TYPE>(scores, job.unit, v);
      continue;
    }
#pragma unroll 1
    for (int part = 0; part < S::KEYS; part += PART) {
      Sight sight = sight_of(key + part, PART);
      if (!sight.any)
        continue;
      Sums<S::WARP_ROWS, PART> scores;
      scores.template add_products<TYPE>(queries.from_row(own), k.from_row(part));
      adjust(scores, job, {key + part, keys.end}, mask_rows + own,
             sight.all ? nullptr : spans + own);
      answers.template add<TYPE>(scores, job.unit, v.from_row(part));
    }
  }
  answers.template store<TYPE>(job, seat, task.first_row + own);
}

template <class S> void launch_shape(Job &job, Attention &a) {
  /* Beside the tiles, a block has its task, two tables and the driver's KiB. */
  constexpr int ALL_BYTES = S::BYTES + sizeof(Task) + 16 * S::ROWS + 1024, MOST_THREADS = 256;
  job.require(ALL_BYTES - 1024 <= job.gpu.shared_bytes);
  int resident = (int)least((int64_t)job.gpu.shared_bytes / ALL_BYTES, MOST_THREADS / S::THREADS);
  while (next_runs(job, a)) {
    int64_t blocks = divide_runs(job, a, {.tile = S::ROWS, .resident = resident});
    job.launch(a.q.data.dtype == OM_F16 ? forward_kernel<OM_F16, S> : forward_kernel<OM_BF16, S>, a,
               blocks, S::THREADS, S::BYTES);
    launch_merge(job, a);
  }
}

/* Returns the most rows that a key head has. */
template <template <int> class S> int64_t launch_by_depth(Job &job) {
  Attention a = attention_of(job);
  int depth = require_tiles(job, a);
  int64_t queries = a.packed ? 0 : job.tensor("q").dims[2];
  for (int64_t item = 0; item < job.integer("batch"); item++)
    queries = most(queries, om_integers(job.problem, "query_lengths")[item]);
  (depth == 64    ? launch_shape<S<64>>
   : depth == 128 ? launch_shape<S<128>>
                  : launch_shape<S<256>>)(job, a);
  return queries * a.sharing;
}

} // namespace

/* Between one of decoding's tiles and one of prefill's, either may be the faster. */
void attention_mma_prefill(Job &job) {
  job.last_resort = launch_by_depth<Prefill>(job) <= Decode<64>::ROWS;
}

void attention_mma_decode(Job &job) {
  job.last_resort = launch_by_depth<Decode>(job) > Prefill<64>::ROWS;
}
