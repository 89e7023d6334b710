/* Each kind of fault gets its verdict, and each harmless oddity passes. */
#include "tests/support/expect.h"

#define SMALL "gemm a=9x70 b=70x11"
#define NORM "batchnorm.fwd x=64x8"

TEST(a_wrong_value_is_named_with_its_probe_and_what_was_allowed) {
  expect_wrong("misses_one", SMALL, "probe \"every term\": c[4,1] is ");
  expect_wrong("misses_one", SMALL, "with no error allowed (wrong: 1 of 99 elements)");
  expect_wrong("misses_one", NORM, "probe \"random\": y[29,0] is ");
  expect_wrong("misses_one", NORM, ", off by 1 with ");
}

TEST(an_unwritten_output_shows_as_poison) {
  expect_wrong("skips_one", SMALL, "never written");
  expect_wrong("skips_one", NORM " dtype=bf16", "never written");
}

TEST(reading_the_old_output_or_the_workspace_is_wrong) {
  expect_wrong("reads_output", SMALL, "is NaN");
  expect_wrong("reads_workspace", SMALL, "is NaN");
}

TEST(writing_out_of_bounds_is_wrong_even_with_right_results) {
  expect_wrong("overruns", SMALL, "past the end of c, at byte 396 of a buffer of 396");
  expect_wrong("underruns", SMALL, "before the start of c");
  expect_wrong("overruns_workspace", SMALL, "past the end of its workspace, at byte 100 ");
  expect_wrong("fills_gap", SMALL " c.strides=16,1", "gap between the elements of c, at offset 11");
  expect_wrong("changes_input", SMALL, "changed an input, at a[0,1]");
}

TEST(a_long_overrun_is_stopped_and_still_reported_as_one) {
  expect_wrong("overruns_far", SMALL, "past the end of c");
}

TEST(guards_and_poison_work_on_a_device) {
  expect_pass("right,device=1", SMALL " beta=1");
  expect_wrong("skips_one,device=1", SMALL, "never written");
  expect_wrong("overruns,device=1", SMALL, "past the end of c");
  expect_wrong("overruns_workspace,device=1", SMALL, "past the end of its workspace");
  expect_wrong("reads_workspace,device=1", SMALL, "is NaN");
  expect_wrong("changes_input,device=1", SMALL, "changed an input");
}

TEST(changing_bits_between_runs_must_be_declared) {
  expect_wrong("jitters", SMALL, "does not declare nondeterministic");
  expect_pass("jitters,declares=nondeterministic", SMALL);
}

TEST(losing_nan_must_be_declared) {
  expect_wrong("loses_nan", SMALL, "probe \"NaN in a\"");
  expect_wrong("loses_nan", NORM, "expected NaN");
  expect_pass("loses_nan,declares=drops_nan", SMALL);
}

TEST(narrowed_inputs_must_be_declared_and_no_narrower_than_declared) {
  expect_wrong("narrows_first", SMALL, "every bit, left");
  expect_wrong("narrows_second", SMALL, "every bit, right");
  expect_pass("narrows_first,declares=tf32", SMALL);
  expect_pass("narrows_first,declares=tf32", SMALL " dtype=f16 a.dtype=f32");
  expect_pass("narrows_second,declares=tf32", SMALL " dtype=bf16 b.dtype=f32");
  expect_wrong("narrows_further,declares=tf32", SMALL, "every bit, left");
}

TEST(half_types_must_accumulate_widely_and_round_to_nearest) {
  expect_wrong("sums_narrowly", SMALL " dtype=f16", "every bit");
  expect_wrong("sums_narrowly", SMALL " dtype=bf16", "every bit");
  expect_wrong("rounds_to_zero", SMALL " dtype=f16", "one term");
  expect_wrong("rounds_to_zero", SMALL " dtype=bf16 bias=1", "one term");
  expect_pass("sums_narrowly,declares=half_partials=70", SMALL " dtype=bf16");
}

TEST(either_order_of_adding_a_bias_is_right) {
  if (skipped_as_slow())
    return;
  for (int i = 0; i < 3; i++) {
    g_autofree char *line = g_strdup_printf("gemm a=8x2000 b=2000x24 bias=1 dtype=%s",
                                            (const char *[]){"f32", "f16", "bf16"}[i]);
    expect_pass("starts_at_bias", line);
    expect_pass("adds_bias_later", line);
  }
}

