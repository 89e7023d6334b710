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

} // namespace

const Algorithm layernorm_algorithms[] = {{"layernorm.fwd", "welford", forward<Centred>},
                                          {"rmsnorm.fwd", "lines", forward<Uncentred>},
                                          {"layernorm.bwd rmsnorm.bwd", "lines", backward},
                                          {}};
