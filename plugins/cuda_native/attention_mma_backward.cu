/* Attention's backward pass on the tensor cores.
 *
 * One launch keeps a tile of rows and walks their keys, for dq. Another keeps a tile of keys and
 * walks the rows that see them, for dk and dv. Each rebuilds the weights, so there are seven
 * products where five would do; in return every sum has one owner, and needs no atomics. The second
 * is the first transposed, so they are one kernel. */
#include "plugins/cuda_native/attention_tiles.cuh"

namespace {

constexpr int THREADS = 128, KEPT = THREADS / WARP * PIECE;

template <int ITS_DEPTH> struct Shape {
  /* Registers hold a slab of both dk and dv. Each slab of a longer head has its own blocks. */
  static constexpr int DEPTH = ITS_DEPTH, SLAB = DEPTH < 128 ? DEPTH : 128, SLABS = DEPTH / SLAB;
  static constexpr int STEP = DEPTH <= 64 ? 64 : 32;
  using Kept = Tile<KEPT, DEPTH>;
  using Walked = Tile<STEP, DEPTH>;
  static constexpr int BYTES = 2 * Kept::BYTES + 4 * Walked::BYTES;
};

/* Starts to copy k and v, or else q and dy, into two tiles that lie one after the other. */
template <bool KEYS, int ROWS, int DEPTH>
__device__ void fetch(const Attention &job, const Seat &seat, Span span, Tile<ROWS, DEPTH> tile) {
  Copier<THREADS, ROWS> copier(span.first, span.end, [&](int i) {
    return KEYS ? job.unpaged_row(seat, i) : job.query_row(seat, i);
  });
  copier.start(tile, KEYS ? job.k : job.q, job.depth);
  copier.start(Tile<ROWS, DEPTH>{tile.bytes + tile.BYTES}, KEYS ? job.v : job.dy, job.width);
}

template <int ROWS>
__device__ void fetch_statistics(const Attention &job, const Seat &seat, Span rows,
                                 Statistics *to) {
  static_assert(2 * ROWS <= THREADS);
  if (int i = (int)threadIdx.x; i < 2 * ROWS)
    copy_async<4>((float *)to + i, (const float *)(job.statistics_of(seat) + rows.first) + i,
                  rows.first + i / 2 < rows.end);
}

/* Turns a step's products into weights, and the weights' gradients into the scores'. */
template <bool KEEPS_KEYS, class Step>
__device__ void weigh(const Attention &job, const Seat &seat, Span own, Span step,
                      const Statistics *statistics, Step &weights, Step &slopes) {
  auto of_row = [&](int i, int j) -> const Statistics & {
    return statistics[KEEPS_KEYS ? weights.column(j) : weights.row(i)];
  };
  slopes.for_each([&](float &slope, int i, int j) { slope -= of_row(i, j).delta; });
  if (job.caps)
    weights.for_each([&](float &score, int i, int j) {
      score = job.capped(score);
      slopes(i, j) *= fmaf(-score, score, 1);
    });
  job.with_mask([&](auto masked) {
    weights.for_each([&](float &score, int i, int j) {
      int mine = job.within(own.first + weights.row(i), own.end - 1),
          other = job.within(step.first + weights.column(j), step.end - 1);
      score = masked(score, job.mask.at(job.query_row(seat, KEEPS_KEYS ? other : mine)),
                     KEEPS_KEYS ? mine : other);
    });
  });
  weights.for_each([&](float &weight, int i, int j) {
    weight = fast_exp(fmaf(weight, job.unit, -of_row(i, j).lse));
    slopes(i, j) *= weight;
  });
}

/* A warp's slab of dq, or of dk and dv. Keys past the end get zeros. */
template <om_dtype TYPE, bool KEEPS_KEYS, class Gradient>
__device__ void store(const Attention &job, const Seat &seat, Span own, int slab,
                      Gradient &gradient, Gradient &value_gradient) {
#pragma unroll
  for (int i = 0; i < gradient.OWN_ROWS; i++) {
    int mine = own.first + gradient.row(i);
    if (mine >= (KEEPS_KEYS ? job.capacity : seat.rows))
      continue;
    Row row = KEEPS_KEYS ? job.unpaged_row(seat, mine) : job.query_row(seat, mine);
    const Heads &to = KEEPS_KEYS ? job.dk : job.dq;
    gradient.template store<TYPE>(i, to, to.at(row, slab), job.depth - slab, job.scale,
                                  mine >= own.end);
    if constexpr (KEEPS_KEYS)
      value_gradient.template store<TYPE>(i, job.dv, job.dv.at(row, slab), job.width - slab, 1,
                                          mine >= own.end);
  }
}

template <om_dtype TYPE, class S, bool KEEPS_KEYS>
__global__ void __launch_bounds__(THREADS) backward_kernel(const __grid_constant__ Attention job) {
  SHARED_DYNAMIC(shared);
  SHARED(Span, spans, KEPT);
  SHARED(Statistics, statistics, KEEPS_KEYS ? 2 * S::STEP : KEPT);
  const Seat &seat =
      for_the_block<Seat>([&] { return job.seat_of_block((int)blockIdx.x / S::SLABS); });
  /* Under a causal mask the first keys and the last rows have the longest walks, and start first.
   */
  int first = (KEEPS_KEYS ? seat.place : seat.tiles - 1 - seat.place) * KEPT,
      end = (int)least(first + KEPT, KEEPS_KEYS ? seat.keys : seat.rows);
  int own = (int)(threadIdx.x / WARP) * PIECE, slab = (int)blockIdx.x % S::SLABS * S::SLAB;
  auto span_of = [&](int i) {
    return KEEPS_KEYS ? job.rows_that_see(seat, i) : job.keys_seen_by(seat, i);
  };
  Span walk = first < end ? Span{span_of(first).first, span_of(end - 1).end} : Span{};
  auto kept = [&](int second) { return typename S::Kept{shared + second * S::Kept::BYTES}; };
  auto walked = [&](int stage, int second) {
    return
        typename S::Walked{shared + 2 * S::Kept::BYTES + (2 * stage + second) * S::Walked::BYTES};
  };
  auto fetch_step = [&](int from, int stage) {
    if (from < walk.end)
      fetch<!KEEPS_KEYS>(job, seat, {from, walk.end}, walked(stage, 0));
    if (from < walk.end && KEEPS_KEYS)
      fetch_statistics<S::STEP>(job, seat, {from, walk.end}, statistics + stage * S::STEP);
    commit_copies();
  };

  if (walk.first < walk.end)
    fetch<KEEPS_KEYS>(job, seat, {first, end}, kept(0));
  if (walk.first < walk.end && !KEEPS_KEYS)
    fetch_statistics<KEPT>(job, seat, {first, end}, statistics);
  fetch_step(walk.first, 0);
  if (int i = (int)threadIdx.x; i < KEPT) /* spare ones repeat the last, or leave a warp idle */
    spans[i] = first + i - i % PIECE < end ? span_of((int)least(first + i, end - 1)) : Span{};

  Sums<PIECE, S::SLAB> gradient, value_gradient;
  for (int at = walk.first, now = 0; at < walk.end; at += S::STEP, now ^= 1) {
    await_copies<0>();
    __syncthreads();
    fetch_step(at + S::STEP, now ^ 1);
    Sight sight(spans[own], spans[own + PIECE - 1], at, at + S::STEP);
    if (!sight.any)
      continue;
    Sums<PIECE, S::STEP> weights, slopes;
    weights.template add_products<TYPE>(kept(0).from_row(own), walked(now, 0));
    slopes.template add_products<TYPE>(kept(1).from_row(own), walked(now, 1));
    weigh<KEEPS_KEYS>(job, seat, {first + own, end}, {at, walk.end},
                      statistics + (KEEPS_KEYS ? now * S::STEP : own), weights, slopes);
    if (!sight.all)
      weights.for_each([&](float &weight, int i, int j) {
        if (!spans[own + weights.row(i)].holds(at + weights.column(j)))
          weight = slopes(i, j) = 0;
      });
    gradient.template add_weighted<TYPE>(slopes, walked(now, 0).from_element(slab));
    if constexpr (KEEPS_KEYS)
      value_gradient.template add_weighted<TYPE>(weights, walked(now, 1).from_element(slab));
  }

  store<TYPE, KEEPS_KEYS>(job, seat, {first + own, end}, slab, gradient, value_gradient);
}

template <class S, bool KEEPS_KEYS> void launch_side(Job &job, Attention &a) {
  int64_t tiles = divide_runs(job, a, {.tile = KEPT, .of_keys = KEEPS_KEYS});
  job.launch(a.q.data.dtype == OM_F16 ? backward_kernel<OM_F16, S, KEEPS_KEYS>
                                      : backward_kernel<OM_BF16, S, KEEPS_KEYS>,
             a, tiles * S::SLABS, THREADS, S::BYTES);
}

template <class S> void launch_shape(Job &job, Attention &a) {
  constexpr int TABLE_BYTES = 2 << 10;
  job.require(S::BYTES + TABLE_BYTES <= job.gpu.shared_bytes);
  launch_statistics(job, a);
  while (next_runs(job, a)) {
    launch_side<S, true>(job, a);
    launch_side<S, false>(job, a);
  }
}

} // namespace

void attention_mma_backward(Job &job) {
  Attention a = attention_of(job);
  int depth = require_tiles(job, a);
  (depth == 64    ? launch_shape<Shape<64>>
   : depth == 128 ? launch_shape<Shape<128>>
                  : launch_shape<Shape<256>>)(job, a);
}
