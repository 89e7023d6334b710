/* The kernels for ops that sum along lines of a tensor, and then perhaps go along them again with
 * the result: reductions, norms, softmax and losses, along any axes and in any layout.
 *
 * A team of threads takes a line. Where a line's elements are neighbours in memory, so are the
 * team's threads, and a pack holds 4 or 8 of those elements. Where the lines are neighbours
 * instead, as channels are in NHWC, a pack holds an element each of 4 or 8 lines. If there are too
 * few lines to fill the GPU they are cut into slices, and the one launch becomes three: sum, merge
 * and apply. */
#pragma once

#include "plugins/cuda_native/line_op.cuh"
#include "plugins/cuda_native/lines_shape.cuh"

enum class Phase { WHOLE, SUM, APPLY };

template <class Op> struct Lines : LinesShape<Op::TENSORS> {
  using LinesShape<Op::TENSORS>::team, LinesShape<Op::TENSORS>::slices;
  Op op;
  Streams<Op::TENSORS> streams;
  Walk<Op::TENSORS> lines, positions;
  Phase phase;
  Op::Sum *sums; /* for each line, one for each slice; the first then becomes the total */

  __device__ bool is_summing() const {
    return Op::SUMMED && phase != Phase::APPLY;
  }
  __device__ bool is_applying() const {
    return Op::WRITTEN && phase != Phase::SUM;
  }

  struct Place {
    int64_t first_team;
    int slice;
  };

  /* The second pass starts where the first ended, on what the cache still holds. */
  __device__ Place place_of_block() const {
    unsigned block = phase == Phase::APPLY ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
    return {(int64_t)(block / slices) * team.teams(LINE_THREADS), (int)(block % slices)};
  }

  /* Threads past the last line look at that one. */
  __device__ Site<Op::TENSORS> site(int64_t index, bool leads) const {
    return {streams, lines(least(index, lines.count - 1)), leads};
  }

  /* What earlier launches have summed. */
  __device__ Op::Sum total(int64_t index) const {
    return Op::SUMMED && phase == Phase::APPLY ? sums[least(index, lines.count - 1) * slices]
                                               : op.zero();
  }

  __device__ void conclude(Op::Line &line, Op::Sum sum, const Site<Op::TENSORS> &site,
                           int64_t index, int slice) const {
    if (phase != Phase::SUM)
      op.finish(line, sum,
                Site<Op::TENSORS>{streams, site.at, site.leads && phase == Phase::WHOLE});
    else if (site.leads)
      sums[index * slices + slice] = sum;
  }
};

/* The tensors that a thread holds between the passes, and how many packs of each. */
template <class Op> constexpr unsigned HELD = Op::SUMMED ? Op::SUMMED : Op::READ;
template <class Op> constexpr int BATCH = HELD<Op> & (HELD<Op> - 1) ? 4 : 8;

/* A thread's share of a slice, which it goes through a batch of packs at a time. A pack spans LINES
 * lines, or else runs along one. */
