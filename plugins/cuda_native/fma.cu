/* Tiles on the ordinary f32 units: strict f32, and half types on a GPU with no mma.sync for them.
 */
#include "plugins/cuda_native/tiled.cuh"

namespace {

/* The threads stand 16 down and 8 across. Each takes runs of 4 rows and of 4 columns, so that one
 * 16-byte load feeds 16 or 32 products. */
template <int TILE_ROWS, int TILE_COLUMNS> struct Fma {
  using Element = float;
  static constexpr int ROWS = TILE_ROWS, COLUMNS = TILE_COLUMNS, DEPTH = 16, STAGES = 3, DOWN = 16,
                       ACROSS = 8;
  static constexpr bool KEEPS_ORDER = false;
  template <int LINES> static constexpr int TILE_SIZE = DEPTH * (LINES + 4);

  template <int LINES, bool> __device__ static int place(int line, int term) {
    return term * (LINES + 4) + line;
  }

  float sums[ROWS / DOWN][COLUMNS / ACROSS] = {};

  __device__ static int row(int i) {
    return (i / 4 * DOWN + (int)threadIdx.x % DOWN) * 4 + i % 4;
  }
  __device__ static int column(int j) {
    return (j / 4 * ACROSS + (int)threadIdx.x / DOWN) * 4 + j % 4;
  }

  __device__ void accumulate(const float *a, const float *b, bool, bool) {
#pragma unroll
    for (int term = 0; term < DEPTH; term++) {
      alignas(16) float x[ROWS / DOWN], y[COLUMNS / ACROSS];
#pragma unroll
      for (int i = 0; i < ROWS / DOWN; i += 4)
        *(float4 *)(x + i) = *(const float4 *)(a + place<ROWS, false>(row(i), term));
#pragma unroll
      for (int j = 0; j < COLUMNS / ACROSS; j += 4)
        *(float4 *)(y + j) = *(const float4 *)(b + place<COLUMNS, false>(column(j), term));
#pragma unroll
      for (int i = 0; i < ROWS / DOWN; i++)
#pragma unroll
        for (int j = 0; j < COLUMNS / ACROSS; j++)
          sums[i][j] += x[i] * y[j];
    }
  }

  template <class Visit> __device__ void for_each_sum(Visit visit) const {
#pragma unroll
    for (int i = 0; i < ROWS / DOWN; i++)
#pragma unroll
      for (int j = 0; j < COLUMNS / ACROSS; j++)
        visit(row(i), column(j), sums[i][j]);
  }
};

template <class Math> Division divide(Job &job, const Product &p) {
  job.last_resort = p.tensors[A].dtype != OM_F32 && p.tensors[A].dtype == p.tensors[B].dtype &&
                    job.gpu.architecture >= 80;
  return divide_into_tiles<Math>(job, p);
}

template <class Math> constexpr ProductKernel KERNEL = {divide<Math>, launch_tiles<Math>};

} // namespace

const ProductKernel fma_128x64 = KERNEL<Fma<128, 64>>, fma_128x32 = KERNEL<Fma<128, 32>>,
                    fma_64x64 = KERNEL<Fma<64, 64>>;
