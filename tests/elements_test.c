/* Types, rounding, and passes over strided memory. */
#include "core/tensor/draw.h"
#include "tests/support/support.h"

/* As the Open Compute Project defines them. No case can have them yet. */
static const om_format e5m2 = {"e5m2", 1, 3, 15, -14, 8, OM_IEEE},
                       e4m3 = {"e4m3", 1, 4, 8, -6, 8, OM_NO_INFINITY},
                       e2m1 = {"e2m1", 0, 2, 2, 0, 4, OM_ALL_FINITE};

TEST(every_narrow_value_survives_a_round_trip_and_ties_go_to_even) {
  const om_format *formats[] = {om_format_of(OM_F16), om_format_of(OM_BF16), &e5m2, &e4m3, &e2m1};
  for (size_t f = 0; f < G_N_ELEMENTS(formats); f++) {
    const om_format *format = formats[f];
    for (int bits = 0; bits < (1 << format->bits) - 1; bits++) {
      double value = om_half_to_double(format, bits), next = om_half_to_double(format, bits + 1);
      if (!isnan(value))
        g_assert_cmphex(om_half_from_double(format, value), ==, bits);
      if (!isfinite(value) || !isfinite(next) || next == 0)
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

TEST(what_overflows_becomes_what_the_format_has) {
  g_assert_cmpfloat(om_largest(&e5m2), ==, 57344);
  g_assert_cmpfloat(om_largest(&e4m3), ==, 448);
  g_assert_cmpfloat(om_largest(&e2m1), ==, 6);
  g_assert_cmphex(om_half_from_double(&e5m2, 1e6), ==, 0x7c);
  g_assert_cmphex(om_half_from_double(&e4m3, 464), ==, 0x7e);
  g_assert_true(isnan(om_half_to_double(&e4m3, om_half_from_double(&e4m3, 465))));
  g_assert_cmphex(om_half_from_double(&e2m1, -INFINITY), ==, 0xf);
  g_assert_cmpfloat(om_half_to_double(&e4m3, 1), ==, 0x1p-9);
}

TEST(small_integers_are_packed_with_the_first_in_the_low_bits) {
  const om_format i4 = {.bits = 4, .encoding = OM_SIGNED},
                  u8 = {.bits = 8, .encoding = OM_UNSIGNED};
  uint8_t bytes[2] = {0, 0x55};
  om_store_small(&i4, bytes, 1, -8);
  om_store_small(&i4, bytes, 0, 7);
  om_store_small(&i4, bytes, 2, -1);
  g_assert_cmpmem(bytes, 2, "\x87\x5f", 2);
  g_assert_cmpfloat(om_load_small(&i4, bytes, 1), ==, -8);
  g_assert_cmpfloat(om_load_small(&u8, bytes, 0), ==, 135);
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
