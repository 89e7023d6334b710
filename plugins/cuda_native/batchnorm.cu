/* Batch norm. A line is a channel, whatever the layout and however small the images. */
#include "plugins/cuda_native/functions.cuh"

namespace {

constexpr unsigned ALL_BUT_CHANNELS = ~set_of(1);

Tensor per_channel(const Job &job, const char *name) {
  return job.tensor(name).per_channel(job.tensor("x").rank);
}

template <class Base> struct Normalising : Base {
  enum { X, Y, SCALE, SHIFT, RUNNING_MEAN, RUNNING_VAR, MEAN, RSTD };
  static constexpr int STREAMED = 2, TENSORS = 8;
  static constexpr unsigned READ = set_of(X), WRITTEN = set_of(Y);
  float eps;

  struct Line {
    float mean, gain, shift;
  };

  __device__ static void apply(Line line, float *v, int64_t) {
    v[Y] = (v[X] - line.mean) * line.gain + line.shift;
  }
};

struct Training : Normalising<MomentsOp> {
  static constexpr unsigned SUMMED = set_of(X);
  float momentum, kept;

  __device__ static Line begin(const Site<TENSORS> &) {
    return {};
  }
  __device__ static void add(Sum &sum, Line, const float *v) {
    sum.add(v[X]);
  }

  __device__ void finish(Line &line, Sum sum, const Site<TENSORS> &site) const {
    float rstd = rsqrtf(sum.squares / sum.count + eps);
    line = {sum.mean, rstd * site.load(SCALE), site.load(SHIFT)};
    site.store(MEAN, sum.mean);
    site.store(RSTD, rstd);
    site.blend(RUNNING_MEAN, kept, momentum * sum.mean);
    site.blend(RUNNING_VAR, kept, momentum * (sum.squares / (sum.count - 1)));
  }
};

struct Inference : Normalising<LineOp> {
  static constexpr unsigned SUMMED = 0;

  __device__ Line begin(const Site<TENSORS> &site) const {
    return {site.load(RUNNING_MEAN), rsqrtf(site.load(RUNNING_VAR) + eps) * site.load(SCALE),
            site.load(SHIFT)};
  }
};

template <class Op> void normalise(Job &job, const Op &op) {
  launch_lines(job, op,
               {job.tensor("x"), job.tensor("y"), per_channel(job, "scale"),
                per_channel(job, "shift"), per_channel(job, "running_mean"),
                per_channel(job, "running_var"), per_channel(job, "mean"),
                per_channel(job, "rstd")},
               ALL_BUT_CHANNELS);
}

void train(Job &job) {
  normalise(job, Training{{{}, job.real("eps")},
                          job.real("momentum"),
                          (float)(1 - om_real(job.problem, "momentum"))});
}

void infer(Job &job) {
  normalise(job, Inference{{{}, job.real("eps")}});
}

/* With h = (x - mean) * rstd:  dx = scale * rstd * (dy - mean(dy) - h * mean(dy * h)). */
struct Backward : PairOp {
  enum { X, DY, DX, SCALE, MEAN, RSTD, DSCALE, DSHIFT };
  static constexpr int STREAMED = 3, TENSORS = 8;
  static constexpr unsigned SUMMED = set_of(X, DY), READ = set_of(X, DY, DX), WRITTEN = set_of(DX);
  float count, beta;

  struct Line {
    float mean, rstd, gain, offset, slope;
  };

  __device__ static Line begin(const Site<TENSORS> &site) {
    return {site.load(MEAN), site.load(RSTD)};
  }

  __device__ static void add(Sum &sum, const Line &line, const float *v) {
    sum = merge(sum, {v[DY], v[DY] * ((v[X] - line.mean) * line.rstd)});
  }

  __device__ void finish(Line &line, Sum sum, const Site<TENSORS> &site) const {
    line.gain = line.rstd * site.load(SCALE);
    line.offset = sum.plain / count;
    line.slope = line.rstd * (sum.weighted / count);
    site.store(DSHIFT, sum.plain);
    site.store(DSCALE, sum.weighted);
  }

  /* With beta=0, dx is no input and reads as 0. */
  __device__ void apply(const Line &line, float *v, int64_t) const {
    v[DX] = line.gain * (v[DY] - line.offset - (v[X] - line.mean) * line.slope) + beta * v[DX];
  }
};

void backward(Job &job) {
  Tensor x = job.tensor("x");
  int64_t count = x.count() / x.dims[1];
  launch_lines(job, Backward{{}, (float)count, job.real("beta")},
               {x, job.tensor("dy"), job.tensor("dx"), per_channel(job, "scale"),
                per_channel(job, "mean"), per_channel(job, "rstd"), per_channel(job, "dscale"),
                per_channel(job, "dshift")},
               ALL_BUT_CHANNELS);
}

} // namespace

const Algorithm batchnorm_algorithms[] = {{"batchnorm.fwd", "welford", train},
                                          {"batchnorm.infer", "lines", infer},
                                          {"batchnorm.bwd", "lines", backward},
                                          {}};
