/* Counts where the emulator's fragment layouts agree with those of NVIDIA's CuTe, and where not. */
#include <cute/tensor.hpp>

#include "plugins/cuda_emulated/fragments.h"

using namespace emulator;

static int agreed, differed;

/* `ours` gives a lane's element as CuTe numbers it. */
template <class Layout, class Ours> static void compare(Layout theirs, Ours ours, int step = 1) {
  for (int lane = 0; lane < 32; lane++)
    for (int i = 0; i < cute::size<1>(theirs) / step; i++)
      (theirs(lane, i * step) == ours(lane, i) ? agreed : differed)++;
}

/* CuTe counts down the columns of a and c, and along the rows of b. */
template <class Instruction> static void compare_mma(int packed) {
  using Traits = cute::MMA_Traits<Instruction>;
  compare(typename Traits::ALayout{}, [=](int lane, int i) {
    Coordinates at = element_of_a(lane, i, packed);
    return at.row + 16 * at.column;
  });
  compare(typename Traits::BLayout{}, [=](int lane, int i) {
    Coordinates at = element_of_b(lane, i, packed);
    return 8 * at.row + at.column;
  });
  compare(typename Traits::CLayout{}, [](int lane, int i) {
    Coordinates at = element_of_c(lane, i);
    return at.row + 16 * at.column;
  });
}

/* Here it counts bits, of which each lane's row has 128. */
template <class Instruction> static void compare_ldmatrix(bool transposed) {
  compare(
      typename cute::Copy_Traits<Instruction>::DstLayout{},
      [=](int lane, int i) {
        Coordinates at = element_loaded(lane, i, transposed);
        return 128 * at.row + 16 * at.column;
      },
      16);
}

int main() {
  compare_mma<cute::SM80_16x8x16_F32F16F16F32_TN>(2);
  compare_mma<cute::SM80_16x8x16_F32BF16BF16F32_TN>(2);
  compare_mma<cute::SM80_16x8x8_F32TF32TF32F32_TN>(1);
  compare_ldmatrix<cute::SM75_U32x4_LDSM_N>(false);
  compare_ldmatrix<cute::SM75_U16x8_LDSM_T>(true);
  printf("%d agree, %d differ\n", agreed, differed);
}
