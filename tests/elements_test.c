/* Types, rounding, and passes over strided memory. */
#include "core/tensor/draw.h"
#include "tests/support/support.h"

TEST(every_half_value_survives_a_round_trip_and_ties_go_to_even) {
  for (int32_t dtype = OM_F16; dtype <= OM_BF16; dtype++) {
    const om_format *format = om_format_of(dtype);
    for (int bits = 0; bits < 0xffff; bits++) {
      double value = om_half_to_double(format, bits), next = om_half_to_double(format, bits + 1);
      if (!isnan(value))
        g_assert_cmphex(om_half_from_double(format, value), ==, bits);
      if (!isfinite(value) || !isfinite(next))
        continue;
      double tie = (value + next) / 2;
      g_assert_cmphex(om_half_from_double(format, tie), ==, bits + bits % 2);
      g_assert_cmphex(om_half_from_double(format, nextafter(tie, value)), ==, bits);
      g_assert_cmphex(om_half_from_double(format, nextafter(tie, next)), ==, bits + 1);
    }
  }
}

TEST(half_types_have_their_standard_bits) {
  g_assert_cmphex(om_half_from_double(om_format_of(OM_F16), 1), ==, 0x3c00);
  g_assert_cmphex(om_half_from_double(om_format_of(OM_F16), -0x1p-24), ==, 0x8001);
  g_assert_cmphex(om_half_from_double(om_format_of(OM_BF16), -2), ==, 0xc000);
  g_assert_cmpfloat(om_round(OM_F16, 65519.9), ==, 65504);
  g_assert_cmpfloat(om_round(OM_F16, 65520), ==, INFINITY);
  g_assert_cmpfloat(om_round(OM_BF16, -1e300), ==, -INFINITY);
  g_assert_true(isnan(om_round(OM_BF16, NAN)));
}

static om_tensor random_view(GRand *random, om_tensor tensor) {
  int64_t stride = g_rand_int_range(random, 1, 3);
  for (int i = 0, first = g_rand_int_range(random, 0, tensor.rank); i < tensor.rank; i++) {
    int axis = (first + tensor.rank - i) % tensor.rank;
    tensor.strides[axis] = stride;
    stride = stride * tensor.dims[axis] + g_rand_int_range(random, 0, 2);
  }
  tensor.dtype = g_rand_int_range(random, OM_F64, OM_BF16 + 1);
  return tensor;
}

TEST(a_copy_between_any_views_moves_each_element_to_its_place) {
  g_autoptr(GRand) random = g_rand_new_with_seed(1);
  for (int round = 0; round < 100; round++) {
    om_tensor shape = {.rank = g_rand_int_range(random, 1, 6)};
    for (int axis = 0; axis < shape.rank; axis++)
      shape.dims[axis] = g_rand_int_range(random, 1, 6);
    shape.dims[round % shape.rank] *= round % 10 ? 1 : 5000; /* so that threads share it */
    om_tensor from = random_view(random, shape), to = random_view(random, shape);
    g_autofree void *source = g_malloc0(om_tensor_bytes(&from)),
                    *target = g_malloc0(om_tensor_bytes(&to));
    om_view from_view = om_view_of(&from, source), to_view = om_view_of(&to, target);
    om_draw_into(&(om_draw)OM_NORMAL(0, 1), round, &from_view);
    om_view_copy(&to_view, &from_view);
    for (int64_t i = 0; i < om_element_count(&shape); i++)
      g_assert_cmpfloat(
          om_load(to.dtype, target, om_element_offset(&to, i)), ==,
          om_round(to.dtype, om_load(from.dtype, source, om_element_offset(&from, i))));
  }
}

TEST(draws_have_the_mean_and_deviation_that_they_claim) {
  enum { COUNT = 200000 };
  const struct {
    om_draw draw;
    double mean, deviation;
  } draws[] = {
      {OM_NORMAL(3, 2), 3, 2},
      {OM_UNIFORM(1, 3), 2, 0.577},
      {{OM_DRAW_LATTICE, 1, 2, .choices = 2, .density = 0.2}, 0, 1},
  };
  om_tensor tensor = {.dtype = OM_F64, .rank = 1, .dims = {COUNT}, .strides = {1}};
  g_autofree double *values = g_new0(double, COUNT);
  om_view view = om_view_of(&tensor, values);
  for (size_t d = 0; d < G_N_ELEMENTS(draws); d++) {
    om_draw_into(&draws[d].draw, d, &view);
    double sum = 0, squares = 0;
    for (int i = 0; i < COUNT; i++) {
      sum += values[i];
      squares += pow(values[i] - draws[d].mean, 2);
    }
    g_assert_cmpfloat_with_epsilon(sum / COUNT, draws[d].mean, 0.02);
    g_assert_cmpfloat_with_epsilon(sqrt(squares / COUNT), draws[d].deviation, 0.02);
  }
}
