/* Reductions over any set of axes. */
#include "plugins/cuda_native/lines.cuh"

namespace {

enum { X, Y };

struct Reduction : LineOp {
  static constexpr int STREAMED = 1, TENSORS = 2;
  static constexpr unsigned SUMMED = set_of(X);
};

struct Total : Reduction {
  float divisor;

  __device__ static void add(float &sum, Line, const float *v) {
    sum += v[X];
  }
  __device__ void finish(Line, float sum, const Site<TENSORS> &site) const {
    site.store(Y, sum / divisor);
  }
};

struct Extreme : Reduction {
  float sign;

  __device__ static float zero() {
    return -INFINITY;
  }
  __device__ static float merge(float a, float b) {
    return larger(a, b);
  }
  __device__ void add(float &peak, Line, const float *v) const {
    peak = larger(peak, sign * v[X]);
  }
  __device__ void finish(Line, float peak, const Site<TENSORS> &site) const {
    site.store(Y, sign * peak);
  }
};

template <class Op>
void launch_reduction(Job &job, const Op &op, const Tensor &from, const Tensor &to) {
  unsigned along = 0;
  for (int axis = 0; axis < from.rank; axis++)
    along |= (to.stride_within(from.rank, axis) == 0 ? 1U : 0) << axis;
  launch_lines(job, op, {from, to}, along);
}

template <bool MEAN> void total(Job &job) {
  Tensor x = job.tensor("x"), y = job.tensor("y");
  int64_t terms = x.count() / y.count();
  launch_reduction(job, Total{{}, MEAN ? (float)terms : 1}, x, y);
}

template <int SIGN> void extreme(Job &job) {
  launch_reduction(job, Extreme{{}, SIGN}, job.tensor("x"), job.tensor("y"));
}

void reduce(Job &job) {
  launch_by_fn(
      job,
      {{"sum", total<false>}, {"mean", total<true>}, {"max", extreme<1>}, {"min", extreme<-1>}});
}

} // namespace

void launch_sum(Job &job, const Tensor &from, const Tensor &to) {
  launch_reduction(job, Total{{}, 1}, from, to);
}

const Algorithm reduce_algorithms[] = {{"reduce", "lines", reduce}, {}};
