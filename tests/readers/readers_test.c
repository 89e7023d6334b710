/* The libFuzzer targets, on a few thousand seeded changes to good input. */
#include "core/base/random.h"
#include "core/definition/definition.h"
#include "core/ops/catalogue.h"
#include "tests/readers/targets.h"
#include "tests/support/model.h"
#include "tests/support/support.h"

static void damage(reader *read, const char *good, size_t size, int tries) {
  g_assert_true(read(good, size));
  int refused = 0;
  for (int try = 0; try < tries; try++) {
    g_autofree char *bytes = g_memdup2(good, size);
    int64_t at = om_random_below(try, 0, (int64_t)MIN(size, 4096));
    bytes[at] = try % 2 ? (char)om_random(try, 1) : good[om_random_below(try, 1, (int64_t)size)];
    refused += !read(bytes, try % 8 ? size : (size_t)at);
  }
  g_assert_cmpint(refused, >, 0);
}

static void damage_file(reader *read, const char *path) {
  g_autofree char *bytes = NULL;
  size_t size = 0;
  g_assert_true(g_file_get_contents(path, &bytes, &size, NULL));
  damage(read, bytes, size, 500);
}

TEST(damaged_cases) {
  for (int i = 0; om_ops[i]; i++)
    damage(read_case, om_ops[i]->example, strlen(om_ops[i]->example), 100);
}

TEST(damaged_suites) {
  damage_file(read_suite, "share/opmatch/suites/wavenet.suite");
}

TEST(damaged_definitions) {
  for (const om_op *const *op = om_library_ops(); *op; op++)
    damage(read_definition, om_op_text(*op), strlen(om_op_text(*op)), 100);
}

TEST(damaged_results_and_recordings) {
  g_auto(ran) r =
      judged("bench -b '" FAULTY ",algo=@(right|skips_one)' 'gemm a=3x4 b=4x5' --save %s",
             scratch_path("saved"));
  damage_file(read_results, scratch_path("results.jsonl"));
  damage_file(read_safetensors, field(result_with(&r, "verdict", "wrong"), "saved"));
}

TEST(damaged_models_and_logs) {
  damage_file(read_import,
              write_model("model", 17,
                          "x:Nx4x8x8; w@4x2x3x3; s=0,-1; Conv x,w c group=2 pads=1,1,1,1; "
                          "Concat c,x d axis=1; Reshape d,s e; Softmax e y"));
  g_auto(ran) r =
      shell(OPMATCH " check -b onednn,top=1,env.ONEDNN_VERBOSE=1 'conv.fwd x=1x2x4 w=2x2x3' 2>&1 | "
                    "grep -m 1 ,convolution,");
  damage(read_import, r.out, strlen(r.out), 500);
}
