/* cuda_native's kernels, on the emulator. The build runs this once for each of its SETTINGS. */
#include "tests/support/support.h"

TEST(every_algorithm_of_every_op_passes_on_the_small_cases) {
  const char *share = SANITIZED ? "12/24" : g_getenv("SHARE");
  g_auto(ran) r =
      judged("check -q --require-support -b 'cuda_emulated,algo=*,%s' --shard=%s kernels",
             g_getenv("SETTINGS"), share);
  assert_status(r, 0);
  g_assert_cmpint(count_verdicts(&r, NULL, "pass"), >, 5);
  if (!g_str_equal(share, "1/1"))
    return;

  g_auto(ran) ops = shell(OPMATCH " ops | sed -n '2,/^$/s/^  \\([^ ][^ ]*\\).*/\\1/p' | sort");
  g_auto(ran) covered = shell(OPMATCH " cases kernels | cut -d' ' -f1 | sort -u");
  assert_contains(ops.out, "conv.wgrad\n");
  g_assert_cmpstr(covered.out, ==, ops.out);

  static const char *const products[] = {"plain",        "direct",      "fma_128x64", "fma_128x32",
                                         "fma_64x64",    "mma_128x128", "mma_128x64", "mma_64x64",
                                         "tf32_128x128", "tf32_128x64", "tf32_64x64"};
  for (size_t i = 0; i < G_N_ELEMENTS(products); i++) {
    g_autofree char *atomic = g_strconcat(products[i], ":atomic", NULL);
    g_assert_cmpstr(field(result_with(&r, "algorithm", products[i]), "verdict"), ==, "pass");
    g_assert_cmpstr(field(result_with(&r, "algorithm", atomic), "verdict"), ==, "pass");
  }
}
