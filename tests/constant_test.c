/* Cases with constant=, and backends that pack those inputs. */
#include "tests/support/support.h"

#define PACKER "tests/plugins/packer.so"
#define GEMM "'gemm a=9x20 b=20x11 constant=b'"

static void expect_on_both(const char *command, const char *algorithm, const char *verdict,
                           const char *reason) {
  for (int device = 0; device < 2; device++) {
    g_auto(ran) r =
        judged("%s -b " PACKER ",algo=%s%s " GEMM, command, algorithm, device ? ",device=1" : "");
    assert_contains(field(result_with(&r, "verdict", verdict), "reason"), reason);
  }
}

TEST(inputs_are_named_in_any_order_and_spelt_in_one) {
  g_auto(ran) r = shell(
      OPMATCH " cases 'gemm constant=bias,B a=2x3 b=3x4 bias={1,0}' 'copy x=2 constant=none'");
  g_assert_cmpstr(
      r.out, ==,
      "gemm a=2x3 b=3x4 bias=1 constant=b,bias\ngemm a=2x3 b=3x4 constant=b\ncopy x=2\n");
  assert_refused("cases 'gemm a=2x3 b=3x4 constant=w'",
                 "'w' is no input that gemm only reads; the choices are a, b, bias");
  assert_refused("cases 'gemm a=2x3 b=3x4 beta=1 constant=c'", "'c' is no input");
  assert_refused("cases 'act.fwd x=4 fn=relu inplace=1 constant=x'",
                 "overwrites all of its inputs");
}

TEST(with_marks_the_inputs_that_each_op_has) {
  g_auto(ran) r = shell(
      OPMATCH " cases 'conv.{fwd,wgrad} x=1x1x4 w=1x1x3' 'gemm a=2x3 b=3x4' --with constant=w,b");
  g_assert_cmpstr(r.out, ==,
                  "conv.fwd x=1x1x4 w=1x1x3 constant=w\nconv.wgrad x=1x1x4 w=1x1x3\ngemm a=2x3 "
                  "b=3x4 constant=b\n");
  assert_refused("cases 'copy x=2' --with constant=w", "no case's op has an input of that name");
}

TEST(a_plugin_of_the_first_revision_is_handed_the_case) {
  g_auto(ran) r = judged("bench --budget 0.001 -b tests/frozen/frozen.so " GEMM);
  g_assert_null(json_object_get(result_with(&r, "verdict", "pass"), "packed"));
}

TEST(a_right_packer_passes) {
  expect_on_both("bench --budget 0.001", "right", "pass", "");
  expect_on_both("bench --budget 0.001 --cold", "right", "pass", "");
}

TEST(a_call_as_short_as_a_cache_miss_is_not_taken_to_remember) {
  g_auto(ran) r = judged("bench --budget 0.001 -b " PACKER ",algo=right "
                         "'gemm a={1,2,3,4,5}x2 b=2x{1,2,3,4} constant=b'");
  assert_status(r, 0);
}

TEST(packing_counts_towards_the_first_call_alone) {
  g_auto(ran) r = judged("bench --budget 0.001 -b " PACKER ",algo=slow_to_pack,device=1 " GEMM);
  json_t *result = result_with(&r, "verdict", "pass");
  g_assert_cmpfloat(json_number_value(json_object_get(result, "first_run_ns")), >=, 2e8);
  g_assert_cmpfloat(
      json_number_value(json_object_get(json_object_get(result, "time_ns"), "median")), ==, 1e6);
  g_assert_cmpint(json_integer_value(json_object_get(result, "packed")), ==, 880);
  assert_contains(r.out, "packed 880 B");
}

TEST(stale_weights_are_wrong) {
  expect_on_both("check", "packs_once", "wrong", " c[");
}

TEST(what_is_packed_anywhere_else_is_lost) {
  expect_on_both("check", "keeps_in_plan", "wrong", " c[");
  expect_on_both("check", "keeps_in_state", "wrong", " c[");
  expect_on_both("check", "keeps_in_workspace", "wrong", "is NaN");
  expect_on_both("check", "packs_short", "wrong", "is NaN");
}

TEST(pack_is_held_to_its_own_memory) {
  expect_on_both("check", "overruns", "wrong",
                 "past the end of its packed memory, at byte 880 of a buffer of 880");
  expect_on_both("check", "underruns", "wrong", "before the start of its packed memory");
  expect_on_both("check", "overruns_workspace", "wrong", "past the end of its workspace");
  expect_on_both("check", "changes_input", "wrong", "changed an input, at b[0,1]");
  if (!SANITIZED)
    expect_on_both("check", "overruns_far", "crash", "in pack or run");
}

TEST(run_may_not_write_to_what_was_packed) {
  expect_on_both("check", "writes_in_run", "wrong", "which only pack may write");
  expect_on_both("check", "writes_when_timed", "pass", "");
  expect_on_both("bench --budget 0.001", "writes_when_timed", "wrong", "which only pack may write");
}

TEST(pack_sees_no_other_input) {
  expect_on_both("check", "peeks", "error", "it is not shown a");
}

TEST(a_packer_that_breaks_the_contract_is_told_how) {
  expect_on_both("check", "fails", "error", "in pack, it is not in the mood");
  g_auto(ran) needless = judged("check -b " PACKER " 'gemm a=2x3 b=3x4'");
  assert_contains(field(result_with(&needless, "verdict", "error"), "reason"),
                  "has no constant input");
  expect_on_both("check", "right,env.PACKER_LACKS_PACK=1", "error", "lacks `pack`");
}

TEST(the_real_backends_pack_and_pass) {
  const char *suite = write_text(
      "packed.suite",
      "conv.{fwd bias=1,dgrad} x=2x16x9x9 w=32x16x3x3 stride={1,2} layout={nchw,nhwc} constant=w\n"
      "conv.fwd x=2x16x9x9 w=32x8x3x3 groups=2 bias=1 beta=1 constant=x,w,bias\n"
      "conv.fwd x=1x128x7x7 w=240x128x3x3 dtype=f16 constant=w\n"
      "gemm a={,3x}7x600 b={,3x}600x35 tb=1 constant={a,b}\n"
      "op dense(x, w) -> y; y = relu(x @ w); end\n"
      "dense x=5x16 w=16x24 constant=w\n");
  g_auto(ran) r = judged("check -q -b cpu_ref -b onednn,env.ONEDNN_MAX_CPU_ISA=AVX2 %s", suite);
  assert_status(r, 0);
  const char *packers[] = {"jit:avx2+reorder", "implicit", "winograd", "winograd+f32", "tiled"};
  for (size_t i = 0; i < G_N_ELEMENTS(packers); i++)
    g_assert_nonnull(json_object_get(result_with(&r, "algorithm", packers[i]), "packed"));
}
