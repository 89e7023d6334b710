/* The reference of defined ops: its bound, its gradients and its tiles. */
#include "core/base/text.h"
#include "core/case/problem.h"
#include "core/case/suite.h"
#include "core/runner/oracle.h"
#include "tests/graphs/random_graph.h"
#include "tests/graphs/sampling.h"
#include "tests/support/support.h"

static int by_size(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The first output's median bound, as a share of its root mean square. */
static double width_of(const om_case *c) {
  g_auto(sampled) s = sample_case(c, 1);
  int y = om_case_first_output(c);
  int64_t count = om_element_count(&c->tensors[y]);
  double squares = 0;
  for (int64_t i = 0; i < count; i++)
    squares += s.tensors[y][i] * s.tensors[y][i];
  qsort(s.request.errors[y], count, sizeof(double), by_size);
  return OM_ERROR_SCALES * s.request.errors[y][count / 2] / sqrt(squares / (double)count);
}

TEST(the_bound_stays_tight_through_a_transformer) {
  static const struct {
    const char *op;
    om_dtype dtype;
    double widest;
  } limits[] = {{"gated_mlp", OM_F32, 6e-5},         {"gated_mlp", OM_BF16, 0.045},
                {"plain_attention", OM_BF16, 0.165}, {"plain_attention.bwd", OM_BF16, 0.375},
                {"layer", OM_F32, 1.5e-4},           {"layer", OM_BF16, 0.255},
                {"centred_summed", OM_BF16, 2.55}};
  if (skipped_as_slow())
    return;
  g_autoptr(GPtrArray) entries =
      om_suite_load((char *[]){"tests/graphs/blocks.suite", NULL}, NULL, NULL);
  size_t met = 0;
  for (guint i = 0; i < entries->len; i++) {
    g_autoptr(om_case) c = om_entry_case(entries->pdata[i]);
    double width = width_of(c);
    g_test_message("%s in %s: %.2g", c->op->name, om_format_of(c->dtype)->name, width);
    for (size_t l = 0; l < G_N_ELEMENTS(limits); l++)
      met += om_same(limits[l].op, c->op->name) && limits[l].dtype == c->dtype &&
             width <= limits[l].widest;
  }
  g_assert_cmpuint(met, ==, G_N_ELEMENTS(limits));
}

/* The outputs, weighted by the gradients that the backward case was given. */
static double objective(const sampled *forward, const sampled *backward) {
  sample_again(forward);
  double total = 0;
  for (int t = om_case_first_output(forward->c); t < forward->c->tensor_count; t++)
    for (int64_t i = 0; i < om_element_count(&forward->c->tensors[t]); i++)
      total += forward->tensors[t][i] * backward->tensors[t][i];
  return total;
}

/* Returns how many elements were compared. Those at a tie have no one gradient. */
static int expect_gradients(const char *suite) {
  enum { ELEMENTS = 12 };
  const double step = 1e-6;
  g_autoptr(om_case) c = case_in(suite, "", "dtype=f64", NULL),
                     derived = case_in(suite, ".bwd", "dtype=f64", NULL);
  g_auto(sampled) forward = sample_case(c, 1), backward = sample_case(derived, 1);
  int compared = 0;
  for (int t = om_case_first_output(derived); t < derived->tensor_count; t++) {
    double *x = forward.tensors[om_case_tensor(c, derived->tensors[t].name + 1)];
    int64_t count = om_element_count(&derived->tensors[t]);
    for (int64_t i = 0; i < count; i += count / ELEMENTS | 1) {
      double was = x[i], slope = backward.tensors[t][i], middle = objective(&forward, &backward);
      x[i] = was + step;
      double above = (objective(&forward, &backward) - middle) / step;
      x[i] = was - step;
      double below = (middle - objective(&forward, &backward)) / step;
      x[i] = was;
      double slack = 1e-5 * (1 + fabs(slope)) + 1e-8 * fabs(middle);
      if (backward.request.errors[t][i] > slack || !(fabs(above - below) <= 100 * slack))
        continue;
      if (!(fabs((above + below) / 2 - slope) <= slack))
        g_error("%selement %d of %s is %g, and by differences %g", suite, (int)i,
                derived->tensors[t].name, slope, (above + below) / 2);
      compared++;
    }
  }
  return compared;
}

static uint64_t graph_count(uint64_t quick) {
  return is_full_run() ? 2000 : SANITIZED ? quick / 4 : quick;
}

TEST(derived_gradients_match_finite_differences) {
  uint64_t compared = 0;
  for (uint64_t seed = 1; seed <= graph_count(200); seed++) {
    g_autofree char *suite = random_graph(seed, 7);
    compared += expect_gradients(suite);
  }
  g_test_message("%d elements", (int)compared);
  g_assert_cmpuint(compared, >, 10 * graph_count(200));
}

TEST(so_do_those_of_the_library_and_of_windows) {
  static const char *const others[] = {
      "op f(x, w, b) -> y; y = conv(x, w, b, (2, 1), 1, (2, 0), (1, 2), 2); end\n"
      "f x=2x4x5x4 w=6x2x3x2 b=6\n",
      "op f(x, w) -> y; y = conv_transpose(x, w, none, 3, 1, 2, groups=2); end\n"
      "f x=1x4x2x3x2 w=4x3x2x3x2\n",
      "op f(x, t: index) -> y; y = cross_entropy(x, t); end\nf x=6x5 t=6\n",
      "op f(x: between(0.1, 0.9), t: probability) -> y; y = bce(x, t) + x ** t; end\nf x=3x4 "
      "t=3x4\n",
      "op f(a, b, v) -> y; y = a @ b @ v; end\nf a=2x1x3x4 b=5x4x2 v=2\n",
      "op f(q, k, v) -> y; y = attention(q, k, v, 1); end\nf q=2x4x3x5 k=2x2x6x5 v=2x2x6x3\n",
  };
  for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
    g_assert_cmpint(expect_gradients(others[i]), >, 9);
  for (const om_op *const *op = om_library_ops(); *op && !SANITIZED; op++)
    g_assert_cmpint(expect_gradients((*op)->example), >, 9);
}

/* Asks the oracle for the far half of each axis that can be cut. */
static void expect_tile_of_whole(const om_case *c) {
  g_auto(sampled) whole = sample_case(c, 1);
  om_view views[OM_MAX_TENSORS];
  for (int t = 0; t < c->tensor_count; t++)
    views[t] = om_view_dense(&c->tensors[t], OM_F64, whole.tensors[t]);
  om_oracle *oracle = om_oracle_new();
  om_oracle_begin(oracle, c, views, (om_probe[]){om_usual_probe(c, "")});
  for (int t = om_case_first_output(c); t < c->tensor_count; t++) {
    om_tile tile = om_tile_whole(c);
    for (int axis = 0; axis < c->axis_count; axis++)
      if (om_axes_to_cut_for(c, t) >> axis & 1)
        tile.count[axis] -= tile.first[axis] = tile.count[axis] / 2;
    om_answer part = om_oracle_ask(oracle, &tile, 1U << t, &(om_declarations){0}, NULL);
    om_tensor tensor = om_tile_tensor(c, &tile, t);
    om_tile_gather(c, &tile, t, &views[t], part.spare);
    for (int64_t i = 0; i < om_element_count(&tensor); i++)
      if (!(fabs(part.values[t][i] - part.spare[i]) <= 1e-6 * part.errors[t][i]) &&
          part.errors[t][i] < INFINITY && part.values[t][i] != part.spare[i])
        g_error("%s; %s: a tile of %s has %g for %g", om_op_text(c->op), c->text, tensor.name,
                part.values[t][i], part.spare[i]);
  }
  om_oracle_free(oracle);
}

TEST(a_tile_is_a_part_of_the_whole) {
  uint64_t cut = 0;
  for (uint64_t seed = 1; seed <= graph_count(600); seed++) {
    g_autofree char *suite = random_graph(seed, 12);
    g_autoptr(om_case) c = case_in(suite, seed % 2 ? "" : ".bwd", "", NULL);
    expect_tile_of_whole(c);
    cut += om_axes_size(c, om_cut_axes(c)) > 1;
  }
  g_assert_cmpuint(cut, >, graph_count(600) / 2);
}

TEST(long_sums_go_on_from_tile_to_tile) {
  static const char *const cases[] = {"mse x=700x1000 target=700x1000",
                                      "add_rmsnorm.bwd x=3x200x256 residual=3x200x256 scale=256",
                                      "conv_bias_act.bwd x=64x4x28x28 w=8x4x3x3 bias=8",
                                      "linear_bias_act.bwd x=9000x24 w=40x24 bias=40 fn=gelu"};
  for (size_t i = 0; i < (SANITIZED ? 1 : G_N_ELEMENTS(cases)); i++) {
    g_autoptr(om_case) c = om_case_parse(cases[i], NULL);
    g_assert_cmpuint(om_summing_outputs(c), !=, 0);
    expect_tile_of_whole(c);
  }
}

/* Each function against the catalogue's op of that name, whose reference shares no loop with it. */
TEST(functions_agree_with_the_catalogue) {
  static const char *const pairs[][2] = {
      {"gemm a=2x5x7 b=7x3 bias=1 alpha=0.5", "(a, b, bias) -> c; c = gemm(a, b, bias, 0.5)"},
      {"conv.fwd x=2x4x9x8 w=6x2x3x2 groups=2 stride=2,1 pad=1 pad_end=2,0 dilation=1,2 bias=1",
       "(x, w, bias) -> y; y = conv.fwd(x, w, bias, (2, 1), 1, (2, 0), (1, 2), 2)"},
      {"conv.dgrad x=2x4x10 w=6x2x3 groups=2 stride=2 pad=1",
       "(dy, w) -> dx; dx = conv_transpose(dy, w, stride=2, pad=1, output_pad=1, groups=2)"},
      {"batchnorm.fwd x=3x4x5", "(x, scale, shift) -> y; y = batchnorm(x, scale, shift)"},
      {"batchnorm.infer x=3x4x5",
       "(x, scale, shift, running_mean, running_var) -> y; "
       "y = batchnorm.infer(x, scale, shift, running_mean, running_var)"},
      {"layernorm.fwd x=3x4x5 axis=1", "(x, scale, shift) -> y; y = layernorm(x, scale, shift, 1)"},
      {"rmsnorm.fwd x=3x9", "(x, scale) -> y; y = rmsnorm(x, scale)"},
      {"softmax.fwd x=3x9 axis=0 log=1", "(x) -> y; y = log_softmax(x, 0)"},
      {"attention.fwd q=2x4x5x8 k=2x2x7x8 causal=1", "(q, k, v) -> y; y = attention(q, k, v, 1)"},
      {"maxpool.fwd x=1x2x6x7 kernel=3,2 stride=2 pad=1 dilation=1,2 ceil=1",
       "(x) -> y; y = maxpool(x, (3, 2), 2, 1, (1, 2), 1)"},
      {"avgpool.fwd x=1x2x6x7 kernel=3 stride=2 pad=1 ceil=1",
       "(x) -> y; y = avgpool(x, 3, 2, 1, 1)"},
      {"avgpool.fwd x=1x1x3x4x5 kernel=2,3,3 stride=1 pad=1 count_pad=0",
       "(x) -> y; y = avgpool(x, (2, 3, 3), 1, 1, count_pad=0)"},
      {"maxunpool.fwd x=2x2x3 y=2x2x7", "(x, indices: index) -> y; y = maxunpool(x, indices, 7)"},
      {"act.fwd x=40 fn=gelu_tanh", "(x) -> y; y = act.fwd(x, fn=gelu_tanh)"},
      {"binary a=3x4 b=4 fn=div", "(a, b) -> y; y = binary(a, b, div)"},
      {"reduce x=3x4x5 fn=min axes=0,2", "(x) -> y; y = reduce(x, min, (0, 2))"},
      {"topk x=3x9 k=4 largest=0", "(x) -> indices; y, indices = topk(x, 4, largest=0)"},
      {"gather x=3x9 indices=3x4 axis=1", "(x, indices: index) -> y; y = gather(x, indices, 1)"},
      {"bce x=3x9 logits=1", "(x, target) -> loss; loss = bce(x, target, 1)"},
      {"bce x=3x9", "(x, target) -> loss; loss = bce(x, target)"},
      {"cross_entropy x=2x9", "(x, target: index) -> loss; loss = cross_entropy(x, target)"},
  };
  for (size_t p = 0; p < G_N_ELEMENTS(pairs); p++) {
    g_autoptr(om_case) known = om_case_parse(pairs[p][0], NULL);
    g_autoptr(GString) suite = g_string_new(NULL);
    g_string_printf(suite, "op f%s; end\nf", pairs[p][1]);
    for (const om_tensor *t = known->tensors; t->access == OM_READ; t++)
      om_append_integers(
          g_string_append_c(g_string_append(g_string_append_c(suite, ' '), t->name), '='), t->dims,
          t->rank, "x");
    g_autoptr(GError) error = NULL;
    g_autoptr(om_case) c = case_in(suite->str, "", "", &error);
    g_assert_no_error(error);
    g_auto(sampled) theirs = sample_case(known, 1), ours = sample_case(c, 1);
    int y = om_case_first_output(c), twin = om_case_tensor(known, c->tensors[y].name);
    for (int t = 0; t < y; t++)
      memcpy(ours.tensors[t], theirs.tensors[t], om_element_count(&c->tensors[t]) * sizeof(double));
    sample_again(&ours);
    g_assert_cmpint(om_element_count(&c->tensors[y]), ==, om_element_count(&known->tensors[twin]));
    for (int64_t i = 0; i < om_element_count(&c->tensors[y]); i++)
      if (!(fabs(ours.tensors[y][i] - theirs.tensors[twin][i]) <= 1e-12))
        g_error("%s: %g for %g", pairs[p][0], ours.tensors[y][i], theirs.tensors[twin][i]);
  }
}
