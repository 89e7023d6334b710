/* The rule for one element, and the weights of a fold. */
#include "core/case/case.h"
#include "core/judge/compare.h"
#include "core/judge/fold.h"
#include "tests/support/support.h"

static bool passes(om_standard standard, double got, double value, double error) {
  return om_compare(&standard, &got, &value, &error, 1).wrong == 0;
}

static const om_standard f32 = {OM_F32}, f16 = {OM_F16};

TEST(the_bound_is_half_an_ulp_and_four_error_scales) {
  g_assert_true(passes(f16, 1, 1 + 0x1p-11, 0));
  g_assert_false(passes(f16, 1, 1 + 0x1.01p-11, 0));
  g_assert_true(passes(f16, 1, 1.5 + 0x1p-11, 0.125));
  g_assert_false(passes(f16, 1, 1.5 + 0x1.01p-11, 0.125));
  g_assert_true(passes(f16, 0, 0x1p-25, 0));
  g_assert_false(passes(f16, 0, 0x1p-24, 0));
}

TEST(an_exact_probe_takes_only_the_nearest_even) {
  om_standard exact = {OM_F16, .exact = true};
  g_assert_true(passes(exact, 2048, 2049, 100));
  g_assert_false(passes(exact, 2050, 2049, 100));
}

TEST(nan_and_infinities_must_match_in_class) {
  const double classes[] = {1, NAN, INFINITY, -INFINITY};
  for (int got = 0; got < 4; got++)
    for (int value = 0; value < 4; value++)
      g_assert_cmpint(passes(f32, classes[got], classes[value], value ? 0 : 1e9), ==, got == value);
  g_assert_false(passes(f32, 2, 1, NAN));
}

TEST(an_error_scale_beside_an_infinity_allows_whatever_is_not_finite) {
  g_assert_true(passes(f32, NAN, INFINITY, 1));
  g_assert_true(passes(f32, -INFINITY, NAN, 1));
  g_assert_false(passes(f32, 3e38, INFINITY, 1));
}

TEST(a_result_too_large_for_its_type_must_overflow) {
  g_assert_true(passes(f16, INFINITY, 70000, 0));
  g_assert_true(passes(f16, INFINITY, 65500, 5));
  g_assert_false(passes(f16, INFINITY, 65500, 1));
  g_assert_false(passes(f16, -INFINITY, 70000, 0));
  g_assert_false(passes(f16, 65504, 70000, 0));
}

TEST(an_unspecified_element_may_be_anything) {
  g_assert_true(passes(f32, NAN, 1, INFINITY));
}

TEST(a_transform_may_spread_nan_but_not_lose_it) {
  om_standard spreading = {OM_F32, .nan_may_spread = true};
  g_assert_true(passes(spreading, NAN, 1, 0));
  g_assert_false(passes(spreading, 1, NAN, 0));
  g_assert_false(passes(spreading, 2, 1, 0));
}

TEST(a_check_that_zeros_would_pass_has_no_power) {
  g_assert_cmpint(om_power_of(&f32, (double[]){0, 1}, (double[]){0, 0.1}, 2), ==, OM_ZEROS_FAIL);
  g_assert_cmpint(om_power_of(&f32, (double[]){0, 1}, (double[]){0, 0.3}, 2), ==, OM_ZEROS_PASS);
  g_assert_cmpint(om_power_of(&f16, (double[]){0, 1e-9}, (double[]){0, 0}, 2), ==, OM_ALL_ZERO);
}

TEST(fold_weights_are_integers_other_than_0_that_add_up_to_1) {
  for (int seed = 0; seed < 2000; seed++) {
    g_autofree char *line = g_strdup_printf("gemm a=%dx3 b=3x%d", 2 + seed % 5, 2 + seed % 300);
    g_autoptr(om_case) c = om_case_parse(line, NULL);
    om_tile tile = om_tile_whole(c);
    g_auto(om_fold) fold = om_fold_new(c, &tile, seed % 2 ? 100 : 0x1p50, seed);
    for (int f = 0; f < 2; f++) {
      double sum = 0;
      for (const double *weight = fold.weights[f];
           weight < fold.weights[f] + tile.count[fold.axes[f]]; weight++) {
        g_assert_true(*weight != 0 && *weight == rint(*weight) && fabs(*weight) < 5000);
        sum += *weight;
      }
      g_assert_cmpfloat(sum, ==, 1);
    }
  }
}
