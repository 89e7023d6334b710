/* Convolution's three passes and gemm as one problem, an implicit matrix product:
 *
 *     c[group, row, column] = alpha * sum over terms of a[group, row, term] * b[group, term,
 * column]
 *                             + bias[column] + beta * c[group, row, column]
 *
 * Rows and terms are each a few of the tensors' axes. `a` is the image that the window slides over:
 * a row and a term together give a place in it, and where that is padding, `a` is 0. */
#pragma once

#include "plugins/cuda_native/data.cuh"

/* What a step along an axis moves: four tensors, and the three coordinates of the place. */
enum { A, B, C, BIAS, PLACE, MOVED = PLACE + 3 };

using Side = Walk<MOVED>;

struct Product {
  Tensor tensors[4]; /* only their types and first elements count */
  Side groups, rows, columns, terms;
  int64_t a_origin; /* from a's first element to the first place, which may be padding */
  int64_t origin[3], limits[3];
  float alpha, beta;
};

/* How a kernel will divide a product among its blocks. */
struct Division {
  int64_t blocks;   /* if each takes all the terms */
  int wanted;       /* blocks for a multiprocessor to be busy */
  int step, fewest; /* a block's share of the terms is a multiple of one, and at least the other */
};

/* Where a kernel's sums go. If the terms are split among blocks, that is to the workspace. */
struct Output {
  Data c, bias;
  float alpha, beta;
  bool atomic;
  int splits;
  int64_t split_terms, split_stride;

  /* Delivers the first `count` sums, to elements `step` apart. All loads come before any store. */
  template <int N>
  __device__ void deliver(float (&sums)[N], int count, int64_t at, int64_t step, int64_t bias_at,
                          int64_t bias_step) const {
    scale(sums, count, bias_at, bias_step);
    if (beta != 0)
      add(sums, count, beta, c, at, step);
#pragma unroll
    for (int i = 0; i < N; i++)
      if (i < count && atomic)
        atomicAdd(&c.as<float>(at + i * step), sums[i]);
      else if (i < count)
        c.store(at + i * step, sums[i]);
  }

  __device__ void deliver(float sum, int64_t at, int64_t bias_at) const {
    float sums[] = {sum};
    deliver(sums, 1, at, 0, bias_at, 0);
  }

  template <int WIDTH>
  __device__ void deliver_pack(float (&sums)[WIDTH], int64_t at, int64_t bias_at,
                               int64_t bias_step) const {
    scale(sums, WIDTH, bias_at, bias_step);
    if (beta != 0) {
      float old[WIDTH];
      c.unpack(c.pack_at<WIDTH>(at), old);
#pragma unroll
      for (int i = 0; i < WIDTH; i++)
        sums[i] += beta * old[i];
    }
    c.store(at, sums);
  }

  template <int N>
  __device__ void scale(float (&sums)[N], int count, int64_t bias_at, int64_t bias_step) const {
#pragma unroll
    for (float &sum : sums)
      sum *= alpha;
    if (bias.dtype)
      add(sums, count, 1, bias, bias_at, bias_step);
  }

  template <int N>
  __device__ static void add(float (&sums)[N], int count, float weight, Data from, int64_t at,
                             int64_t step) {
    unsigned bits[N];
#pragma unroll
    for (int i = 0; i < N; i++)
      bits[i] = i < count ? from.bits(at + i * step) : 0;
#pragma unroll
    for (int i = 0; i < N; i++)
      sums[i] += weight * from.value_of(bits[i]);
  }
};

/* One way to compute products. */
struct ProductKernel {
  /* Refuses the product through the job if it must. */
  Division (*divide)(Job &job, const Product &product);
  void (*launch)(Job &job, const Product &product, const Output &output);
};

extern const ProductKernel plain_product, direct_product, fma_128x64, fma_128x32, fma_64x64,
    mma_128x128, mma_128x64, mma_64x64, tf32_128x128, tf32_128x64, tf32_64x64;

/* If the product has too few blocks to fill the GPU, splits its terms among more, whose sums are
 * then added in a fixed order or with atomics. */
void launch_product(Job &job, const Product &product, const ProductKernel &kernel, bool atomic);
