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

static unsigned judge(const char *plugin, const char *options, const char *algorithm,
                      const om_case *c) {
  om_probe probe = om_usual_probe(c, NULL);
  void *data[OM_MAX_TENSORS];
  om_view views[OM_MAX_TENSORS];
  const double *inputs[OM_MAX_TENSORS] = {NULL};
  double *values[OM_MAX_TENSORS] = {NULL}, *errors[OM_MAX_TENSORS] = {NULL};
  for (int i = 0; i < c->tensor_count; i++) {
    const om_tensor *tensor = &c->tensors[i];
    data[i] = allocate(om_tensor_bytes(tensor));
    views[i] = om_view_of(tensor, data[i]);
    om_view_set_bytes(&views[i], 0);
    if (tensor->access & OM_READ) {
      om_probe_draw_one(&probe, c, i, 1, data[i]);
      inputs[i] = om_view_gather(tensor, &views[i]);
    }
    if (tensor->access & OM_WRITE) {
      values[i] = g_new0(double, om_element_count(tensor));
      errors[i] = g_new0(double, om_element_count(tensor));
    }
  }
  om_problem *problem = om_problem_new(c, c->tensors);
  om_evaluation request = {sizeof request, 0,      problem, &(om_declarations){0},
                           inputs,         values, errors};
  const om_reference *reference = load("lib/opmatch/plugins/cpu_ref.so")->reference;
  g_assert_cmpint(reference->evaluate(&request, &(om_message){""}), ==, OM_OK);
  run_once(load(plugin), options, algorithm, problem, data);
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
  if (child == 0)
    _exit(FINISHED | (int)judge(plugin, options, algorithm, om_case_parse(line, NULL)));
  int status = 0;
  waitpid(child, &status, 0);
  g_assert_true(WIFEXITED(status) && WEXITSTATUS(status) & FINISHED);
  return WEXITSTATUS(status) & ~FINISHED;
}
