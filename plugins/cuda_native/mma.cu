/* Tiles on the tensor cores of sm_80 and later: f16, bf16, and f32 as TF32. */
#include "plugins/cuda_native/tiled.cuh"

namespace {

template <om_dtype TYPE> struct Stored {
  using Type = unsigned short;
};

template <> struct Stored<OM_F32> {
  using Type = float;
};

/* The four warps each take a quarter of the tile, in pieces of 16 x 8. A step is 128 bytes of
 * terms, which is a cache line and four instructions' worth. So that a fragment's loads meet no
 * bank twice, each line has its packs in another order, or else each term is padded. */
template <om_dtype TYPE, int TILE_ROWS, int TILE_COLUMNS> struct Mma {
  using Element = Stored<TYPE>::Type;
  static constexpr int PACK = 16 / sizeof(Element);
  static constexpr int ROWS = TILE_ROWS, COLUMNS = TILE_COLUMNS, DEPTH = 8 * PACK, STAGES = 3;
  static constexpr bool KEEPS_ORDER = true;
  template <int LINES> static constexpr int TILE_SIZE = DEPTH * (LINES + 8);

  template <int LINES, bool ALONG_TERMS> __device__ static int place(int line, int term) {
    return ALONG_TERMS ? line * DEPTH + (term ^ (line & 7) * PACK) : term * (LINES + 8) + line;
  }

  float sums[ROWS / 32][COLUMNS / 16][4] = {};

  __device__ static int lane() {
    return (int)(threadIdx.x % WARP);
  }
  __device__ static int first_row() {
    return (int)(threadIdx.x / WARP % 2) * (ROWS / 2);
  }
  __device__ static int first_column() {
    return (int)(threadIdx.x / WARP / 2) * (COLUMNS / 2);
  }

  /* Four matrices of 8 lines by a pack of terms, which cover 16 lines by two packs. They come in
   * the order that the instruction wants its registers in: lines first for `a`, and terms first for
   * `b`. */
  template <int LINES, bool IS_B, bool ALONG_TERMS>
  __device__ static void load_fragment(unsigned (&to)[4], const Element *tile, int line, int term) {
    auto element = [=](int matrix, int more_lines, int more_terms) {
      return tile +
             place<LINES, ALONG_TERMS>(line + (IS_B ? matrix / 2 : matrix % 2) * 8 + more_lines,
                                       term + (IS_B ? matrix % 2 : matrix / 2) * PACK + more_terms);
    };
    if constexpr (ALONG_TERMS)
      load_matrices<false>(to, element(lane() / 8, lane() % 8, 0));
    else if constexpr (TYPE != OM_F32)
      load_matrices<true>(to, element(lane() / 8, 0, lane() % 8));
    if constexpr (TYPE == OM_F32) {
#pragma unroll
      for (int i = 0; i < 4; i++) /* ldmatrix transposes only halves */
        to[i] = round_to_tf32(ALONG_TERMS ? to[i]
                                          : __float_as_uint(*element(i, lane() / 4, lane() % 4)));
    }
  }

  template <bool A_ALONG_TERMS, bool B_ALONG_TERMS>
  __device__ void accumulate(const Element *a, const Element *b) {
#pragma unroll
    for (int term = 0; term < DEPTH; term += 2 * PACK) {
      unsigned x[ROWS / 32][4], y[COLUMNS / 32][4];
#pragma unroll
      for (int i = 0; i < ROWS / 32; i++)
        load_fragment<ROWS, false, A_ALONG_TERMS>(x[i], a, first_row() + 16 * i, term);
#pragma unroll
      for (int j = 0; j < COLUMNS / 32; j++)
        load_fragment<COLUMNS, true, B_ALONG_TERMS>(y[j], b, first_column() + 16 * j, term);
#pragma unroll
      for (int i = 0; i < ROWS / 32; i++)
#pragma unroll
        for (int j = 0; j < COLUMNS / 16; j++)
          multiply_matrices<TYPE>(sums[i][j], x[i], y[j / 2][j % 2 * 2], y[j / 2][j % 2 * 2 + 1]);
    }
  }

  /* With no branch inside a step, its loads can run ahead of its products. */
  __device__ void accumulate(const Element *a, const Element *b, bool a_along_terms,
                             bool b_along_terms) {
    if (a_along_terms)
      b_along_terms ? accumulate<true, true>(a, b) : accumulate<true, false>(a, b);
    else
      b_along_terms ? accumulate<false, true>(a, b) : accumulate<false, false>(a, b);
  }

  template <class Visit> __device__ void for_each_sum(Visit visit) const {
#pragma unroll
    for (int i = 0; i < ROWS / 32; i++)
#pragma unroll
      for (int j = 0; j < COLUMNS / 16; j++)
#pragma unroll
        for (int k = 0; k < 4; k++)
          visit(first_row() + 16 * i + k / 2 * 8 + lane() / 4,
                first_column() + 8 * j + lane() % 4 * 2 + k % 2, sums[i][j][k]);
  }
};

template <bool TF32, int ROWS, int COLUMNS> Division divide(Job &job, const Product &p) {
  int type = p.tensors[A].dtype;
  const char *override = getenv("NVIDIA_TF32_OVERRIDE");
  job.require(job.gpu.architecture >= 80 && type == p.tensors[B].dtype && TF32 == (type == OM_F32));
  job.require(!TF32 || !override || strcmp(override, "0") != 0);
  job.truncating = true;
  job.tf32 = TF32;
  return divide_into_tiles<Mma<TF32 ? OM_F32 : OM_F16, ROWS, COLUMNS>>(job, p);
}

template <int ROWS, int COLUMNS>
void launch_halves(Job &job, const Product &p, const Output &output) {
  (p.tensors[A].dtype == OM_F16 ? launch_tiles<Mma<OM_F16, ROWS, COLUMNS>>
                                : launch_tiles<Mma<OM_BF16, ROWS, COLUMNS>>)(job, p, output);
}

template <int ROWS, int COLUMNS>
constexpr ProductKernel HALVES = {divide<false, ROWS, COLUMNS>, launch_halves<ROWS, COLUMNS>};

template <int ROWS, int COLUMNS>
constexpr ProductKernel TF32 = {divide<true, ROWS, COLUMNS>,
                                launch_tiles<Mma<OM_F32, ROWS, COLUMNS>>};

} // namespace

const ProductKernel mma_128x128 = HALVES<128, 128>, mma_128x64 = HALVES<128, 64>,
                    mma_64x64 = HALVES<64, 64>;
const ProductKernel tf32_128x128 = TF32<128, 128>, tf32_128x64 = TF32<128, 64>,
                    tf32_64x64 = TF32<64, 64>;
