/* Large cases on the pretend device, where the examiner's kernels run on the emulator. */
#include "tests/support/expect.h"

#define ON_DEVICE ",device=1,env.OPMATCH_EXAMINER=tests/plugins/examiner.so"

#define CONV "conv.fwd x=11x16x32x32 w=16x16x3x3 pad=1"

/* Over the bus, in a check that must pass. */
static double traffic_of(const char *options, const char *line) {
  g_autofree char *all = g_strdup_printf("%s,env.TRAFFIC=%s", options, scratch_path("traffic"));
  g_auto(ran) r = judged("check -b '" FAULTY ",algo=%s' '%s'", all, line);
  assert_status(r, 0);
  g_autofree char *text = NULL;
  g_assert_true(g_file_get_contents(scratch_path("traffic"), &text, NULL, NULL));
  return g_ascii_strtod(text, NULL);
}

TEST(another_algorithm_sends_no_inputs_and_gets_back_little) {
  double one = traffic_of("copy*,copies=1" ON_DEVICE, CONV);
  double two = traffic_of("copy*,copies=2" ON_DEVICE, CONV);
  double plain = traffic_of("copy*,copies=1,device=1", CONV);
  g_assert_cmpfloat(one, <, plain / 2);
  g_assert_cmpfloat(two - one, <, plain / 10);
}

TEST(outputs_that_differ_from_period_to_period_stay_on_the_device) {
  g_assert_cmpfloat(traffic_of("jitters_by_place" ON_DEVICE, CONV), <,
                    1.01 * traffic_of("right" ON_DEVICE, CONV));
}

/* If the kernels went wrong on one, the host would fetch its outputs and still pass them. */
TEST(right_outputs_of_each_kind_pass_on_the_device) {
  if (skipped_as_slow())
    return;
  const char *const lines[] = {
      "gemm a=700x200 b=200x900 dtype=bf16 beta=2 bias=1",
      "gemm a=500x100 b=100x500 dtype=f64 alpha=0.3",
      "conv.wgrad x=1x768x20 w=1024x384x3 groups=2 bias=1 dtype=f16",
      "sgd x=401x1001 momentum=0.9",
      "topk x=4001x100 k=60",
      "act.fwd x=1401x401 fn=relu inplace=1",
      "attention.fwd q=1x4x1700x32 k=1x4x1700x32",
  };
  for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
    double plain = traffic_of("right,device=1", lines[i]);
    g_assert_cmpfloat(traffic_of("right" ON_DEVICE, lines[i]), <, 0.7 * plain);
  }
  expect_pass("right" ON_DEVICE, "copy x=601x301 y.strides=303,1");
}

TEST(a_wrong_value_shows_in_a_fold_or_among_its_repeats) {
  expect_wrong("misses_one" ON_DEVICE, CONV, "probe \"every term\"");
  expect_wrong("skips_one" ON_DEVICE, CONV, "never written");
  expect_wrong("loses_nan" ON_DEVICE, CONV, "NaN");
  for (int place = 1; place < (SANITIZED ? 2 : 5); place++) {
    g_autofree char *options =
        g_strdup_printf("jitters_and_spoils_one,env.PLACE=%d" ON_DEVICE, place);
    expect_wrong(options, CONV, "(wrong: 1 of ");
  }
}

TEST(stray_writes_and_changing_bits_show) {
  expect_wrong("overruns" ON_DEVICE, CONV, "past the end of y");
  expect_wrong("underruns" ON_DEVICE, CONV, "before the start of y");
  expect_wrong("changes_input" ON_DEVICE, CONV, "changed an input, at x[0,0,0,1]");
  expect_wrong("jitters" ON_DEVICE, CONV, " and then ");
}

TEST(a_changed_input_is_sent_again_for_the_next_algorithm) {
  g_auto(ran) r =
      judged("check -b '" FAULTY ",algo=@(changes_input|still_right)" ON_DEVICE "' '" CONV "'");
  g_assert_cmpstr(field(result_with(&r, "verdict", "pass"), "algorithm"), ==, "still_right");
}

TEST(an_examiner_that_fails_its_test_is_not_used) {
  expect_wrong("changes_input,env.BROKEN_EXAMINER=1" ON_DEVICE, CONV, "changed an input");
  g_assert_cmpfloat(traffic_of("right,env.BROKEN_EXAMINER=1" ON_DEVICE, CONV), >=,
                    traffic_of("right,device=1", CONV));
}

TEST(what_the_device_doubts_the_host_decides) {
  expect_pass("right,env.BROKEN_EXAMINER=later" ON_DEVICE, CONV);
}

TEST(timing_leaves_a_device_with_the_right_inputs) {
  g_auto(ran) r =
      judged("bench --budget=0.01 -b '" FAULTY ",algo=*right" ON_DEVICE "' '" CONV " beta=1'");
  g_assert_cmpint(count_verdicts(&r, NULL, "pass"), ==, 2);
}
