/* Max and average pooling. In both passes a thread gathers one element, so nothing is atomic. */
#include "plugins/cuda_native/map.cuh"

namespace {

struct Range {
  int64_t first, end;
};

/* One spatial axis of the window. */
struct Slide {
  int64_t inputs, outputs, kernel, stride, pad, dilation;

  /* The inputs under a window lie in this range, a dilation apart. */
  __device__ Range under(int64_t output) const {
    int64_t start = output * stride - pad, first = start;
    if (first < 0)
      first += divide_up(-first, dilation) * dilation;
    return {first, least(start + (kernel - 1) * dilation + 1, inputs)};
  }

  /* The windows whose span takes in an input. */
  __device__ Range over(int64_t input) const {
    int64_t beyond = input + pad - (kernel - 1) * dilation;
    return {beyond > 0 ? divide_up(beyond, stride) : 0, least((input + pad) / stride + 1, outputs)};
  }

  /* What hangs over the end of the padding never counts. */
  __device__ int64_t divisor(int64_t output, bool count_pad) const {
    int64_t margin = count_pad ? pad : 0, start = output * stride - pad;
    return least(start + kernel, inputs + margin) - most(start, -margin);
  }
};

/* A tensor of which a thread reads a part of one plane. */
struct Planes {
  Data data;
  int64_t strides[3];

  static Planes of(const Tensor &tensor) {
    return {Data::of(tensor), {tensor.strides[2], tensor.strides[3], tensor.strides[4]}};
  }

  __device__ int64_t offset(int64_t d, int64_t h, int64_t w) const {
    return d * strides[0] + h * strides[1] + w * strides[2];
  }
};

/* The offsets that a thread is given. The last three are its element's coordinates. */
enum { RESULT, SOURCE, INDICES, D, H, W, OFFSETS };

struct Pooling {
  Slide d, h, w;
  Data result;
  Planes source, indices;
  bool averages, count_pad;

  __device__ int64_t place(int64_t i, int64_t j, int64_t k) const {
    return (i * h.inputs + j) * w.inputs + k;
  }

  __device__ float divisor(int64_t i, int64_t j, int64_t k) const {
    return (float)(d.divisor(i, count_pad) * h.divisor(j, count_pad) * w.divisor(k, count_pad));
  }
};

struct Forward : Pooling {
  __device__ void operator()(const Offsets<OFFSETS> &at) const {
    Range depths = d.under(at[D]), heights = h.under(at[H]), widths = w.under(at[W]);
    float sum = 0, peak = -INFINITY;
    int64_t best = place(depths.first, heights.first, widths.first);
    for (int64_t i = depths.first; i < depths.end; i += d.dilation)
      for (int64_t j = heights.first; j < heights.end; j += h.dilation)
#pragma unroll 1
        for (int64_t k = widths.first; k < widths.end; k += w.dilation) {
          float x = source.data.load(at[SOURCE] + source.offset(i, j, k));
          sum += x;
          if (x > peak || x != x) {
            peak = x;
            best = place(i, j, k);
          }
        }
    result.store(at[RESULT], averages ? sum / divisor(at[D], at[H], at[W]) : peak);
    if (indices.data.dtype)
      indices.data.as<int64_t>(at[INDICES]) = best;
  }
};

struct Backward : Pooling {
  __device__ void operator()(const Offsets<OFFSETS> &at) const {
    Range depths = d.over(at[D]), heights = h.over(at[H]), widths = w.over(at[W]);
    int64_t here = place(at[D], at[H], at[W]);
    float sum = 0;
    for (int64_t i = depths.first; i < depths.end; i++)
      for (int64_t j = heights.first; j < heights.end; j++)
#pragma unroll 1
        for (int64_t k = widths.first; k < widths.end; k++) {
          float dy = source.data.load(at[SOURCE] + source.offset(i, j, k));
          if (averages)
            sum += dy / divisor(i, j, k);
          else if (indices.data.as<int64_t>(at[INDICES] + indices.offset(i, j, k)) == here)
            sum += dy;
        }
    result.store(at[RESULT], sum);
  }
};

template <class Op, bool BACKWARD> void pool(Job &job) {
  Tensor x = as_volume(job.tensor(BACKWARD ? "dx" : "x")),
         y = as_volume(job.tensor(BACKWARD ? "dy" : "y"));
  Tensor indices = as_volume(job.tensor("indices"));
  const Tensor &result = BACKWARD ? x : y, &source = BACKWARD ? y : x;
  auto slide = [&](int axis) {
    return Slide{x.dims[2 + axis],
                 y.dims[2 + axis],
                 job.spatial("kernel", axis, 1),
                 job.spatial("stride", axis, 1),
                 job.spatial("pad", axis, 0),
                 job.spatial("dilation", axis, 1)};
  };
  Op op = {{slide(0), slide(1), slide(2), Data::of(result), Planes::of(source), Planes::of(indices),
            om_integers(job.problem, "count_pad") != nullptr, job.integer("count_pad") != 0}};
  launch_each(job, op,
              {result, source.pinned(result, 2, 4),
               BACKWARD ? indices.pinned(result, 2, 4) : indices, coordinates(result, 2),
               coordinates(result, 3), coordinates(result, 4)});
}

} // namespace

const Algorithm pool_algorithms[] = {{"maxpool.fwd avgpool.fwd", "gather", pool<Forward, false>},
                                     {"maxpool.bwd avgpool.bwd", "gather", pool<Backward, true>},
                                     {}};
