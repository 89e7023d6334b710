/* Faults show in cases that are too large for the reference to compute in whole. */
#include "tests/support/expect.h"

static const char *const large_cases[] = {
    "gemm a=300x400 b=400x300",
    "gemm a=3x200x300 b=300x200 alpha=0.3 tb=1",
    "gemm a=300x400 b=400x300 alpha=-0.5 beta=2 bias=1 c.strides=310,1",
    "conv.fwd x=8x32x24x24 w=48x16x3x3 pad=1 groups=2 bias=1 layout=nhwc",
    "conv.dgrad x=8x32x31x31 w=96x16x3x3 stride=2 groups=2 beta=1",
    "conv.wgrad x=4x48x900 w=96x24x3 dilation=4 groups=2 bias=1",
};

TEST(large_cases_pass_when_right) {
  for (size_t i = 0; i < G_N_ELEMENTS(large_cases); i++)
    expect_pass("right", large_cases[i]);
}

TEST(large_cases_hide_no_wrong_element) {
  for (size_t i = 0; i < G_N_ELEMENTS(large_cases); i += SANITIZED ? 6 : is_full_run() ? 1 : 3) {
    expect_wrong("misses_one", large_cases[i], "(wrong: 1 of ");
    expect_wrong("skips_one", large_cases[i], "(wrong: 1 of ");
    expect_wrong("swaps_two", large_cases[i], "");
    expect_wrong("drops_term", large_cases[i], "");
  }
}

TEST(large_cases_hide_no_loss_of_precision) {
  if (skipped_as_slow())
    return;
  for (size_t i = 0; i < G_N_ELEMENTS(large_cases); i += is_full_run() ? 1 : 3) {
    expect_wrong("narrows_first", large_cases[i], "");
    expect_wrong("narrows_second", large_cases[i], "");
    expect_wrong("scales", large_cases[i], "");
    expect_wrong("loses_nan", large_cases[i], "NaN");
  }
}

TEST(a_wrong_element_is_placed_rightly_among_groups_and_tiles) {
  expect_wrong("misses_one", large_cases[3], "y[3,30,13,2] is ");
  expect_wrong("misses_one", "batchnorm.infer x=2x77x128x128", "y[0,70,0,0] is ");
}

TEST(a_large_case_of_a_narrow_type_hides_no_wrong_element) {
  const char *line = "gemm a=96x3000 b=3000x96 dtype=bf16 beta=1";
  expect_wrong("misses_one", line, "every output");
  expect_pass("right", line);
}

TEST(a_declared_transform_may_be_inexact_but_not_wrong) {
  expect_wrong("blurs", large_cases[0], "every term");
  expect_pass("blurs,declares=transform=2", large_cases[0]);
  expect_pass("blurs,declares=transform=2", "conv.fwd x=2x4x9x9 w=4x4x3x3 pad=3");
  expect_wrong("blurs_and_misses_one,declares=transform=2", large_cases[0], "(wrong: 1 of ");
}

TEST(a_large_case_gets_infinities_too) {
  expect_wrong("clamps_infinity", large_cases[0], "inf");
}

TEST(a_term_dropped_from_one_row_shows_in_a_large_case_of_a_narrow_type) {
  if (skipped_as_slow())
    return;
  for (int terms = 3000; terms < 3004; terms++) {
    g_autofree char *line = g_strdup_printf("gemm a=256x%d b=%dx32 dtype=bf16", terms, terms);
    expect_wrong("drops_term", line, "probe \"every ");
  }
}

TEST(a_narrow_accumulator_shows_in_any_one_tile) {
  if (skipped_as_slow())
    return;
  expect_wrong("sums_one_tile_narrowly", "gemm a=500x256 b=256x700 dtype=bf16", "c[");
  expect_wrong("sums_one_tile_narrowly", "gemm a=700x64 b=64x500 dtype=f16", "c[");
}

TEST(one_pass_variance_shows_in_long_norms) {
  if (skipped_as_slow())
    return;
  expect_wrong("one_pass_variance", "batchnorm.fwd x=32x4x56x56", "large mean");
  expect_wrong("one_pass_variance,declares=long_sums=1e6", "batchnorm.fwd x=32x2x112x112",
               "large mean");
}
