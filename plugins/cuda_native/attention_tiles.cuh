/* What attention's tensor-core kernels share: tiles of rows in shared memory, and the two products
 * that a warp makes of them. */
#pragma once

#include "plugins/cuda_native/attention.cuh"

/* In elements of a half type: 16 bytes, a cache line, and the side of a piece of a product. */
constexpr int PACK = 8, PANEL = 64, PIECE = 16;
constexpr int LINE_BYTES = 2 * PANEL, PACKS_TO_A_LINE = PANEL / PACK;

__device__ inline int own_lane() {
  return (int)(threadIdx.x % WARP);
}

/* Rows of DEPTH elements, in panels that are a cache line wide. Each row has its packs in another
 * order, so that neither a copy nor a fragment's load meets a bank twice. */
template <int ROWS, int DEPTH> struct Tile {
  static constexpr int BYTES = 2 * ROWS * DEPTH, PANEL_BYTES = ROWS * LINE_BYTES;
  char *bytes;

  __device__ static int place(int row, int pack) {
    return row * LINE_BYTES + ((pack ^ row) & 7) * 16;
  }

  /* A lane's address in a piece, given its `place` in the first. */
  __device__ const char *in_piece(int first, int down, int across) const {
    return bytes + (first ^ across % 4 * 32) + down * PIECE * LINE_BYTES + across / 4 * PANEL_BYTES;
  }

  __device__ Tile from_row(int row) const {
    return {bytes + row * LINE_BYTES};
  }

  __device__ Tile from_element(int element) const {
    return {bytes + element / PANEL * PANEL_BYTES};
  }
};

/* A thread's share of the copying of a tile: one pack in each line of a few rows. All the rows are
 * found before any is copied, so that their page numbers are fetched together. */
template <int THREADS, int ROWS> struct Copier {
  static constexpr int APART = THREADS / PACKS_TO_A_LINE, COUNT = ROWS / APART;
  Row rows[COUNT];
  int left; /* rows that exist, from this thread's first on */

  template <class Locate> __device__ Copier(int first, int end, Locate locate) {
    first += (int)(threadIdx.x / PACKS_TO_A_LINE);
    left = end - first;
#pragma unroll
    for (int i = 0; i < COUNT; i++)
      rows[i] = locate(first + i * APART);
  }

  /* With zeros past the ends, where memory may hold anything. */
  template <int DEPTH>
  __device__ void start(Tile<ROWS, DEPTH> tile, const Heads &from, int elements) const {
    int pack = (int)(threadIdx.x % PACKS_TO_A_LINE), row = (int)(threadIdx.x / PACKS_TO_A_LINE);
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      const char *line = from.data.base + 2 * from.at(rows[i]) + 16 * pack;
      char *to =
          tile.bytes + tile.place(row + i * APART % 8, pack) + i * APART / 8 * 8 * LINE_BYTES;
#pragma unroll
      for (int panel = 0; panel < DEPTH / PANEL; panel++)
        copy_async<16>(to + panel * tile.PANEL_BYTES, line + panel * LINE_BYTES,
                       i * APART < left && panel * PANEL + pack * PACK < elements);
    }
  }
};

