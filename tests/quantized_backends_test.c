/* Types of eight and four bits, on oneDNN. */
#include "tests/support/support.h"

#define AVX2 "onednn,env.ONEDNN_MAX_CPU_ISA=AVX2"
#define INT8 "a.dtype=u8 b.dtype=i8"

static bool skipped_unless(bool present) {
  if (!present)
    g_test_skip("the processor lacks the instructions");
  return !present;
}

static void expect_passes(const char *backend, const char *suite, int least) {
  g_auto(ran) r =
      judged("check -q --require-support -b '%s' %s", backend, write_text("all.suite", suite));
  assert_status(r, 0);
  g_assert_cmpint(count_verdicts(&r, NULL, "pass"), >=, least);
}

static void expect_refusal(const char *line, const char *reason) {
  g_auto(ran) r = judged("check -b onednn '%s'", line);
  assert_contains(field(result_with(&r, "verdict", "unsupported"), "reason"), reason);
}

TEST(the_saturating_int8_kernel_of_avx2_is_wrong) {
  if (skipped_unless(__builtin_cpu_supports("avx2")))
    return;
  g_auto(ran) r = judged("check -b " AVX2 ",top=1 'gemm a=9x256 b=256x48 " INT8 " c.dtype=i32' "
                         "'conv.fwd x=2x16x9x9 w=24x16x3x3 x.dtype=u8 w.dtype=i8 y.dtype=i32'");
  assert_status(r, 1);
  g_assert_cmpint(count_verdicts(&r, NULL, "wrong"), ==, 2);
}

/* The reference kernels are exact on every processor. */
TEST(int8_products_get_their_scales_and_zero_points) {
  expect_passes(
      "onednn,algo=ref*",
      "let product=gemm a=5x64 b=64x16 " INT8 "\n"
      "${product} c.dtype=i32 {beta=1,a_zero=1x1 b_zero=1x16,bias=1 bias.dtype=i32}\n"
      "${product} a_scale={1x1,5x1,5x2} b_scale=2x16 bias=1\n"
      "${product} {a_scale=1x1,b_scale=1x16} alpha=0.3 beta=0.5\n"
      "conv.fwd x=2x4x5x5 {w=6x4x3x3,w=6x2x3x3 groups=2} pad=1 x.dtype=u8 w.dtype=i8 "
      "{y.dtype=i32,x_scale=1x1x1x1 x_zero=1x4x1x1 x_zero.dtype=u8 w_scale=6x1x1x1 bias=1}\n",
      12);
}

TEST(weights_get_their_groups_in_any_layout_and_under_any_batch) {
  if (skipped_unless(__builtin_cpu_supports("avx2")))
    return;
  expect_passes(
      AVX2,
      "gemm a=5x64 b=64x16 tb={0,1} b.dtype=u4 b_scale=2x16 b_zero=2x16 b_zero.dtype=u8 "
      "{constant=none,constant=b}\n"
      "gemm a=5x64 b=64x16 b.dtype=i4 b_scale=2x16 b_scale.strides=1,2\n"
      "gemm a=5x64 b=64x16 b.dtype=i8 b_scale=2x16 b_scale.strides=1,2 constant=b,b_scale\n"
      "gemm a=5x64 b=64x16 b.dtype=u4 b_zero=2x16 b_zero.dtype=u4 b_zero.strides=1,2 "
      "constant={none,b_zero}\n"
      "gemm a=2x3x5x64 b=64x16 b.dtype=i8 b_scale=2x16\n"
      "gemm a=2x3x5x8 b={2x3x8x6,3x8x6,8x6}\n",
      10);
}

TEST(reorders_convert) {
  expect_passes("onednn",
                "copy x=8x64 {x.dtype=e4m3,x.dtype=i4,y.dtype=e4m3,y.dtype=e5m2,y.dtype=e2m1}\n"
                "quantize x=8x64 {zero=1 zero.dtype=u8,scale=1x64} y.dtype={i8,u8}\n"
                "dequantize x=8x64 scale={1x64,8x2} x.dtype={i8,u4,e4m3}\n",
                15);
}

TEST(what_onednn_lacks_is_refused_by_its_key) {
  expect_refusal("quantize x=8x64 scales=computed", "scales=given");
  expect_refusal("quantize x=8x64 y.dtype=e4m3", "saturate=0");
  expect_refusal("copy x=8 y.dtype=e8m0", "y.dtype=e8m0");
  expect_refusal("gemm a=2x64 b=64x16 b.dtype=u4 b_zero=2x16 b_zero.dtype=f32", "b_zero.dtype");
  expect_refusal("gemm a=2x64 b=64x16 b.dtype=i8 b_scale=1x16 alpha=2 bias=1", "alpha");
  expect_refusal("gemm a=2x64 b=64x16 " INT8 " b_scale=64x1", "b_scale cannot");
  expect_refusal("gemm a=4x2x64 b=64x16 " INT8 " a_scale=2x1x1", "blocks of a_scale");
  expect_refusal("conv.fwd x=1x4x5 w=4x4x3 x.dtype=u8 w.dtype=i8 w_scale=1x4x1", "w_scale");
}
