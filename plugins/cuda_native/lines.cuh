/* The kernel for ops that sum along lines of a tensor, and then perhaps go along them again with
 * the result: reductions, norms, softmax and losses, along any axes and in any layout.
 *
 * A team of threads takes a line. Where a line's elements are neighbours in memory, so are the
 * team's threads, and a pack holds 4 or 8 of those elements. Where the lines are neighbours
 * instead, as channels are in NHWC, a pack holds an element each of 4 or 8 lines. If there are too
 * few lines to fill the GPU they are cut into slices, and the one launch becomes three: sum, merge
 * and apply.
 *
 * An op derives from LineOp, and has:
 *
 *   STREAMED, TENSORS     its first tensors have a value per element, and the rest one per line
 *   SUMMED, READ, WRITTEN the sets of streamed tensors that `add` reads and `apply` reads and
 * writes Sum, zero(), merge(a, b) Line, begin(site)     what a thread keeps about a line add(sum,
 * line, values) finish(line, sum, site) apply(line, values, position) */
#pragma once

#include "plugins/cuda_native/data.cuh"
#include "plugins/cuda_native/team.cuh"

constexpr int LINE_THREADS = 256;

/* The defaults: a sum of floats, nothing kept about a line, and no second pass. */
struct LineOp {
  static constexpr unsigned READ = 0, WRITTEN = 0;
  static constexpr bool PACKS_LINES =
      true; /* false saves two kernels, if lines are seldom neighbours */
  using Sum = float;
  struct Line {};

  __device__ static float zero() {
    return 0;
  }
  __device__ static float merge(float a, float b) {
    return a + b;
  }
  template <class Site> __device__ static Line begin(const Site &) {
    return {};
  }
  template <class... Any> __device__ static void add(const Any &...) {}
  template <class... Any> __device__ static void finish(const Any &...) {}
  template <class... Any> __device__ static void apply(const Any &...) {}
};

/* For the backward passes of the norms, which sum a gradient and its product with something. */
struct PairOp : LineOp {
  struct Sum {
    float plain, weighted;
  };
  __device__ static Sum zero() {
    return {0, 0};
  }
  __device__ static Sum merge(Sum a, Sum b) {
    return {a.plain + b.plain, a.weighted + b.weighted};
  }
};

enum class Phase { WHOLE, SUM, APPLY };

template <class Op> struct Lines {
  Op op;
  Streams<Op::TENSORS> streams;
  Walk<Op::TENSORS> lines, positions;
  Team team;
  Phase phase;
  int slices;
  int64_t slice_length;
  Op::Sum *sums; /* for each line, one for each slice; the first then becomes the total */
};

/* A line's own elements. Many threads finish a line, and only one of them leads. */
template <int N> struct Site {
  const Streams<N> &streams;
  Offsets<N> at;
  bool leads;

  __device__ float load(int t) const {
    return streams.data[t].load(at[t]);
  }
  __device__ int64_t index(int t) const {
    return streams.data[t].template as<int64_t>(at[t]);
  }
  __device__ void store(int t, float value) const {
    if (leads)
      streams.data[t].store(at[t], value);
  }
  /* old * kept + value, which does not read the old one if none is kept. */
  __device__ void blend(int t, float kept, float value) const {
    if (leads)
      store(t, streams.read >> t & 1 ? load(t) * kept + value : value);
  }
};

