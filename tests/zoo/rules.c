#include "tests/zoo/rules.h"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/case/case.h"
#include "core/case/problem.h"
#include "core/probe/probe.h"

enum { SLACK = 1 << 20, WORKSPACE = 256 << 20, FINISHED = 1 << RULES };

static const om_plugin *load(const char *path) {
  return ((const om_plugin *(*)(void))dlsym(dlopen(path, RTLD_NOW), "opmatch_plugin"))();
}

/* As from a framework's allocator: a small overrun lands in memory that is there. */
static void *allocate(size_t bytes) {
  return (char *)g_aligned_alloc(1, bytes + 2 * (size_t)SLACK, 256) + SLACK;
}

static void run_once(const om_plugin *plugin, const char *options, const char *algorithm,
                     const om_problem *problem, void **data) {
  om_option parsed[4];
  size_t count = 0;
  for (char **word = g_strsplit(options, ",", 4); *word; word++) {
    char **parts = g_strsplit(*word, "=", 2);
    parsed[count++] = (om_option){parts[0], parts[1]};
  }
  om_backend backend = {sizeof backend};
  om_message why = {""};
  g_assert_true(!plugin->open || plugin->open(parsed, count, &backend, &why) == OM_OK);
  om_call call = {sizeof call, backend.state, problem, algorithm, NULL, data, allocate(WORKSPACE)};
  g_assert_true(!plugin->prepare ||
                plugin->prepare(backend.state, problem, algorithm, &call.plan, &why) == OM_OK);
  g_assert_cmpint(plugin->run(&call, &why), ==, OM_OK);
}

static bool is_close(double got, double want, double relative, double absolute) {
  return got == want || fabs(got - want) <= absolute + relative * fabs(want);
}

/* The defaults of torch.testing.assert_close, and the limits in ggml's test-backend-ops. */
static unsigned compare(const om_case *c, const om_tensor *tensor, const double *got,
                        const double *values) {
  double relative = tensor->dtype == OM_BF16 ? 1.6e-2 : tensor->dtype == OM_F16 ? 1e-3 : 1.3e-6;
  double squared_error = 0, squares = 0;
  unsigned rejecting = 0;
  for (int64_t i = 0; i < om_element_count(tensor); i++) {
    double want = om_round(tensor->dtype, values[i]);
    rejecting |= !is_close(got[i], want, relative, 1e-5) << ASSERT_CLOSE;
    rejecting |= !is_close(got[i], want, 1e-2, 1e-2) << ALLCLOSE;
    squared_error += (got[i] - want) * (got[i] - want);
    squares += want * want;
  }
  double limit = c->work.terms || g_str_has_prefix(c->op->name, "attention") ? 5e-4 : 1e-7;
  return rejecting | !(squared_error <= limit * squares) << NMSE;
}

static void evaluate(const om_case *c, const om_view *views, double **values) {
  g_autoptr(GPtrArray) scratch = g_ptr_array_new_with_free_func(g_free);
  g_autofree om_problem *problem = om_problem_new(c, c->tensors);
  om_evaluation request = {problem};
  for (int i = 0; i < c->tensor_count; i++) {
    const om_tensor *tensor = &c->tensors[i];
    if (tensor->access & OM_READ)
      g_ptr_array_add(scratch, (void *)(request.inputs[i] = om_view_gather(tensor, &views[i])));
    if (tensor->access & OM_WRITE) {
      request.values[i] = values[i] = g_new0(double, om_element_count(tensor));
      g_ptr_array_add(scratch, request.errors[i] = g_new0(double, om_element_count(tensor)));
    }
  }
  om_evaluate(&c->op->reference, &request, (int)g_get_num_processors());
}

static void draw(const om_case *c, om_view *views) {
  for (int i = 0; i < c->tensor_count; i++) {
    views[i] = om_view_of(&c->tensors[i], allocate(om_tensor_bytes(&c->tensors[i])));
    om_view_set_bytes(&views[i], 0);
  }
  om_probe probe = om_usual_probe(c, "");
  om_probe_draw(&probe, 0, c, 1, views);
}

/* Gives a backward op the inputs and results of a forward pass. */
static void run_forward(const om_case *c, const om_view *views) {
  g_autoptr(om_case) forward = om_case_forward(c);
  om_view its_views[OM_MAX_TENSORS];
  double *values[OM_MAX_TENSORS] = {NULL};
  draw(forward, its_views);
  evaluate(forward, its_views, values);
  for (int i = 0; i < forward->tensor_count; i++) {
    int twin = om_case_tensor(c, forward->tensors[i].name);
    if (twin < 0)
      continue;
    g_assert_true(!values[i] || om_is_dense(&c->tensors[twin], OM_NCHW));
    for (int64_t e = 0; values[i] && e < om_element_count(&c->tensors[twin]); e++)
      om_store(its_views[i].dtype, its_views[i].data, e, values[i][e]);
    om_view_copy(&views[twin], &its_views[i]);
  }
}

static unsigned judge(const char *plugin, const char *options, const char *algorithm,
                      const om_case *c, const om_view *views, double *const *values) {
  void *data[OM_MAX_TENSORS];
  for (int i = 0; i < c->tensor_count; i++)
    data[i] = views[i].data;
  run_once(load(plugin), options, algorithm, om_problem_new(c, c->tensors), data);
  unsigned rejecting = 0;
  for (int i = 0; i < c->tensor_count; i++)
    if (values[i])
      rejecting |= compare(c, &c->tensors[i], om_view_gather(&c->tensors[i], &views[i]), values[i]);
  return rejecting;
}

/* In a process of its own, whose end frees everything and stops what the fault left running. */
unsigned rules_that_reject(const char *plugin, const char *options, const char *algorithm,
                           const char *line) {
  pid_t child = fork();
  if (child == 0) {
    om_case *c = om_case_parse(line, NULL);
    om_view views[OM_MAX_TENSORS];
    double *values[OM_MAX_TENSORS] = {NULL};
    draw(c, views);
    if (c->op->forward)
      run_forward(c, views);
    evaluate(c, views, values);
    _exit(FINISHED | (int)judge(plugin, options, algorithm, c, views, values));
  }
  int status = 0;
  waitpid(child, &status, 0);
  g_assert_true(WIFEXITED(status) && WEXITSTATUS(status) & FINISHED);
  return WEXITSTATUS(status) & ~FINISHED;
}