template <class Op, int TYPE, int LINES> struct Share {
  static constexpr int N = Op::TENSORS, WIDTH = width_of(TYPE), RUN = WIDTH / LINES;
  using Values = float[Op::STREAMED];

  const Lines<Op> &job;
  Streams<N> streams;
  Offsets<N> start;
  int64_t first, end;
  int step;
  Fetched<Op::STREAMED> held[BATCH<Op>] = {};

  __device__ static Share of(const Lines<Op> &all, int64_t line, const Offsets<N> &at, int slice) {
    int64_t length = line < all.lines.count ? all.strip_length : 0;
    return {all,
            all.streams.template known<TYPE>(Op::SPREAD),
            at,
            slice * all.slice_length + all.team.member() * RUN,
            least((slice + 1) * all.slice_length, length),
            all.team.size * RUN};
  }

  __device__ Offsets<N> locate(int64_t position) const {
    Offsets<N> at = job.positions(position);
#pragma unroll
    for (int t = 0; t < Op::STREAMED; t++)
      at[t] += start[t];
    return at;
  }

  template <class Visit>
  __device__ void for_each_pack(int64_t position, Offsets<N> at, Visit visit) {
#pragma unroll
    for (int k = 0; k < BATCH<Op>; k++) {
      if (k > 0 && position >= job.positions.count)
        return;
      visit(held[k], position, at);
      position += job.strip_length;
#pragma unroll
      for (int t = 0; t < Op::STREAMED; t++)
        at[t] += job.strip_strides[t];
    }
  }

  __device__ void fetch(int64_t position, const Offsets<N> &corner) {
    for_each_pack(position, corner, [&](auto &packs, int64_t, const Offsets<N> &at) {
      streams.template fetch<WIDTH>(packs, at, HELD<Op>);
    });
  }

  __device__ void sum(Op::Sum (&sums)[LINES], const Op::Line (&lines)[LINES]) {
#pragma unroll
    for (auto &each : sums)
      each = job.op.zero();
#pragma unroll 1
    for (int64_t from = first; from < end; from += step) {
      fetch(from, locate(from));
      for_each_pack(from, {}, [&](auto &packs, int64_t, const Offsets<N> &at) {
        streams.template process<WIDTH>(packs, at, 0, [&](Values &values, int i) {
          job.op.add(sums[i % LINES], lines[i % LINES], values);
        });
      });
    }
  }

  /* It starts with the last batch, which `sum` may have left in the registers. */
  __device__ void apply(const Op::Line (&lines)[LINES], bool is_held) {
#pragma unroll 1
    for (int64_t from = first + ((end - 1 - first) & -step); from >= first;
         from -= step, is_held = false) {
      Offsets<N> corner = locate(from);
      if (!is_held)
        fetch(from, corner);
      for_each_pack(from, corner, [&](auto packs, int64_t position, const Offsets<N> &at) {
        streams.template fetch<WIDTH>(packs, at, Op::READ & ~HELD<Op>);
        streams.template process<WIDTH>(packs, at, Op::WRITTEN, [&](Values &values, int i) {
          job.op.apply(lines[i % LINES], values, position + i % RUN);
        });
      });
    }
  }
};

/* Each thread has one line. */
template <class Op, int TYPE>
__global__ void __launch_bounds__(LINE_THREADS, Op::BLOCKS)
    line_kernel(const __grid_constant__ Lines<Op> job) {
  const Op &op = job.op;
  auto [first, slice] = job.place_of_block();
  int64_t index = first + job.team.number();
  Site<Op::TENSORS> site = job.site(index, job.team.member() == 0);
  auto share = Share<Op, TYPE, 1>::of(job, index, site.at, slice);
  typename Op::Line line[] = {op.begin(site)};
  typename Op::Sum sum[] = {job.total(index)};
  if (job.is_summing()) {
    share.sum(sum, line);
    *sum = combine<LINE_THREADS>(*sum, job.team, [&](auto a, auto b) { return op.merge(a, b); });
  }
  if (index < job.lines.count)
    job.conclude(*line, *sum, site, index, slice);
  if (job.is_applying())
    share.apply(line, job.is_summing());
}

/* Each thread has a pack of lines. To begin or finish them the threads regroup, as crews that each
 * take one line, and hand the results over in shared memory. */
template <class Op, int TYPE>
__global__ void __launch_bounds__(LINE_THREADS, 2)
    pack_of_lines_kernel(const __grid_constant__ Lines<Op> job) {
  constexpr int LINES = width_of(TYPE);
  using Line = Op::Line;
  using Sum = Op::Sum;
  SHARED(Sum, parts, LINES * (LINE_THREADS + 1));
  SHARED_DYNAMIC(buffer);
  const Op &op = job.op;
  auto [first, slice] = job.place_of_block();
  first *= LINES;
  const Team crew = {1, (int)most(1, least(job.team.size / LINES, WARP))};
  auto for_each_line = [&](auto visit) {
#pragma unroll 1
    for (int own = crew.number(); own < job.team.stride * LINES; own += crew.teams(LINE_THREADS))
      visit(own, job.site(first + own, crew.member() == 0));
  };
  Line lines[LINES], *handed = (Line *)buffer;
  auto take_lines = [&] {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < LINES; i++)
      lines[i] = handed[job.team.number() * LINES + i];
  };
  int64_t index = first + job.team.number() * LINES;
  auto share = Share<Op, TYPE, LINES>::of(job, index, job.lines(index), slice);

  if (job.is_summing()) {
    for_each_line([&](int own, const auto &site) {
      Line line = op.begin(site);
      if (site.leads)
        handed[own] = line;
    });
    take_lines();
    Sum sums[LINES];
    share.sum(sums, lines);
#pragma unroll
    for (int i = 0; i < LINES; i++)
      parts[i * (LINE_THREADS + 1) + threadIdx.x] = sums[i];
    __syncthreads();
  }
  for_each_line([&](int own, const auto &site) {
    Sum sum = job.total(first + own);
    if (job.is_summing()) {
      const Sum *members = parts + own % LINES * (LINE_THREADS + 1) + own / LINES;
      for (int member = crew.member(); member < job.team.size; member += crew.size)
        sum = op.merge(sum, members[member * job.team.stride]);
      sum = combine_in_warp(sum, crew, [&](auto a, auto b) { return op.merge(a, b); });
    }
    if (!site.leads)
      return;
    Line line = op.begin(site);
    if (first + own < job.lines.count)
      job.conclude(line, sum, site, first + own, slice);
    handed[own] = line;
  });
  if (job.is_applying()) {
    take_lines();
    share.apply(lines, job.is_summing());
  }
}