TEST(the_old_output_may_be_part_of_what_is_stored) {
  expect_pass("adds_bias_last", "gemm a=131x53 b=53x67 beta=2 bias=1 dtype=f16");
  expect_pass("adds_in_32_parts,declares=half_partials=32",
              "gemm a=40x64 b=64x40 beta=1 dtype=f16");
}

TEST(a_limited_range_has_no_logits_far_apart) {
  expect_wrong("needs_small_logits", "softmax.fwd x=4x300", "NaN");
  expect_pass("needs_small_logits,declares=limited_range", "softmax.fwd x=4x300");
}

TEST(one_dropped_term_shows_in_a_long_sum_of_a_narrow_type) {
  if (skipped_as_slow())
    return;
  for (int terms = 400000; terms < 400004; terms++) {
    g_autofree char *line = g_strdup_printf("gemm a=1x%d b=%dx1 dtype=bf16", terms, terms);
    expect_wrong("drops_term", line, "probe \"every ");
  }
}

TEST(mistakes_in_the_variance_show) {
  expect_wrong("one_pass_variance", NORM, "rstd[");
  expect_wrong("unbiased_variance", "batchnorm.fwd x=2048x4", "rstd[");
  expect_wrong("eps_outside", NORM, "rstd[");
}

TEST(values_fill_the_range_of_their_type) {
  expect_wrong("narrows_range", "act.fwd x=64 fn=relu dtype=bf16", "");
  expect_wrong("narrows_range", "softmax.fwd x=8x64 dtype=bf16", "range");
  expect_wrong("narrows_range", "rmsnorm.fwd x=8x64 dtype=bf16", "");
  expect_wrong("saturates,declares=drops_nan", "reduce x=8x4000 fn=sum axes=1 dtype=f16", "65504");
  expect_wrong("saturates,declares=drops_nan", SMALL " dtype=f16", "range");
}

TEST(inputs_that_only_real_models_have_are_tried) {
  if (skipped_as_slow())
    return;
  expect_wrong("scales_after_storing", SMALL " alpha=0.125 dtype=f16", "range");
  expect_wrong("skips_zero_gradients", "sgd x=40 momentum=0.9", "g is 0");
  expect_wrong("rejects_index_0", "gather x=50000 indices=40 axis=0", "first and last indices");
  expect_wrong("skips_faint_keys", "attention.fwd q=1x1x1x8 k=1x1x1024x8 dtype=bf16", "sink");
}

TEST(an_offset_that_wraps_shows_without_the_memory_that_it_spans) {
  expect_wrong("wraps_offsets", "copy x=2x8 x.strides=540000000,1", "y[1,0]");
  expect_pass("right", "gemm a=3x8 b=8x4 a.strides=1073742848,1 c.strides=1073742848,1");
}

static double bound_width(const char *declares, const char *line) {
  g_auto(ran) r = judged("check -b '" FAULTY ",algo=right,declares=%s' '%s'", declares, line);
  return json_real_value(json_object_get(result_with(&r, "verdict", "pass"), "bound_width"));
}

TEST(a_pass_records_how_wide_its_bound_was) {
  double plain = bound_width("", SMALL);
  g_assert_true(plain > 0x1p-24 && plain < 1e-5);
  g_assert_cmpfloat(bound_width("tf32", SMALL), >, 100 * plain);
  g_assert_cmpfloat(bound_width("", SMALL " dtype=bf16"), >, 0x1p-10);
}

TEST(a_bound_that_would_pass_zeros_is_an_error) {
  expect_verdict("right,declares=transform=1e9", SMALL, "error", "zeros would pass");
}

/* As in `softmax(x).sum().backward()`. */
TEST(a_gradient_that_cancels_to_zero_is_no_error) {
  expect_pass("right", "softmax.bwd x=4x9 dy.strides=0,0");
  expect_pass("right", "layernorm.bwd x=4x9 dy.strides=0,0 scale.strides=0");
  expect_pass("right", "layernorm.bwd x=4x9 dtype=f64 x.strides=1,0");
  expect_pass("right", "batchnorm.bwd x=4x9 dtype=f16 dy.strides=0,0");
  expect_wrong("misses_one", "softmax.bwd x=4x9 dy.strides=0,0", "dx[");
}

