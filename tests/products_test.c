/* cpu_ref's products in registers, at sizes that reach each way of cutting them up. */
#include "tests/support/support.h"

static void expect_pass_on_threads(const char *algorithm, const char *suite, int cases) {
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
    g_test_skip("this processor lacks AVX2");
    return;
  }
  for (int threads = SANITIZED ? 3 : 1; threads <= 3; threads += 2) {
    g_auto(ran) r = judged(
        "check -q -b 'cpu_ref,algo=%s,env.OMP_NUM_THREADS=%d,env.OMP_WAIT_POLICY=passive' %s",
        algorithm, threads, write_text("a.suite", suite));
    assert_status(r, 0);
    g_assert_cmpint(count_verdicts(&r, NULL, "pass"), ==, cases);
  }
}

TEST(tiled_gemm_passes_in_blocks_of_rows_of_columns_and_of_terms) {
  expect_pass_on_threads(
      "tiled",
      "gemm a=1300x9 b=9x21 ta={0,1} bias=1 constant={none,a}\n"
      "gemm a=13x400 b=400x530 tb={0,1} alpha=0.5 beta=2 constant={none,b}\n"
      "gemm a=2x17x9000 b=9000x19 bias=1 beta=1 c.strides=900,40,{1,2}\n"
      "gemm a=11x60 b=60x50 a.strides=0,3 b.strides=130,2 c.strides=1,11 bias=1\n",
      11);
}

TEST(implicit_convolution_passes_in_each_phase_and_layout) {
  expect_pass_on_threads(
      "implicit*",
      "let conv=conv.{fwd bias=1,dgrad,wgrad bias=1}\n"
      "${conv} x=3x50x13x21 w=14x25x3x3 groups=2 stride={1,2} pad=1 layout={nchw,nhwc}\n"
      "${conv} x=2x9x20x19 w=20x9x1x1 stride=2 beta={0,0.5}\n"
      "${conv} x=1x3x5x9x23 w=7x3x2x3x4 stride=1,4,6 dilation=2,2,4 pad=1,0,5 pad_end=0,3,1\n",
      42);
}

TEST(winograd_passes_with_few_tiles_and_with_many) {
  expect_pass_on_threads(
      "winograd",
      "let conv=conv.{fwd bias=1,dgrad,wgrad bias=1}\n"
      "${conv} x=2x10x9x70 w=34x5x3x3 groups=2 pad=1,3 beta=0.5 layout={nchw,nhwc}\n"
      "${conv} x=5x9x30x33 w=17x9x3x3\n"
      "${conv} x=2x270x7x7 w=135x270x3x3 pad=1\n"
      "conv.{fwd,dgrad} x=1x270x7x7 w=40x270x3x3 pad=1 constant=w\n",
      14);
}
