/* Layer norm, and RMS norm, which is the same with no mean and no shift. */
#include "plugins/cuda_native/functions.cuh"

namespace {

unsigned normalised_axes(const Job &job) {
  return ~0U << (job.tensor("x").rank - job.tensor("scale").rank);
}

template <class Base> struct Normalising : Base {
  enum { X, Y, SCALE, SHIFT, MEAN, RSTD };
  static constexpr int STREAMED = 4, TENSORS = 6;
  static constexpr unsigned SUMMED = set_of(X), READ = set_of(X, SCALE, SHIFT), WRITTEN = set_of(Y);
  static constexpr bool PACKS_LINES = false;
  static constexpr int BLOCKS = 3; /* to hide the wait for the weights */
  float count, eps;

  struct Line {
    float mean, rstd;
  };

  __device__ static Line begin(const Site<TENSORS> &) {
    return {};
  }

  __device__ void settle(Line &line, float mean, float squares, const Site<TENSORS> &site) const {
    line = {mean, rsqrtf(squares / count + eps)};
    site.store(MEAN, mean);
    site.store(RSTD, line.rstd);
  }

  __device__ static void apply(Line line, float *v, int64_t) {
    v[Y] = (v[X] - line.mean) * line.rstd * v[SCALE] + v[SHIFT];
  }
};

struct Centred : Normalising<MomentsOp> {
  __device__ static void add(Sum &sum, Line, const float *v) {
    sum.add(v[X]);
  }
  __device__ void finish(Line &line, Sum sum, const Site<TENSORS> &site) const {
    settle(line, sum.mean, sum.squares, site);
  }
};

struct Uncentred : Normalising<LineOp> {
  __device__ static void add(float &sum, Line, const float *v) {
    sum += v[X] * v[X];
  }
  __device__ void finish(Line &line, float sum, const Site<TENSORS> &site) const {
    settle(line, 0, sum, site);
  }
};

template <class Op> void forward(Job &job) {
  launch_lines(job, Op{{{}, (float)job.tensor("scale").count(), job.real("eps")}},
               {job.tensor("x"), job.tensor("y"), job.tensor("scale"), job.tensor("shift"),
                job.tensor("mean"), job.tensor("rstd")},
               normalised_axes(job));
}

/* With h = (x - mean) * rstd and g = dy * scale:  dx = rstd * (g - mean(g) - h * mean(g * h)). */
struct InputGradient : PairOp {
  enum { X, DY, SCALE, DX, MEAN, RSTD };
  static constexpr int STREAMED = 4, TENSORS = 6;
  static constexpr unsigned SUMMED = set_of(X, DY, SCALE), READ = SUMMED, WRITTEN = set_of(DX);
  static constexpr bool PACKS_LINES = false;
  float count;
  bool centred;

  struct Line {
    float mean, rstd, offset, slope;
  };

  __device__ static Line begin(const Site<TENSORS> &site) {
    return {site.load(MEAN), site.load(RSTD)};
  }

  __device__ static void add(Sum &sum, const Line &line, const float *v) {
    float g = v[DY] * v[SCALE];
    sum = merge(sum, {g, g * ((v[X] - line.mean) * line.rstd)});
  }

  __device__ void finish(Line &line, Sum sum, const Site<TENSORS> &) const {
    line.offset = centred ? sum.plain / count : 0;
    line.slope = sum.weighted / count;
  }

  __device__ static void apply(const Line &line, float *v, int64_t) {
    v[DX] =
        line.rstd * (v[DY] * v[SCALE] - line.offset - (v[X] - line.mean) * line.rstd * line.slope);
  }
};

/* Its lines run the other way, down the rows. */
struct WeightGradients : PairOp {
  enum { X, DY, MEAN, RSTD, DSCALE, DSHIFT };
  static constexpr int STREAMED = 4, TENSORS = 6;
  static constexpr unsigned SUMMED = set_of(X, DY, MEAN, RSTD), SPREAD = set_of(MEAN, RSTD);

  __device__ static void add(Sum &sum, Line, const float *v) {
    sum = merge(sum, {v[DY], v[DY] * ((v[X] - v[MEAN]) * v[RSTD])});
  }

