/* What a very large case costs. */
#include "core/case/case.h"
#include "core/probe/battery.h"
#include "core/probe/samples.h"
#include "core/runner/runner.h"
#include "tests/support/support.h"

TEST(a_case_needs_little_more_than_three_times_its_tensors) {
  const char *const lines[] = {
      "cross_entropy x=4096x128256",
      "bce x=65536x4096",
      "layernorm.bwd x=64x2048x4096",
      "rmsnorm.bwd x=131072x4096",
      "reduce x=1000000000 fn=sum",
      "ctc x=500x256x5000 target_lengths=80",
      "attention.fwd q=1x32x32768x128 k=1x8x32768x128 causal=1",
      "adam x=16384x14336",
  };
  for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
    g_autofree char *line = g_strconcat(lines[i], " dtype=bf16", NULL);
    g_autoptr(om_case) c = om_case_parse(line, NULL);
    double bytes = 0;
    for (int t = 0; t < c->tensor_count; t++)
      bytes += (double)om_tensor_bytes(&c->tensors[t]);
    g_assert_true(om_case_fits(c, 3 * bytes + 400e6, NULL));
  }
}

TEST(samples_never_redraw_what_a_forward_pass_has_shared) {
  g_autoptr(om_case) c = om_case_parse("act.bwd x=4000x4000 fn=relu x.strides=0,1", NULL);
  g_autoptr(GArray) probes = om_probes_for(c, false, 1);
  for (guint i = 0; i < probes->len; i++)
    g_assert_false(g_array_index(probes, om_probe, i).redraws_samples);
}

TEST(samples_have_both_corners_and_every_head) {
  g_autoptr(om_case) c = om_case_parse("attention.fwd q=3x16x2048x128 k=3x16x2048x128", NULL);
  g_autoptr(GArray) probes = om_probes_for(c, false, 1);
  const om_probe *probe = &g_array_index(probes, om_probe, 1);
  g_assert_cmpstr(probe->name, ==, "distinct lines");
  for (uint64_t seed = 0; seed < 100; seed++) {
    om_tile samples[OM_SAMPLES];
    g_assert_cmpint(om_samples(c, probe, seed, samples), ==, OM_SAMPLES);
    for (int axis = 0; axis < c->axis_count; axis++) {
      int64_t extent = c->axes[axis].extent;
      g_assert_cmpint(samples[0].first[axis] + samples[0].count[axis], ==, extent);
      g_assert_cmpint(samples[1].first[axis], ==, 0);
      uint64_t seen = 0;
      for (const om_tile *tile = samples; tile < samples + OM_SAMPLES; tile++) {
        g_assert_cmpint(tile->first[axis] + tile->count[axis], <=, extent);
        seen |= 1ULL << tile->first[axis] % 64;
      }
      if (extent <= 16)
        g_assert_cmpuint(seen, ==, (1U << extent) - 1);
    }
  }
}