/* Calls `visit(values, i, position)` on this thread's share of a slice, one fetch ahead. */
template <int WIDTH, int RUN, class Op, class Visit>
__device__ void traverse(const Lines<Op> &job, int64_t line, int slice, unsigned read,
                         unsigned written, Visit visit) {
  constexpr int N = Op::TENSORS;
  const Offsets<N> start = job.lines(line);
  auto locate = [&](int64_t position) {
    Offsets<N> at = job.positions(position);
#pragma unroll
    for (int t = 0; t < Op::STREAMED; t++)
      at[t] += start[t];
    return at;
  };
  int64_t position = slice * job.slice_length + job.team.member() * RUN;
  int64_t end = least((slice + 1) * job.slice_length, job.positions.count);
  if (position >= end)
    return;
  Offsets<N> next_at = locate(position);
  auto next = job.streams.template fetch<WIDTH, Op::STREAMED>(next_at, read);
#pragma unroll 1
  for (int step = job.team.size * RUN; position < end; position += step) {
    auto at = next_at;
    auto fetched = next;
    if (position + step < end) {
      next_at = locate(position + step);
      next = job.streams.template fetch<WIDTH, Op::STREAMED>(next_at, read);
    }
    job.streams.template process<WIDTH>(
        fetched, at, written, [&](float (&values)[Op::STREAMED], int i) {
          visit(values, RUN > 1 ? 0 : i, RUN > 1 ? position + i : position);
        });
  }
}

/* A pack spans LINES lines or RUN positions. At least one of the two is 1. */
template <class Op, int LINES, int RUN>
__global__ void __launch_bounds__(LINE_THREADS)
    lines_kernel(const __grid_constant__ Lines<Op> job) {
  using Values = float[Op::STREAMED];
  const Op &op = job.op;
  /* The second pass starts where the first ended, on what the cache still holds. */
  unsigned block = job.phase == Phase::APPLY ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  int slice = (int)(block % job.slices);
  int64_t first =
      ((int64_t)(block / job.slices) * (LINE_THREADS / job.team.size) + job.team.number()) * LINES;
  bool real = first < job.lines.count, leads = job.team.member() == 0;
  auto site = [&](int i, bool writes) {
    return Site<Op::TENSORS>{job.streams, job.lines(real ? first + i : 0), writes};
  };

  typename Op::Line lines[LINES];
  typename Op::Sum sums[LINES];
#pragma unroll
  for (int i = 0; i < LINES; i++) {
    lines[i] = op.begin(site(i, false));
    sums[i] = Op::SUMMED && job.phase == Phase::APPLY && real ? job.sums[(first + i) * job.slices]
                                                              : op.zero();
  }
  if (Op::SUMMED && job.phase != Phase::APPLY) {
    if (real)
      traverse<LINES * RUN, RUN>(
          job, first, slice, Op::SUMMED, 0,
          [&](Values &values, int i, int64_t) { op.add(sums[i], lines[i], values); });
#pragma unroll
    for (int i = 0; i < LINES; i++)
      sums[i] =
          combine<LINE_THREADS>(sums[i], job.team, [&](auto a, auto b) { return op.merge(a, b); });
  }
  if (!real)
    return;
#pragma unroll
  for (int i = 0; i < LINES; i++)
    if (job.phase != Phase::SUM)
      op.finish(lines[i], sums[i], site(i, leads && job.phase == Phase::WHOLE));
    else if (leads)
      job.sums[(first + i) * job.slices + slice] = sums[i];
  if (Op::WRITTEN && job.phase != Phase::SUM)
    traverse<LINES * RUN, RUN>(
        job, first, slice, Op::READ, Op::WRITTEN,
        [&](Values &values, int i, int64_t position) { op.apply(lines[i], values, position); });
}

/* A warp merges one line's slices. */
template <class Op>
__global__ void __launch_bounds__(LINE_THREADS)
    merge_kernel(const __grid_constant__ Lines<Op> job) {
  int64_t index = (int64_t)blockIdx.x * (LINE_THREADS / WARP) + threadIdx.x / WARP;
  if (index >= job.lines.count)
    return;
  typename Op::Sum *sums = job.sums + index * job.slices, sum = job.op.zero();
  for (int slice = (int)threadIdx.x % WARP; slice < job.slices; slice += WARP)
    sum = job.op.merge(sum, sums[slice]);
  sum = combine_in_warp(sum, {1, WARP}, [&](auto a, auto b) { return job.op.merge(a, b); });
  if (threadIdx.x % WARP)
    return;
  sums[0] = sum;
  Site<Op::TENSORS> site = {job.streams, job.lines(index), true};
  typename Op::Line line = job.op.begin(site);
  job.op.finish(line, sum, site);
}