  __device__ static void finish(Line, Sum sum, const Site<TENSORS> &site) {
    site.store(DSHIFT, sum.plain);
    site.store(DSCALE, sum.weighted);
  }
};

void backward(Job &job) {
  Tensor x = job.tensor("x"), dy = job.tensor("dy"), scale = job.tensor("scale"),
         mean = job.tensor("mean"), rstd = job.tensor("rstd");
  launch_lines(job, InputGradient{{}, (float)scale.count(), (bool)mean},
               {x, dy, scale, job.tensor("dx"), mean, rstd}, normalised_axes(job));
  launch_lines(job, WeightGradients{},
               {x, dy, mean, rstd, job.tensor("dscale"), job.tensor("dshift")},
               ~normalised_axes(job));
}

/* Both at once, reading x and dy only once. A team keeps a row in its registers, and with it the
 * weights' gradients over all the rows that it takes. */
struct OnePass {
  static constexpr int N = InputGradient::TENSORS, THREADS = 512,
                       OWN = 16; /* elements to a thread */
  InputGradient op;
  Streams<N> streams;
  Walk<N> rows;
  Team team;
  int length;
  Data scale_parts, shift_parts; /* a row for each team */
};

/* A thread's packs of each of its team's rows. A row is fetched while the one before it is worked
 * on, and waits in shared memory, since there are no registers for it. */
template <int TYPE> struct Columns {
  using Op = InputGradient;
  static constexpr int N = OnePass::N, WIDTH = width_of(TYPE), PACKS = OnePass::OWN / WIDTH;

  const OnePass &job;
  Streams<N> streams;
  uint4 *slots;
  Fetched<N> statistics = {};
  Fetched<Op::STREAMED> held[PACKS] = {};

  __device__ int column(int pack) const {
    return (pack * job.team.size + job.team.member()) * WIDTH;
  }

  __device__ uint4 *slot(int pack, int t) const {
    return slots + (2 * pack + t) * WARP;
  }

  template <class Visit>
  __device__ void for_each_pack(int64_t row, const Offsets<N> &start, Visit visit) const {
#pragma unroll
    for (int pack = 0; pack < PACKS; pack++)
      if (int at = column(pack); row < job.rows.count && at < job.length)
        visit(pack, Offsets<N>{{start[Op::X] + at, start[Op::DY] + at, at, start[Op::DX] + at}});
  }

  __device__ void request(int64_t row) {
    Offsets<N> start = job.rows(least(row, job.rows.count - 1));
    for_each_pack(row, start, [&](int pack, auto at) {
#pragma unroll
      for (int t = Op::X; t <= Op::DY; t++)
        copy_async<16>(slot(pack, t), &streams.data[t].template pack_at<WIDTH>(at[t]), true);
    });
    commit_copies();
    job.streams.fetch<1>(statistics, start, set_of(Op::MEAN, Op::RSTD));
  }

  __device__ Op::Line receive(int64_t row) {
    await_copies<0>();
#pragma unroll
    for (int pack = 0; pack < PACKS; pack++)
      held[pack] = {};
    for_each_pack(
        row, {}, [&](int pack, auto) { held[pack] = {{*slot(pack, Op::X), *slot(pack, Op::DY)}}; });
    auto value = [&](int t) { return job.streams.data[t].value_of(statistics.packs[t].x); };
    return {value(Op::MEAN), value(Op::RSTD)};
  }

  /* Calls `visit(values, pack, i)`. */
  template <class Visit>
  __device__ void process(int64_t row, const Offsets<N> &start, unsigned written, Visit visit) {
    for_each_pack(row, start, [&](int pack, auto at) {
      streams.template fetch<WIDTH>(held[pack], at, set_of(Op::SCALE));
      streams.template process<WIDTH>(held[pack], at, written,
                                      [&](float *v, int i) { visit(v, pack, i); });
    });
  }

  __device__ void store(Data parts, int64_t row, const float (&sums)[PACKS][WIDTH]) const {
    for_each_pack(0, {}, [&](int pack, auto) {
#pragma unroll
      for (int i = 0; i < WIDTH; i += 4)
        if (const float *own = sums[pack] + i; parts.dtype)
          parts.store(row * job.length + column(pack) + i, {own[0], own[1], own[2], own[3]});
    });
  }
};

template <int TYPE>
__global__ void __launch_bounds__(OnePass::THREADS, 1)
    one_pass_kernel(const __grid_constant__ OnePass job) {
  using Op = InputGradient;
  constexpr int WIDTH = Columns<TYPE>::WIDTH, PACKS = Columns<TYPE>::PACKS;
  SHARED_DYNAMIC(buffer);
  Columns<TYPE> columns = {job, job.streams.known<TYPE>(0),
                           (uint4 *)buffer +
                               (threadIdx.x / WARP * 2 * PACKS * WARP + threadIdx.x % WARP)};
  columns.streams.read = Op::READ;
  columns.streams.written = Op::WRITTEN;
  int teams = job.team.teams((int)blockDim.x);
  int64_t own = (int64_t)blockIdx.x * teams + job.team.number(), step = (int64_t)gridDim.x * teams;
  float dscale[PACKS][WIDTH] = {}, dshift[PACKS][WIDTH] = {};

  columns.request(own);
#pragma unroll 1
  for (int64_t row = own; row - job.team.number() < job.rows.count; row += step) {
    const Site<OnePass::N> site = {job.streams, job.rows(row), false};
    Op::Line line = columns.receive(row);
    columns.request(row + step);
    Op::Sum sum = Op::zero();
    columns.process(row, site.at, 0, [&](float *v, int pack, int i) {
      Op::add(sum, line, v);
      dscale[pack][i] += v[Op::DY] * ((v[Op::X] - line.mean) * line.rstd);
      dshift[pack][i] += v[Op::DY];
    });
    sum = combine<OnePass::THREADS>(sum, job.team, [](auto a, auto b) { return Op::merge(a, b); });
    job.op.finish(line, sum, site);
    columns.process(row, site.at, Op::WRITTEN, [&](float *v, int, int) { Op::apply(line, v, 0); });
  }
  columns.store(job.scale_parts, own, dscale);
  columns.store(job.shift_parts, own, dshift);
}

/* Adds up what the teams have left. */
struct WeightTotals : PairOp {
  enum { SCALE_PARTS, SHIFT_PARTS, DSCALE, DSHIFT };
  static constexpr int STREAMED = 2, TENSORS = 4;
  static constexpr unsigned SUMMED = set_of(SCALE_PARTS, SHIFT_PARTS);