/* A team merges one line's slices. */
template <class Op>
__global__ void __launch_bounds__(LINE_THREADS)
    merge_kernel(const __grid_constant__ Lines<Op> job) {
  int64_t index = (int64_t)blockIdx.x * job.team.teams(LINE_THREADS) + job.team.number();
  bool real = index < job.lines.count;
  Site<Op::TENSORS> site = job.site(index, true);
  typename Op::Line line = job.op.begin(site);
  typename Op::Sum sum = job.op.zero();
  for (int slice = job.team.member(); real && slice < job.slices; slice += job.team.size)
    sum = job.op.merge(sum, job.sums[index * job.slices + slice]);
  sum = combine<LINE_THREADS>(sum, job.team, [&](auto a, auto b) { return job.op.merge(a, b); });
  if (!real || job.team.member() != 0)
    return;
  job.sums[index * job.slices] = sum;
  job.op.finish(line, sum, site);
}

template <class Op>
void launch_lines(Job &job, const Op &op, const Tensor (&tensors)[Op::TENSORS],
                  const Walk<Op::TENSORS> &lines, const Walk<Op::TENSORS> &positions) {
  bool across =
      lines.rank && (!positions.rank || lines.axes[0].strides[0] < positions.axes[0].strides[0]);
  const auto &inner = across ? lines : positions;
  int type = across && !Op::PACKS_LINES
                 ? 0
                 : pack_type(tensors, Op::STREAMED, Op::SPREAD, inner, across ? positions : lines);
  auto kernel = type == OM_F32    ? line_kernel<Op, OM_F32>
                : type == OM_F16  ? line_kernel<Op, OM_F16>
                : type == OM_BF16 ? line_kernel<Op, OM_BF16>
                                  : line_kernel<Op, 0>;
  if constexpr (Op::PACKS_LINES)
    if (across && type)
      kernel = type == OM_F32   ? pack_of_lines_kernel<Op, OM_F32>
               : type == OM_F16 ? pack_of_lines_kernel<Op, OM_F16>
                                : pack_of_lines_kernel<Op, OM_BF16>;

  int packed_lines = across ? width_of(type) : 1;
  Lines<Op> all = {shape_lines(job.gpu, lines.count / packed_lines, positions,
                               width_of(type) / packed_lines, BATCH<Op>, across),
                   op,
                   streams_of(tensors, inner),
                   lines,
                   positions,
                   Phase::WHOLE};
  int64_t lines_in_block = (int64_t)LINE_THREADS / all.team.size * packed_lines;
  auto launch = [&] {
    job.launch(kernel, all, divide_up(lines.count, lines_in_block) * all.slices, LINE_THREADS,
               packed_lines > 1 ? lines_in_block * sizeof(typename Op::Line) : 0);
  };
  if (!Op::SUMMED || all.slices == 1)
    return launch();
  all.sums = job.scratch<typename Op::Sum>(lines.count * all.slices);
  all.phase = Phase::SUM;
  launch();
  Lines<Op> merging = all;
  merging.team = {1, power_of_two(all.slices, LINE_THREADS)};
  job.launch(merge_kernel<Op>, merging, divide_up(lines.count, LINE_THREADS / merging.team.size),
             LINE_THREADS);
  all.phase = Phase::APPLY;
  if (Op::WRITTEN)
    launch();
}

/* The lines run along this set of the first tensor's axes. */
template <class Op>
void launch_lines(Job &job, const Op &op, const Tensor (&tensors)[Op::TENSORS], unsigned along) {
  launch_lines(job, op, tensors, walk_over(tensors, ~along), walk_over(tensors, along));
}
