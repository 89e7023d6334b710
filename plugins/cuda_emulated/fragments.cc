#include "plugins/cuda_emulated/fragments.h"

#include <array>
#include <bit>
#include <opmatch/elements.h>

#include "plugins/cuda_emulated/block.h"

namespace emulator {
namespace {

std::array<float, 1 << 16> tabulate_f16() noexcept {
  std::array<float, 1 << 16> values;
  for (size_t bits = 0; bits < values.size(); bits++)
    values[bits] = (float)om_half_to_double(om_format_of(OM_F16), bits);
  return values;
}

const std::array<float, 1 << 16> F16_VALUES = tabulate_f16();

template <om_dtype TYPE> float element(const unsigned *registers, int i) {
  if (TYPE == OM_F32) /* the low 13 bits are not read */
    return std::bit_cast<float>(registers[i] & ~0x1fffU);
  unsigned bits = registers[i / 2] >> (i % 2 * 16);
  return TYPE == OM_F16 ? F16_VALUES[bits & 0xffff] : std::bit_cast<float>(bits << 16);
}

/* Tensor cores add exact products, and then drop the bits that do not fit. */
float toward_zero(double sum) {
  float nearest = (float)sum;
  return isfinite(nearest) && fabs((double)nearest) > fabs(sum)
             ? std::bit_cast<float>(std::bit_cast<unsigned>(nearest) - 1)
             : nearest;
}

template <om_dtype TYPE> void multiply(MatrixProduct *const *lanes) {
  constexpr int PACKED = TYPE == OM_F32 ? 1 : 2, TERMS = 8 * PACKED;
  double a[16][TERMS], b[TERMS][8], c[16][8] = {};
  for (int lane = 0; lane < LANES; lane++) {
    for (int i = 0; i < 4 * PACKED; i++)
      a[element_of_a(lane, i, PACKED).row][element_of_a(lane, i, PACKED).column] =
          element<TYPE>(lanes[lane]->a, i);
    for (int i = 0; i < 2 * PACKED; i++)
      b[element_of_b(lane, i, PACKED).row][element_of_b(lane, i, PACKED).column] =
          element<TYPE>(lanes[lane]->b, i);
  }
  for (int row = 0; row < 16; row++)
    for (int term = 0; term < TERMS; term++)
      for (int column = 0; column < 8; column++)
        c[row][column] += a[row][term] * b[term][column];
  for (int lane = 0; lane < LANES; lane++)
    for (int i = 0; i < 4; i++)
      lanes[lane]->c[i] = toward_zero(lanes[lane]->c[i] +
                                      c[element_of_c(lane, i).row][element_of_c(lane, i).column]);
}

} // namespace

float f16_to_float(unsigned short bits) {
  return F16_VALUES[bits];
}

unsigned round_to_half(om_dtype type, float value) {
  return om_half_from_double(om_format_of(type), value);
}

void shuffle(int, void *const *brought) {
  auto lanes = (Shuffle *const *)brought;
  unsigned given[LANES];
  for (int lane = 0; lane < LANES; lane++)
    given[lane] = lanes[lane]->value;
  for (int lane = 0; lane < LANES; lane++)
    lanes[lane]->value = given[(lane ^ lanes[lane]->distance) % LANES];
}

void load_matrices(int, void *const *brought) {
  auto lanes = (MatrixLoad *const *)brought;
  for (int lane = 0; lane < LANES; lane++)
    for (int i = 0; i < 8; i++) {
      Coordinates from = element_loaded(lane, i, lanes[lane]->transposed);
      memcpy(&lanes[lane]->registers[i], (const unsigned short *)lanes[from.row]->row + from.column,
             2);
    }
}

void multiply_matrices(int, void *const *brought) {
  auto lanes = (MatrixProduct *const *)brought;
  om_dtype type = lanes[0]->type;
  (type == OM_F32   ? multiply<OM_F32>
   : type == OM_F16 ? multiply<OM_F16>
                    : multiply<OM_BF16>)(lanes);
}

} // namespace emulator
