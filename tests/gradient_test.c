/* Every backward reference agrees with finite differences of its forward reference. */
#include "core/case/case.h"
#include "core/case/problem.h"
#include "core/ops/catalogue.h"
#include "core/probe/probe.h"
#include "tests/support/support.h"

/* `named` maps tensors' names to dense doubles. Inputs that it lacks are drawn, and outputs added.
 */
static void evaluate(const om_case *c, GHashTable *named, uint64_t seed) {
  om_probe probe = om_usual_probe(c, "");
  g_autoptr(GPtrArray) scratch = g_ptr_array_new_with_free_func(g_free);
  g_autofree om_problem *problem = om_problem_new(c, c->tensors);
  om_evaluation request = {problem};
  for (int i = 0; i < c->tensor_count; i++) {
    const om_tensor *tensor = &c->tensors[i];
    if (tensor->access & OM_READ && !g_hash_table_contains(named, tensor->name)) {
      g_autofree void *drawn = g_malloc0(om_tensor_bytes(tensor));
      om_view views[OM_MAX_TENSORS] = {0};
      views[i] = om_view_of(tensor, drawn);
      om_probe_draw(&probe, 0, c, seed, views);
      g_hash_table_insert(named, g_strdup(tensor->name), om_view_gather(tensor, &views[i]));
    }
    request.inputs[i] = tensor->access & OM_READ ? g_hash_table_lookup(named, tensor->name) : NULL;
    if (tensor->access & OM_WRITE) {
      g_ptr_array_add(scratch, request.errors[i] = g_new0(double, om_element_count(tensor)));
      request.values[i] = g_new0(double, om_element_count(tensor));
      /* The running statistics must stay as they were drawn. */
      g_hash_table_insert(named, g_strconcat(request.inputs[i] ? "new " : "", tensor->name, NULL),
                          request.values[i]);
    }
  }
  om_evaluate(&c->op->reference, &request, 1);
}

/* The sum of the losses, or of y weighted by dy. */
static double objective(const om_case *forward, GHashTable *named) {
  evaluate(forward, named, 0);
  const char *name = om_case_tensor(forward, "loss") >= 0 ? "loss" : "y";
  const double *y = g_hash_table_lookup(named, name), *dy = g_hash_table_lookup(named, "dy");
  double sum = 0;
  for (int64_t i = 0; i < om_element_count(&forward->tensors[om_case_tensor(forward, name)]); i++)
    sum += y[i] * (dy ? dy[i] : 1);
  return sum;
}

static void expect_gradient(const om_case *forward, GHashTable *named, const om_tensor *gradient) {
  const double step = 1e-6;
  double *x = g_hash_table_lookup(named, gradient->name + 1);
  g_autofree double *slopes = g_memdup2(g_hash_table_lookup(named, gradient->name),
                                        om_element_count(gradient) * sizeof(double));
  bool any = false;
  for (int64_t i = 0; i < om_element_count(gradient); i++) {
    double was = x[i];
    x[i] = was + step;
    double above = objective(forward, named);
    x[i] = was - step;
    double difference = (above - objective(forward, named)) / (2 * step);
    x[i] = was;
    if (!(fabs(difference - slopes[i]) <= 1e-6 * (1 + fabs(difference))))
      g_error("%s: element %d of %s is %g, and by differences %g", forward->text, (int)i,
              gradient->name, slopes[i], difference);
    any |= slopes[i] != 0;
  }
  g_assert_true(any);
}

