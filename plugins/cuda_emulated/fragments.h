/* What the lanes of a warp do together: shuffles, ldmatrix and mma, as the PTX manual lays them
 * out. */
#pragma once

#include <opmatch/problem.h>

namespace emulator {

struct Coordinates {
  int row, column;
};

/* Where a lane's i-th element lies. A register holds `packed` of them: 2 halves, or 1 of TF32.
 * a is 16 rows by 8 * packed terms, b is those terms by 8 columns, and c is 16 by 8. */
constexpr Coordinates element_of_a(int lane, int i, int packed) {
  return {lane / 4 + i / packed % 2 * 8, (lane % 4 + i / packed / 2 * 4) * packed + i % packed};
}

constexpr Coordinates element_of_b(int lane, int i, int packed) {
  return {(lane % 4 + i / packed * 4) * packed + i % packed, lane / 4};
}

constexpr Coordinates element_of_c(int lane, int i) {
  return {lane / 4 + i / 2 * 8, lane % 4 * 2 + i % 2};
}

/* For ldmatrix, the row is the lane that gave its address, and the column counts halves. */
constexpr Coordinates element_loaded(int lane, int i, bool transposed) {
  int matrix = i / 2, along = lane % 4 * 2 + i % 2, across = lane / 4;
  return transposed ? Coordinates{8 * matrix + along, across}
                    : Coordinates{8 * matrix + across, along};
}

float f16_to_float(unsigned short bits);
unsigned round_to_half(om_dtype type, float value);

/* Each action takes these, one from each lane. */
struct Shuffle {
  unsigned value;
  int distance;
};
void shuffle(int warp, void *const *brought);

struct MatrixLoad {
  const void *row;
  bool transposed;
  unsigned short registers[8];
};
void load_matrices(int warp, void *const *brought);

struct MatrixProduct {
  om_dtype type; /* OM_F32 for TF32 */
  float *c;
  const unsigned *a;
  unsigned b[2];
};
void multiply_matrices(int warp, void *const *brought);

} // namespace emulator
