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
  static constexpr unsigned SUMMED = set_of(X, DY, MEAN, RSTD);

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

template <int WIDTH>
__global__ void __launch_bounds__(OnePass::THREADS, 1)
    one_pass_kernel(const __grid_constant__ OnePass job) {
  using Op = InputGradient;
  constexpr int PACKS = OnePass::OWN / WIDTH;
  int64_t teams = OnePass::THREADS / job.team.size, own = blockIdx.x * teams + job.team.number();
  auto column = [&](int pack) { return (pack * job.team.size + job.team.member()) * WIDTH; };
  float dscale[PACKS][WIDTH] = {}, dshift[PACKS][WIDTH] = {};

  for (int64_t first = blockIdx.x * teams; first < job.rows.count; first += gridDim.x * teams) {
    int64_t row = first + job.team.number();
    const Site<OnePass::N> site = {job.streams, job.rows(least(row, job.rows.count - 1)), false};
    auto for_each_pack = [&](auto visit) {
#pragma unroll
      for (int pack = 0; pack < PACKS; pack++)
        if (int at = column(pack); row < job.rows.count && at < job.length)
          visit(pack, Offsets<OnePass::N>{
                          {site.at[Op::X] + at, site.at[Op::DY] + at, at, site.at[Op::DX] + at}});
    };
    Op::Line line = Op::begin(site);
    Op::Sum sum = Op::zero();
    Streams<OnePass::N>::Fetched<Op::STREAMED> held[PACKS] = {};
    for_each_pack([&](int pack, auto at) {
      held[pack] = job.streams.fetch<WIDTH, Op::STREAMED>(at, Op::READ);
    });
    for_each_pack([&](int pack, auto at) {
      job.streams.process<WIDTH>(held[pack], at, 0, [&](float *v, int i) {
        Op::add(sum, line, v);
        dscale[pack][i] += v[Op::DY] * ((v[Op::X] - line.mean) * line.rstd);
        dshift[pack][i] += v[Op::DY];
      });
    });
    job.op.finish(
        line,
        combine<OnePass::THREADS>(sum, job.team, [](auto a, auto b) { return Op::merge(a, b); }),
        site);
    for_each_pack([&](int pack, auto at) {
      job.streams.process<WIDTH>(held[pack], at, Op::WRITTEN,
                                 [&](float *v, int) { Op::apply(line, v, 0); });
    });
  }
#pragma unroll
  for (int i = 0; i < OnePass::OWN; i++)
    if (int at = column(i / WIDTH) + i % WIDTH; at < job.length) {
      job.scale_parts.store(own * job.length + at, dscale[i / WIDTH][i % WIDTH]);
      job.shift_parts.store(own * job.length + at, dshift[i / WIDTH][i % WIDTH]);
    }
}

void backward_in_one_pass(Job &job) {
  Tensor scale = job.tensor("scale"), mean = job.tensor("mean"), dshift = job.tensor("dshift");
  const Tensor tensors[] = {job.tensor("x"),   job.tensor("dy"), scale, job.tensor("dx"), mean,
                            job.tensor("rstd")};
  auto rows = walk_over(tensors, ~normalised_axes(job)),
       row = walk_over(tensors, normalised_axes(job));
  int width = pack_width(tensors, InputGradient::STREAMED, row, rows), length = (int)row.count;
  auto streams = streams_of(tensors, row);
  bool dense = width > 1 && row.rank == 1 && !(streams.spread & InputGradient::READ) &&
               om_is_dense(&scale, OM_NCHW);
  if (!job.require(dense && scale.rank < OM_MAX_RANK &&
                   row.count <= OnePass::THREADS * OnePass::OWN))
    return;
  Team team = {1, power_of_two(divide_up(length, OnePass::OWN), OnePass::THREADS)};
  int64_t teams = OnePass::THREADS / team.size,
          blocks = least(divide_up(rows.count, teams), job.gpu.multiprocessors);
  om_tensor shape = scale;
  insert_axis(&shape, 0, blocks * teams, 0);
  Tensor scale_parts = job.scratch_like(shape),
         shift_parts = dshift ? job.scratch_like(shape) : Tensor{};
  job.launch(width == 4 ? one_pass_kernel<4> : one_pass_kernel<8>,
             {{{}, (float)length, (bool)mean},
              streams,
              rows,
              team,
              length,
              Data::of(scale_parts),
              Data::of(shift_parts)},
             blocks, OnePass::THREADS);
  launch_sum(job, scale_parts, job.tensor("dscale"));
  if (dshift)
    launch_sum(job, shift_parts, dshift);
}

} // namespace

const Algorithm layernorm_algorithms[] = {
    {"layernorm.fwd", "welford", forward<Centred>},
    {"rmsnorm.fwd", "lines", forward<Uncentred>},
    {"layernorm.bwd rmsnorm.bwd", "one_pass", backward_in_one_pass},
    {"layernorm.bwd rmsnorm.bwd", "lines", backward},
    {}};