static const struct {
  const char *forward, *backward, *keys;
} pairs[] = {
    {"conv.fwd", "conv.dgrad",
     "x=2x4x5x4 w=6x2x3x2 groups=2 stride=2,1 pad=1 pad_end=2,0 dilation=1,2"},
    {"conv.fwd", "conv.dgrad", "x=1x2x3x3x4 w=2x2x2x1x3 stride=3 pad=1"},
    {"conv.fwd", "conv.wgrad", "x=2x4x5x4 w=6x2x3x2 groups=2 stride=2,1 pad=1 dilation=1,2 bias=1"},
    {"batchnorm.fwd", "batchnorm.bwd", "x=3x2x4 eps=0.1"},
    {"layernorm.fwd", "layernorm.bwd", "x=2x3x4 axis=1 eps=0.1"},
    {"rmsnorm.fwd", "rmsnorm.bwd", "x=2x3x4 eps=0.1"},
    {"softmax.fwd", "softmax.bwd", "x=2x5x3 axis=1"},
    {"softmax.fwd", "softmax.bwd", "x=2x5 log=1"},
    {"attention.fwd lse=1", "attention.bwd",
     "q=2x4x3x3 k=2x2x5x3 v=2x2x5x2 mask=2x1x3x5 scale=0.7"},
    {"attention.fwd lse=1", "attention.bwd",
     "q=2x2x4x3 k=2x1x5x3 key_lengths=2,5 window=3 align=end"},
    {"attention.fwd lse=1", "attention.bwd", "q=1x2x5x3 k=1x2x4x3 causal=1 softcap=0.8 sinks=1"},
    {"maxpool.fwd indices=1", "maxpool.bwd",
     "x=1x2x6x7 kernel=3,2 stride=2 pad=1 dilation=1,2 ceil=1"},
    {"avgpool.fwd", "avgpool.bwd", "x=1x2x6x7 kernel=3 stride=2 pad=1 ceil=1"},
    {"avgpool.fwd", "avgpool.bwd", "x=1x1x3x4x5 kernel=2,3,3 stride=1 pad=1 count_pad=0"},
    {"maxunpool.fwd", "maxunpool.bwd", "x=2x2x3 y=2x2x7"},
    {"act.fwd", "act.bwd", "x=20 fn=relu"},
    {"act.fwd", "act.bwd", "x=20 fn=leaky_relu slope=0.2"},
    {"act.fwd", "act.bwd", "x=20 fn=sigmoid"},
    {"act.fwd", "act.bwd", "x=20 fn=tanh"},
    {"act.fwd", "act.bwd", "x=20 fn=gelu"},
    {"act.fwd", "act.bwd", "x=20 fn=gelu_tanh"},
    {"act.fwd", "act.bwd", "x=20 fn=silu"},
    {"ctc", "ctc", "x=9x3x3 target_lengths=4,0,2 input_lengths=9,4,6 blank=1"},
    {"bce", "bce", "x=3x4"},
    {"bce", "bce", "x=3x4 logits=1"},
    {"cross_entropy", "cross_entropy", "x=12x4 ignore_index=2"},
};

static om_case *parse(const char *op, const char *keys) {
  g_autofree char *line = g_strdup_printf("%s %s dtype=f64", op, keys);
  return om_case_parse(line, NULL);
}

static void expect_gradients(const char *forward_op, const char *backward_op, const char *keys) {
  for (uint64_t seed = 1; seed <= 3; seed++) {
    g_autoptr(om_case) forward = parse(forward_op, keys), backward = parse(backward_op, keys);
    g_autoptr(GHashTable) named = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    evaluate(forward, named, seed);
    evaluate(backward, named, seed);
    for (const om_tensor *tensor = backward->tensors;
         tensor < backward->tensors + backward->tensor_count; tensor++)
      if (tensor->access & OM_WRITE && tensor->name[0] == 'd')
        expect_gradient(forward, named, tensor);
  }
}

/* An op that is not among the pairs is tried on its small example. */
TEST(gradients_match_finite_differences) {
  for (const om_op *const *op = om_ops; *op; op++) {
    bool has_gradient = false, listed = false;
    for (const om_tensor_rule *tensor = (*op)->tensors; tensor->name; tensor++)
      has_gradient |= tensor->access & OM_WRITE && tensor->name[0] == 'd';
    for (size_t p = 0; p < G_N_ELEMENTS(pairs); p++)
      if (g_str_equal(pairs[p].backward, (*op)->name)) {
        listed = true;
        expect_gradients(pairs[p].forward, pairs[p].backward, pairs[p].keys);
      }
    if (has_gradient && !listed)
      expect_gradients(((*op)->forward ? (*op)->forward : *op)->name, (*op)->name,
                       strchr((*op)->small_example, ' '));
  }
}
