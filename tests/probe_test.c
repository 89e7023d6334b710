/* The exact probes keep the promises that their exactness rests on. */
#include "core/case/case.h"
#include "core/probe/battery.h"
#include "tests/support/support.h"

typedef struct {
  double *sums, *magnitudes, *right, left;
  int64_t products, zeros;
} tally;

static void count_product(int64_t sum, int64_t right, void *data) {
  tally *t = data;
  t->sums[sum] += t->left * t->right[right];
  t->magnitudes[sum] += fabs(t->left * t->right[right]);
  t->products++;
  t->zeros += t->left * t->right[right] == 0;
}

typedef struct {
  double largest_sum, largest_magnitude;
  int64_t products, zeros;
} measures;

static measures measure(const char *line, const char *probe_name) {
  g_autoptr(om_case) c = om_case_parse(line, NULL);
  g_autoptr(GArray) probes = om_probes_for(c, false, 1);
  const om_probe *probe = &g_array_index(probes, om_probe, 0);
  while (!g_str_equal(probe->name, probe_name))
    probe++;
  g_assert_true(probe->exact);

  g_autoptr(GPtrArray) buffers = g_ptr_array_new_with_free_func(g_free);
  om_view views[OM_MAX_TENSORS];
  for (int i = 0; i < c->tensor_count; i++) {
    views[i] = om_view_of(&c->tensors[i], g_malloc(om_tensor_bytes(&c->tensors[i])));
    g_ptr_array_add(buffers, views[i].data);
  }
  om_probe_draw(probe, 0, c, 1, views);
  int left = om_case_role(c, OM_LEFT), right = om_case_role(c, OM_RIGHT);
  int64_t outputs = om_element_count(&c->tensors[om_case_role(c, OM_SUM)]);
  g_autofree double *lefts = om_view_gather(&c->tensors[left], &views[left]);
  g_autofree double *rights = om_view_gather(&c->tensors[right], &views[right]);
  g_autofree double *sums = g_new0(double, outputs), *magnitudes = g_new0(double, outputs);
  tally t = {sums, magnitudes, rights};
  for (int64_t i = 0; i < om_element_count(&c->tensors[left]); i++) {
    t.left = lefts[i];
    c->op->uses(c, i, count_product, &t);
  }
  measures m = {0, 0, t.products, t.zeros};
  for (int64_t i = 0; i < outputs; i++) {
    m.largest_sum = fmax(m.largest_sum, fabs(sums[i]));
    m.largest_magnitude = fmax(m.largest_magnitude, magnitudes[i]);
  }
  return m;
}

static const struct {
  const char *line;
  int64_t products;
} long_sums[] = {
    {"gemm a=2x100000 b=2x100000x3 dtype=bf16", 1200000},
    {"conv.fwd x=2x30000x4 w=2x30000x3 dtype=bf16", 720000},
    {"conv.dgrad x=2x2x1 w=200000x1x1 groups=2 dtype=bf16", 400000},
    {"conv.wgrad x=3x2x200x200 w=2x1x2x2 groups=2 dtype=bf16", 950424},
};

TEST(steered_sums_fit_bf16_with_no_term_zero) {
  for (size_t i = 0; i < G_N_ELEMENTS(long_sums); i++) {
    measures m = measure(long_sums[i].line, "every term");
    g_assert_cmpint(m.products, ==, long_sums[i].products);
    g_assert_cmpint(m.zeros, ==, 0);
    g_assert_cmpfloat(m.largest_sum, <, 128);
  }
}

TEST(thinned_sums_fit_bf16) {
  for (size_t i = 0; i < G_N_ELEMENTS(long_sums); i++)
    g_assert_cmpfloat(measure(long_sums[i].line, "every output").largest_sum, <=, 256);
}

TEST(wide_sums_are_exact_in_f32_in_any_order) {
  const char *const lines[] = {"gemm a=64x48 b=48x64", "gemm a=64x100 b=100x64",
                               "gemm a=200x3000 b=3000x2"};
  for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
    g_assert_cmpfloat(measure(lines[i], "every bit, left").largest_magnitude, <=, 256);
    g_assert_cmpfloat(measure(lines[i], "every bit, right").largest_magnitude, <=, 256);
  }
}