  __device__ static void add(Sum &sum, Line, const float *v) {
    sum = merge(sum, {v[SHIFT_PARTS], v[SCALE_PARTS]});
  }

  __device__ static void finish(Line, Sum sum, const Site<TENSORS> &site) {
    site.store(DSHIFT, sum.plain);
    site.store(DSCALE, sum.weighted);
  }
};

void backward_in_one_pass(Job &job) {
  Tensor scale = job.tensor("scale"), mean = job.tensor("mean"), dshift = job.tensor("dshift");
  const Tensor tensors[] = {job.tensor("x"),   job.tensor("dy"), scale, job.tensor("dx"), mean,
                            job.tensor("rstd")};
  auto rows = walk_over(tensors, ~normalised_axes(job)),
       row = walk_over(tensors, normalised_axes(job));
  int type = pack_type(tensors, InputGradient::STREAMED, 0, row, rows), length = (int)row.count;
  bool dense = type && row.rank == 1 && om_is_dense(&scale, OM_NCHW);
  if (!job.require(dense && scale.rank < OM_MAX_RANK &&
                   row.count <= OnePass::THREADS * OnePass::OWN))
    return;
  Team team = {1, power_of_two(divide_up(length, OnePass::OWN), OnePass::THREADS)};
  int threads = (int)most(team.size, OnePass::THREADS / 2), teams = threads / team.size;
  int64_t blocks =
      least(divide_up(rows.count, teams), job.gpu.multiprocessors * (OnePass::THREADS / threads));
  size_t slots = (size_t)threads * 2 * OnePass::OWN * tensors->element_size();
  if (!job.require(slots + OnePass::THREADS * sizeof(InputGradient::Sum) <= job.gpu.shared_bytes))
    return;
  om_tensor shape = scale;
  insert_axis(&shape, 0, blocks * teams, 0);
  Tensor scale_parts = job.scratch_like(shape),
         shift_parts = dshift ? job.scratch_like(shape) : Tensor{};
  job.launch(type == OM_F32   ? one_pass_kernel<OM_F32>
             : type == OM_F16 ? one_pass_kernel<OM_F16>
                              : one_pass_kernel<OM_BF16>,
             {{{}, (float)length, (bool)mean},
              streams_of(tensors, row),
              rows,
              team,
              length,
              Data::of(scale_parts),
              Data::of(shift_parts)},
             blocks, threads, slots);
  launch_lines(job, WeightTotals{}, {scale_parts, shift_parts, job.tensor("dscale"), dshift},
               set_of(0));
}

} // namespace

const Algorithm layernorm_algorithms[] = {
    {"layernorm.fwd", "welford", forward<Centred>},
    {"rmsnorm.fwd", "lines", forward<Uncentred>},
    {"layernorm.bwd rmsnorm.bwd", "one_pass", backward_in_one_pass},
    {"layernorm.bwd rmsnorm.bwd", "lines", backward},
    {}};
