#include "plugins/cuda_native/softmax.cuh"

#include "plugins/cuda_native/functions.cuh"

namespace {

struct Forward : PartitionOp {
  enum { X, Y, PEAK, LOG_TOTAL };
  static constexpr int STREAMED = 2, TENSORS = 4;
  static constexpr unsigned SUMMED = set_of(X), READ = set_of(X), WRITTEN = set_of(Y);
  bool logs;

  struct Line {
    float peak, norm; /* to subtract from logs, or else to multiply by */
  };

  __device__ static Line begin(const Site<TENSORS> &) {
    return {};
  }
  __device__ static void add(Sum &sum, Line, const float *v) {
    sum = merge(sum, {v[X], 1});
  }

  __device__ void finish(Line &line, Sum sum, const Site<TENSORS> &site) const {
    float total = total_of(sum), log_total = logf(total);
    line = {sum.peak, logs ? log_total : 1 / total};
    site.store(PEAK, sum.peak);
    site.store(LOG_TOTAL, log_total);
  }

  __device__ void apply(Line line, float *v, int64_t) const {
    v[Y] = logs ? v[X] - line.peak - line.norm : fast_exp(v[X] - line.peak) * line.norm;
  }
};

struct Backward : LineOp {
  enum { Y, DY, DX };
  static constexpr int STREAMED = 3, TENSORS = 3;
  static constexpr unsigned SUMMED = set_of(Y, DY), READ = SUMMED, WRITTEN = set_of(DX);
  bool logs;
  using Line = float;

  __device__ static float begin(const Site<TENSORS> &) {
    return 0;
  }
  __device__ void add(float &sum, float, const float *v) const {
    sum += logs ? v[DY] : v[DY] * v[Y];
  }
  __device__ static void finish(float &total, float sum, const Site<TENSORS> &) {
    total = sum;
  }
  __device__ void apply(float total, float *v, int64_t) const {
    v[DX] = logs ? v[DY] - fast_exp(v[Y]) * total : v[Y] * (v[DY] - total);
  }
};

void forward(Job &job) {
  launch_softmax(job, job.tensor("x"), job.tensor("y"), (int)job.integer("axis"),
                 job.integer("log"), {}, {});
}

void backward(Job &job) {
  launch_lines(job, Backward{{}, job.integer("log") != 0},
               {job.tensor("y"), job.tensor("dy"), job.tensor("dx")}, set_of(job.integer("axis")));
}

} // namespace

void launch_softmax(Job &job, const Tensor &x, const Tensor &y, int axis, bool logs,
                    const Tensor &peak, const Tensor &log_total) {
  launch_lines(job, Forward{{}, logs}, {x, y, peak, log_total}, set_of(axis));
}

const Algorithm softmax_algorithms[] = {
    {"softmax.fwd", "online", forward}, {"softmax.bwd", "lines", backward}, {}};