/* A warp's ROWS x COLUMNS sums. A lane has 2 columns in every 8, of 1 row in every 8. */
template <int ROWS, int COLUMNS> struct Sums {
  static constexpr int OWN_ROWS = ROWS / 8, OWN_COLUMNS = COLUMNS / 4;
  float pieces[ROWS / PIECE][COLUMNS / 8][4] = {};

  __device__ static int row(int own) {
    return own * 8 + own_lane() / 4;
  }
  __device__ static int column(int own) {
    return own / 2 * 8 + own % 2 + own_lane() % 4 * 2;
  }
  __device__ float &operator()(int own_row, int own_column) {
    return pieces[own_row / 2][own_column / 2][own_row % 2 * 2 + own_column % 2];
  }

  template <class Visit> __device__ void for_each(Visit visit) {
#pragma unroll
    for (int i = 0; i < OWN_ROWS; i++)
#pragma unroll
      for (int j = 0; j < OWN_COLUMNS; j++)
        visit((*this)(i, j), i, j);
  }

  /* Adds the product of each of a's first rows with each of b's first. */
  template <om_dtype TYPE, int A_ROWS, int B_ROWS, int DEPTH>
  __device__ void add_products(Tile<A_ROWS, DEPTH> a, Tile<B_ROWS, DEPTH> b) {
    int lane = own_lane(), in_a = a.place(lane % 16, lane / 16),
        in_b = b.place(lane % 8 + lane / 16 * 8, lane / 8 % 2);
#pragma unroll
    for (int across = 0; across < DEPTH / PIECE; across++) {
      unsigned x[ROWS / PIECE][4];
#pragma unroll
      for (int i = 0; i < ROWS / PIECE; i++)
        load_matrices<false>(x[i], a.in_piece(in_a, i, across));
#pragma unroll
      for (int j = 0; j < COLUMNS / PIECE; j++)
        add_piece<TYPE, false>(j, x, b.in_piece(in_b, j, across));
    }
  }

  /* Adds b's rows times their weights, which are rounded to its type. Sums lie in the lanes as a
   * left factor must, so the weights never leave their registers. */
  template <om_dtype TYPE, int TERMS, int B_ROWS, int DEPTH>
  __device__ void add_weighted(Sums<ROWS, TERMS> &weights, Tile<B_ROWS, DEPTH> b) {
    int in_b = b.place(own_lane() % 16, own_lane() / 16);
#pragma unroll
    for (int down = 0; down < TERMS / PIECE; down++) {
      unsigned x[ROWS / PIECE][4];
#pragma unroll
      for (int i = 0; i < OWN_ROWS; i++)
#pragma unroll
        for (int j = 0; j < 2; j++)
          x[i / 2][i % 2 + 2 * j] =
              pack_halves(TYPE, weights(i, 4 * down + 2 * j), weights(i, 4 * down + 2 * j + 1));
#pragma unroll
      for (int j = 0; j < COLUMNS / PIECE; j++)
        add_piece<TYPE, true>(j, x, b.in_piece(in_b, down, j));
    }
  }

  template <om_dtype TYPE, bool TRANSPOSED>
  __device__ void add_piece(int j, const unsigned (&x)[ROWS / PIECE][4], const char *b) {
    unsigned y[4];
    load_matrices<TRANSPOSED>(y, b);
#pragma unroll
    for (int i = 0; i < ROWS / PIECE; i++) {
      multiply_matrices<TYPE>(pieces[i][2 * j], x[i], y[0], y[1]);
      multiply_matrices<TYPE>(pieces[i][2 * j + 1], x[i], y[2], y[3]);
    }
  }

  /* Stores one of the lane's rows times `factor`, or else zeros, as far as the row has elements. */
  template <om_dtype TYPE>
  __device__ void store(int own_row, const Heads &to, int64_t at, int elements, float factor,
                        bool zeros) {
#pragma unroll
    for (int j = 0; j < OWN_COLUMNS; j += 2)
      if (j / 2 * 8 < elements)
        *(unsigned *)&to.data.as<unsigned short>(at + column(j)) =
            zeros
                ? 0
                : pack_halves(TYPE, (*this)(own_row, j) * factor, (*this)(own_row, j + 1) * factor);
  }
};

/* Works something out once for the block. Each barrier makes the compiler read shared memory anew,
 * so it keeps neither that, nor the addresses that follow from it, in registers that the sums need.
 */
template <class T, class Find> __device__ const T &for_the_block(Find find) {
  SHARED(T, found, 1);
  if (threadIdx.x == 0)
    *found = find();
  __syncthreads();
  return *found;
}

/* How much of a step a warp's rows see, given the spans of its first and its last. */
struct Sight {
  bool any, all;

  __device__ Sight(Span first, Span last, int step_first, int step_end)
      : any(step_first < last.end && step_end > first.first),
        all(step_first >= last.first && step_end <= first.end) {}
};

/* Refuses what the tensor-core kernels cannot take. Returns the DEPTH of the tiles that it needs.
 */
inline int require_tiles(Job &job, const Attention &a) {
  int type = a.q.data.dtype, longer = (int)most(a.depth, a.width);
  job.require(job.gpu.architecture >= 80 && type != OM_F32);
  job.require(a.depth % PACK == 0 && a.width % PACK == 0 && longer <= 4 * PANEL);
  for (const char *name : {"q", "k", "v", "y", "dy", "dq", "dk", "dv"})
    if (Tensor tensor = job.tensor(name)) {
      job.require(tensor.dtype == type && tensor.offset % PACK == 0 &&
                  tensor.strides[tensor.rank - 1] == 1);
      for (int axis = 0; axis < tensor.rank - 1; axis++)
        job.require(tensor.stride_within(tensor.rank, axis) % PACK == 0);
    }
  job.truncating = true;
  return (int)most(power_of_two(longer, 4 * PANEL), PANEL);
}
