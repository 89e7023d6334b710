/* The running statistics and small functions that several ops share. */
#pragma once

#include <float.h>

#include "plugins/cuda_native/lines.cuh"

__device__ inline float sigmoid(float x) {
  return fast_reciprocal(1 + fast_exp(-x));
}

/* A mean and a variance in one pass that does not cancel (Welford, 1962; Chan et al., 1979). */
struct MomentsOp : LineOp {
  struct Sum {
    float count, mean, squares; /* the last is of the distances from the mean */

    __device__ void add(float x) {
      float distance = x - mean;
      count += 1;
      mean += distance * fast_reciprocal(count);
      squares += distance * (x - mean);
    }
  };

  __device__ static Sum zero() {
    return {0, 0, 0};
  }

  __device__ static Sum merge(Sum a, Sum b) {
    float count = a.count + b.count, distance = b.mean - a.mean;
    float step = distance * (a.count > 0 ? b.count * fast_reciprocal(count) : 1);
    return {count, a.mean + step, a.squares + b.squares + distance * a.count * step};
  }
};

/* Softmax's divisor in one pass: the largest value so far, and the sum of exp(x - that). */
struct PartitionOp : LineOp {
  struct Sum {
    float peak, total;
  };

  /* Not -Inf, which would make a masked logit's distance from it NaN. */
  __device__ static Sum zero() {
    return {-FLT_MAX, 0};
  }

  __device__ static Sum merge(Sum a, Sum b) {
    float lesser = fast_exp(-fabsf(a.peak - b.peak));
    return b.peak > a.peak ? Sum{b.peak, a.total * lesser + b.total}
                           : Sum{a.peak, a.total + b.total * lesser};
  }

  /* A logit of +Inf has no distance from the peak, so its whole line is NaN. */
  __device__ static float total_of(Sum sum) {
    return sum.peak == INFINITY ? NAN : sum.total;
  }
};