struct LinesShape {
  Team team;
  int64_t blocks; /* for one slice of every line */
  int slices;
  int64_t slice_length;
};

/* Counts are in packs, of which `run` positions make one. */
inline LinesShape shape_lines(Gpu gpu, int64_t lines, int64_t length, int run, bool across) {
  constexpr int STEPS =
      8; /* for a thread: enough to pay for combining, and few enough to stay cached */
  int64_t wanted_blocks = 8 * gpu.multiprocessors;
  /* If the lines are too few to fill the GPU, each gets more threads. */
  int size = power_of_two(
      most(divide_up(length, STEPS), least(length, wanted_blocks * LINE_THREADS / 4 / lines)),
      LINE_THREADS);
  /* Neighbouring lines come at least 16 to a block, so that it reads whole cache lines. */
  if (across)
    size = (int)least(size, LINE_THREADS / power_of_two(lines, 16));
  LinesShape shape = {{across ? LINE_THREADS / size : 1, size},
                      divide_up(lines, LINE_THREADS / size)};
  int64_t steps = divide_up(length, size);
  /* Two more launches pay only for long lines. Slices are then short if the GPU is still idle. */
  int64_t slices =
      steps <= 2 * STEPS
          ? 1
          : most(least(wanted_blocks / shape.blocks, steps / (2 * STEPS)),
                 least(divide_up(wanted_blocks / 2, shape.blocks), steps / (STEPS / 2)));
  shape.slice_length = divide_up(steps, slices) * size * run;
  shape.slices = (int)divide_up(length * run, shape.slice_length);
  return shape;
}

template <class Op>
void launch_lines(Job &job, const Op &op, const Tensor (&tensors)[Op::TENSORS],
                  const Walk<Op::TENSORS> &lines, const Walk<Op::TENSORS> &positions) {
  bool across =
      lines.rank && (!positions.rank || lines.axes[0].strides[0] < positions.axes[0].strides[0]);
  const auto &inner = across ? lines : positions;
  int width = across && !Op::PACKS_LINES
                  ? 1
                  : pack_width(tensors, Op::STREAMED, inner, across ? positions : lines);
  auto kernel = width == 1   ? lines_kernel<Op, 1, 1>
                : width == 4 ? lines_kernel<Op, 1, 4>
                             : lines_kernel<Op, 1, 8>;
  if constexpr (Op::PACKS_LINES)
    if (across && width > 1)
      kernel = width == 4 ? lines_kernel<Op, 4, 1> : lines_kernel<Op, 8, 1>;

  int run = across ? 1 : width;
  LinesShape shape =
      shape_lines(job.gpu, lines.count / (width / run), positions.count / run, run, across);
  Lines<Op> arguments = {
      op,           streams_of(tensors, inner), lines, positions, shape.team, Phase::WHOLE,
      shape.slices, shape.slice_length};
  if (Op::SUMMED && shape.slices > 1) {
    arguments.sums = job.scratch<typename Op::Sum>(lines.count * shape.slices);
    arguments.phase = Phase::SUM;
    job.launch(kernel, arguments, shape.blocks * shape.slices, LINE_THREADS);
    job.launch(merge_kernel<Op>, arguments, divide_up(lines.count, LINE_THREADS / WARP),
               LINE_THREADS);
    arguments.phase = Phase::APPLY;
  }
  if (Op::WRITTEN || arguments.phase == Phase::WHOLE)
    job.launch(kernel, arguments, shape.blocks * shape.slices, LINE_THREADS);
}

/* The lines run along this set of the first tensor's axes. */
template <class Op>
void launch_lines(Job &job, const Op &op, const Tensor (&tensors)[Op::TENSORS], unsigned along) {
  launch_lines(job, op, tensors, walk_over(tensors, ~along), walk_over(tensors, along));
}
