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

TEST(one_wrong_element_shows_where_the_reference_takes_samples) {
  if (skipped_as_slow())
    return;
  const char *const lines[] = {"softmax.fwd x=2048x5000", "rmsnorm.bwd x=2048x4096",
                               "sgd x=3000x4001", "attention.fwd q=1x8x700x64 k=1x4x700x64"};
  for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
    g_autofree char *options =
        g_strdup_printf("spoils_one,env.PLACE=%d", g_test_rand_int_range(1, 999));
    expect_wrong(options, lines[i], "(wrong: 1 of ");
  }
}

/* The bound on random inputs is too wide to show it, or lets a habit excuse it. */
TEST(one_wrong_element_of_attention_shows_in_bf16) {
  for (int place = 1; place <= 3 && !skipped_as_slow(); place++) {
    g_auto(ran) r = judged(
        "check -b " FAULTY
        ",algo=spoils_one,env.PLACE=%d 'attention.fwd q=1x2x2048x32 k=1x2x2048x32 dtype=bf16'",
        place);
    g_assert_null(json_object_get(result_with(&r, "verdict", "wrong"), "right_if"));
  }
}

TEST(heads_that_repeat_on_other_probes_are_told_apart) {
  if (!skipped_as_slow())
    expect_wrong("repeats_first_half", "attention.fwd q=2x4x900x64 k=2x4x900x64",
                 "probe \"distinct lines\"");
}

/* The test backend runs the reference on all of a case at once, and in f64 the bound is tight. */
TEST(tiles_add_up_to_the_whole) {
  const char *const lines[] = {
      "reduce x=2x1500x1401 fn=mean axes=1,2",
      "reduce x=2200001 fn=min",
      "cross_entropy x=1101x1001 ignore_index=7",
      "bce x=701x1003 logits=1",
      "layernorm.bwd x=23x101x307",
      "attention.fwd q=1x1x1100x32 k=1x1x1000x32 causal=1",
      "ctc x=90x4x3001 target_lengths=3,0,7,5 input_lengths=90,60,80,70",
  };
  for (size_t i = 0; i < (SANITIZED ? 1 : G_N_ELEMENTS(lines)); i++) {
    g_autofree char *line = g_strconcat(lines[i], " dtype=f64", NULL);
    expect_pass("right", line);
  }
  expect_wrong("scales", lines[0], "y[0,0,0]");
}

TEST(a_beta_that_rounds_leaves_the_sums_exact) {
  const char *line = "gemm a=900x400 b=400x900 beta=0.7";
  expect_pass("right", line);
  expect_wrong("drops_term", line, "with no error allowed");
  expect_wrong("misses_one", line, "(wrong: 1 of ");
}

TEST(one_long_row_has_its_gradient_judged_as_well_as_its_sum) {
  if (skipped_as_slow())
    return;
  expect_wrong("scales", "cross_entropy x=1x1100000 ignore_index=0", "dx[");
  expect_pass("right", "rmsnorm.bwd x=1x450000");
}

TEST(a_long_maximum_gets_just_one_nan) {
  if (!skipped_as_slow())
    expect_wrong("drops_nan_of_one_half", "reduce x=2200001 fn=max", "probe \"NaN in x\"");
}
