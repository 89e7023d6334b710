/* cpu_ref's loops for each instruction set that this processor has, against plain arithmetic. Other
 * tests meet only the widest. */
#include <opmatch/elements.h>

#include "plugins/cpu_ref/vectors/vectors.h"
#include "tests/support/support.h"

enum { SIDE = 37, COUNT = SIDE * SIDE };

static int sets_here(const vector_loops *sets[static 3]) {
  sets[0] = &loops_sse2, sets[1] = &loops_avx2, sets[2] = &loops_avx512;
  return vectors == &loops_sse2 ? 1 : vectors == &loops_avx2 ? 2 : 3;
}

static void expect_near(double got, double wanted, double error, const char *what) {
  if (!(got == wanted || (isnan(got) && isnan(wanted)) || fabs(got - wanted) <= error))
    g_error("%s is %.9g, and should be %.9g", what, got, wanted);
}

static void expect_round_trip(const vector_loops *set, tile t, const float *values) {
  float stored[2 * COUNT] = {0}, back[COUNT];
  t.data = stored;
  set->store(&t, values, SIDE);
  set->load(back, SIDE, &t);
  for (int64_t row = 0; row < t.rows; row++)
    for (int64_t i = 0; i < t.columns; i++) {
      double wanted = om_round(t.dtype, values[row * SIDE + i]);
      expect_near(om_load(t.dtype, stored, t.start + row * t.row_step + i * t.step), wanted, 0,
                  set->name);
      expect_near(back[row * SIDE + i], wanted, 0, set->name);
    }
}

TEST(tiles_move_in_every_type_and_direction) {
  g_autoptr(GRand) random = g_rand_new_with_seed(1);
  float values[COUNT];
  for (int i = 0; i < COUNT; i++) { /* any bits, and every fourth a tie in bf16 */
    uint32_t bits = g_rand_int(random);
    memcpy(&values[i], &(uint32_t){i % 4 ? bits : (bits & ~0xffffU) | 0x8000}, sizeof bits);
    values[i] = i % 3 ? values[i] : (float)g_rand_double_range(random, -7e4, 7e4) / (float)(i + 1);
  }
  const vector_loops *sets[3];
  for (int s = 0, count = sets_here(sets); s < count; s++)
    for (int32_t dtype = OM_F32; dtype <= OM_BF16; dtype++)
      for (int64_t columns = 3; columns <= SIDE; columns += 17) {
        expect_round_trip(sets[s], (tile){dtype, NULL, 1, 1, columns, SIDE, SIDE}, values);
        expect_round_trip(sets[s], (tile){dtype, NULL, 0, SIDE, columns, 1, SIDE}, values);
        expect_round_trip(sets[s], (tile){dtype, NULL, 0, 2, columns, 2L * SIDE, 5}, values);
      }
}

static void expect_products_of_codes(const vector_loops *set, int32_t dtype, int64_t length) {
  enum { LINES = 5, PITCH = 320, ROOM = 512 };
  g_autoptr(GRand) random = g_rand_new_with_seed((guint32)length);
  uint8_t codes[LINES * PITCH];
  for (size_t i = 0; i < sizeof codes; i++) /* no NaN or infinity */
    codes[i] = (uint8_t)g_rand_int(random) & (dtype == OM_E4M3 || dtype == OM_E5M2 ? 0xbf : 0xff);
  int64_t in_byte = dtype == OM_I4 || dtype == OM_U4 || dtype == OM_E2M1 ? 2 : 1;
  int64_t in_lane = 4 * in_byte, block = in_lane * set->lanes, woven[ROOM];
  float x[ROOM] = {0}, sums[ROOM] = {0}, dots[LINES], added[ROOM] = {0},
        weights[] = {1, -2, 3, 1, 2};
  for (int64_t i = 0; i < length; i++) {
    woven[i] = i - i % block + i % in_lane * set->lanes + i % block / in_lane;
    sums[i / in_lane] += x[woven[i]] = (float)g_rand_int_range(random, -3, 4);
  }
  code_lines lines = {dtype, codes, LINES, PITCH, length};
  set->dot_codes(dots, &lines, &(code_groups){.group = length}, x, sums);
  set->add_codes(added, &lines, weights);
  double columns[ROOM] = {0};
  for (int64_t line = 0; line < LINES; line++) {
    double dot = 0;
    for (int64_t i = 0; i < length; i++) {
      double code = om_load(dtype, codes + line * PITCH, i);
      dot += code * x[woven[i]], columns[i] += code * weights[line];
    }
    expect_near(dots[line], dot, 1e-4, set->name);
  }
  for (int64_t i = 0; i < length; i++)
    expect_near(added[woven[i]], columns[i], 1e-5, set->name);
}

TEST(codes_of_every_type_multiply_at_any_length) {
  const int32_t types[] = {OM_E4M3, OM_E5M2, OM_E2M1, OM_I8, OM_U8, OM_I4, OM_U4};
  const vector_loops *sets[3];
  for (int s = 0, count = sets_here(sets); s < count; s++)
    for (size_t t = 0; t < G_N_ELEMENTS(types); t++)
      for (int64_t length = 2; length < 300; length += 42)
        expect_products_of_codes(sets[s], types[t], length);
}

static void expect_reductions(const vector_loops *set, const float *x, int64_t count) {
  double sum = 0, squares = 0, around = 0, weights = 0, least = INFINITY;
  float y[COUNT];
  for (int64_t i = 0; i < count; i++) {
    sum += x[i], squares += x[i] * x[i], around += (x[i] - 2) * (x[i] - 2),
        weights += exp(x[i] - 1.0);
    least = isnan(x[i]) || x[i] < least ? x[i] : least;
  }
  expect_near(set->sum(x, count), sum, 1e-6 * sum, "a sum");
  expect_near(set->dot(x, x, count), squares, 1e-6 * squares, "a product");
  expect_near(set->squares_around(x, 2, count), around, 1e-6 * around, "a variance");
  expect_near(set->exponentials(y, x, 1, count), weights, 1e-6 * weights, "a denominator");
  expect_near(set->largest(x, -1, count), -least, 0, "a minimum");
  set->join_rows(y, x, 1, count, 1, -1);
  expect_near(y[0], -least, 0, "a column's minimum");
  set->join_rows(y, x, 0, 3, count, 0);
  expect_near(y[count - 1], 3 * x[count - 1], 1e-6, "the last column's sum");
}

TEST(reductions_and_functions_take_any_length) {
  static double (*const plain[])(double) = {exp, expm1, log, log1p, tanh, erf, sin, cos};
  g_autoptr(GRand) random = g_rand_new_with_seed(2);
  float x[COUNT], y[COUNT];
  for (int i = 0; i < COUNT; i++)
    x[i] = (float)g_rand_double_range(random, 0.1, 1.5);
  x[140] = NAN;
  const vector_loops *sets[3];
  for (int s = 0, count = sets_here(sets); s < count; s++) {
    for (int64_t length = 1; length < 200; length++)
      expect_reductions(sets[s], x, length);
    for (function f = EXP; f <= COS; f++) {
      sets[s]->apply(f, y, x, SIDE);
      for (int i = 0; i < SIDE; i++)
        expect_near(y[i], plain[f](x[i]), 5e-7, sets[s]->name);
    }
  }
}