TEST(batch_norms_gradient_may_fold_the_mean_into_a_constant) {
  expect_pass("folds_the_mean", "batchnorm.bwd x=120x8");
  expect_pass("folds_the_mean", "batchnorm.bwd x=120x8 dtype=f16");
}

TEST(the_printed_command_repeats_the_failure) {
  g_auto(ran) first =
      judged("check --seed 77 -b 'odd one=" FAULTY
             ",declares=\"tf32,drops_nan\",algo=@(right|misses_one)' '" SMALL " name=x'");
  assert_status(first, 1);
  json_t *failure = result_with(&first, "verdict", "wrong");
  const char *printed = strstr(first.out, "repeat: ") + strlen("repeat: ");
  g_autofree char *pasted = g_strndup(printed, strstr(printed, "\n\n") - printed);
  for (int i = 0; i < 2; i++) {
    g_auto(ran) again = judged("%s", (i ? pasted : field(failure, "repeat")) + strlen(OPMATCH));
    g_assert_cmpuint(json_array_size(again.results), ==, 1);
    g_assert_cmpstr(field(result_with(&again, "backend", "odd one"), "reason"), ==,
                    field(failure, "reason"));
  }
}

TEST(a_plan_that_keeps_its_first_pointers_is_wrong) {
  expect_wrong("keeps_pointers", SMALL, "");
}

TEST(going_through_f16_loses_range_that_no_declaration_gives_up) {
  expect_wrong("narrows_range", SMALL " dtype=bf16", "every bit");
  expect_wrong("narrows_range,declares=tf32", SMALL, "every bit");
}

TEST(wrong_rounding_shows_under_a_small_alpha) {
  expect_wrong("rounds_to_zero", SMALL " dtype=f16 alpha=0.0625", "every bit");
}

TEST(half_partials_do_not_excuse_a_dropped_term) {
  expect_wrong("drops_term,declares=half_partials=4", "gemm a=1x100000 b=100000x2 dtype=bf16",
               "every ");
}

TEST(an_index_is_judged_by_what_it_selects) {
  expect_wrong("repeats_index", "topk x=2x9 k=3", "indices[0,1] is ");
  expect_wrong("shifts_index", "topk x=2x10 k=1", "indices[0,0] selects a value that is ");
  expect_wrong("repeats_index", "maxpool.fwd x=1x2x4x4 kernel=2 indices=1", "not a valid index");
  expect_wrong("shifts_index", "maxpool.fwd x=1x2x4x4 kernel=2 indices=1 layout=nhwc", "selects");
  expect_pass("breaks_ties_early", "topk x=50 k=1");
}

TEST(the_hard_inputs_expose_each_familys_usual_faults) {
  expect_wrong("pads_lengths", "ctc x=20x1x5 target_lengths=3 input_lengths=19", "");
  expect_wrong("moves_eps", "rmsprop x=40", "");
  expect_wrong("moves_eps", "rmsprop x=40 dtype=bf16", "small gradients");
  expect_wrong("shrinks_eps", "adam x=40", "");
  expect_wrong("swaps_gelus", "act.fwd x=100 fn=gelu_tanh", "");
  expect_wrong("starts_at_zero", "maxpool.fwd x=1x1x8x8 kernel=8", "levels");
  expect_wrong("starts_at_zero", "reduce x=2x100 fn=max axes=1", "levels");
  expect_wrong("rounds_ties_away", "copy x=100 y.dtype=bf16", "ties in");
  expect_wrong("drops_term", "reduce x=4000000 fn=sum", "y[0]");
}

TEST(an_op_in_place_is_held_to_its_memory_too) {
  expect_pass("right", "binary a=4x5 b=5 fn=mul inplace=1 a.strides=7,1 y.strides=7,1");
  expect_wrong("overruns", "act.fwd x=4x5 fn=tanh inplace=1", "past the end of y");
  expect_wrong("skips_one", "act.fwd x=4x5 fn=tanh inplace=1", "y[1,4]");
}
