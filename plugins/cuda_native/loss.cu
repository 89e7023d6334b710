/* Binary and categorical cross-entropy, with their gradients. */
#include "plugins/cuda_native/functions.cuh"
#include "plugins/cuda_native/map.cuh"

namespace {

/* The whole tensor is one line. */
struct BinaryEntropy : LineOp {
  enum { X, TARGET, DX, LOSS };
  static constexpr int STREAMED = 3, TENSORS = 4;
  static constexpr unsigned SUMMED = set_of(X, TARGET), READ = SUMMED, WRITTEN = set_of(DX);
  static constexpr bool PACKS_LINES = false;
  float count;
  bool logits;

  __device__ void add(float &sum, Line, const float *v) const {
    float x = v[X], target = v[TARGET];
    if (logits)
      sum += (1 - target) * x + larger(-x, 0) + logf(1 + fast_exp(-fabsf(x)));
    else
      sum -= target * larger(logf(x), -100) + (1 - target) * larger(logf(1 - x), -100);
  }

  __device__ void finish(Line, float sum, const Site<TENSORS> &site) const {
    site.store(LOSS, sum / count);
  }

  __device__ void apply(Line, float *v, int64_t) const {
    float x = v[X], target = v[TARGET];
    v[DX] = (logits ? sigmoid(x) - target : (x - target) / larger(x * (1 - x), 1e-12F)) / count;
  }
};

void binary_entropy(Job &job) {
  Tensor x = job.tensor("x");
  launch_lines(job, BinaryEntropy{{}, (float)x.count(), job.integer("logits") != 0},
               {x, job.tensor("target"), job.tensor("dx"), job.tensor("loss")}, ~0U);
}

struct MarkCounted {
  Data marks, targets;
  int64_t ignored;

  __device__ void operator()(const Offsets<2> &at) const {
    marks.store(at[0], targets.as<int64_t>(at[1]) != ignored ? 1 : 0);
  }
};

/* Each row leaves its share of the mean loss. */
struct CrossEntropy : PartitionOp {
  enum { X, DX, TARGET, COUNTED, SHARE };
  static constexpr int STREAMED = 2, TENSORS = 5;
  static constexpr unsigned SUMMED = set_of(X), READ = set_of(X), WRITTEN = set_of(DX);
  static constexpr bool PACKS_LINES = false;
  int64_t ignored, class_stride;

  struct Line {
    int64_t target;
    float peak, gain, weight;
  };

  __device__ static Line begin(const Site<TENSORS> &site) {
    return {site.index(TARGET)};
  }
  __device__ static void add(Sum &sum, const Line &, const float *v) {
    sum = merge(sum, {v[X], 1});
  }

  __device__ void finish(Line &line, Sum sum, const Site<TENSORS> &site) const {
    float total = total_of(sum), loss = 0;
    line = {line.target, sum.peak, 1 / total, 1 / site.load(COUNTED)};
    if (line.target != ignored)
      loss = logf(total) -
             (site.streams.data[X].load(site.at[X] + line.target * class_stride) - sum.peak);
    site.store(SHARE, loss * line.weight);
  }

  __device__ void apply(const Line &line, float *v, int64_t position) const {
    float slope = fast_exp(v[X] - line.peak) * line.gain - (position == line.target ? 1.0F : 0);
    v[DX] = line.target == ignored ? 0 : slope * line.weight;
  }
};

void cross_entropy(Job &job) {
  Tensor x = job.tensor("x"), target = job.tensor("target"), loss = job.tensor("loss");
  insert_axis(&target, 1, 1, 0);
  Tensor rows = job.scratch_like(target), counted = job.scratch_like(loss);
  int64_t ignored = job.integer("ignore_index");
  launch_each(job, MarkCounted{Data::of(rows), Data::of(target), ignored}, {rows, target});
  launch_sum(job, rows, counted);
  launch_lines(job, CrossEntropy{{}, ignored, x.strides[1]},
               {x, job.tensor("dx"), target, counted, rows}, set_of(1));
  launch_sum(job, rows, loss);
}

} // namespace

const Algorithm loss_algorithms[] = {
    {"bce", "lines", binary_entropy}, {"cross_entropy", "online", cross_entropy}, {}};
