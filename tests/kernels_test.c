/* cuda_native's kernels, on the emulator. The build runs this once for each of its SETTINGS. */
#include "core/ops/catalogue.h"
#include "tests/support/support.h"

TEST(every_algorithm_passes_on_the_small_cases) {
  g_auto(ran) r =
      judged("check -q --require-support -b 'cuda_emulated,algo=*,%s' %s", g_getenv("SETTINGS"),
             sample_of("kernels", (int)g_ascii_strtoll(g_getenv("STEP"), NULL, 10)));
  assert_status(r, 0);
  g_assert_cmpint(count_verdicts(&r, NULL, "pass"), >, 5);
}

TEST(the_small_cases_reach_every_op_and_product_that_has_a_kernel) {
  g_auto(ran) covered =
      shell(OPMATCH " explain -b 'cuda_emulated,algo=*,%s' kernels", g_getenv("SETTINGS"));
  for (const om_op *const *op = om_ops; *op; op++) {
    g_autofree char *heading = g_strconcat("^", (*op)->name, " ", NULL);
    if (g_regex_match_simple(heading, covered.out, G_REGEX_MULTILINE, 0))
      continue;
    g_auto(ran) r = shell(OPMATCH " explain -b cuda_emulated '%s'", (*op)->example);
    assert_contains(r.out, "unsupported");
  }
  static const char *const products[] = {"plain",        "direct",      "fma_128x64", "fma_128x32",
                                         "fma_64x64",    "mma_128x128", "mma_128x64", "mma_64x64",
                                         "tf32_128x128", "tf32_128x64", "tf32_64x64"};
  for (size_t i = 0; i < G_N_ELEMENTS(products); i++) {
    g_autofree char *plain = g_strconcat(" ", products[i], " ", NULL),
                    *atomic = g_strconcat(" ", products[i], ":atomic ", NULL);
    assert_contains(covered.out, plain);
    assert_contains(covered.out, atomic);
  }
  assert_contains(covered.out, " mma_prefill ");
  assert_contains(covered.out, " mma_decode ");
  assert_contains(covered.out, " mma ");
}
