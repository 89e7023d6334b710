#include "tests/graphs/sampling.h"

#include "core/case/problem.h"
#include "core/probe/probe.h"

sampled sample_case(const om_case *c, uint64_t seed) {
  sampled s = {c, {om_problem_new(c, c->tensors)}};
  om_probe probe = om_usual_probe(c, "");
  for (int i = 0; i < c->tensor_count; i++) {
    const om_tensor *tensor = &c->tensors[i];
    if (tensor->access & OM_WRITE) {
      s.tensors[i] = s.request.values[i] = g_new0(double, om_element_count(tensor));
      s.request.errors[i] = g_new0(double, om_element_count(tensor));
    }
    if (!(tensor->access & OM_READ))
      continue;
    g_autofree void *drawn = g_malloc0(om_tensor_bytes(tensor));
    om_view views[OM_MAX_TENSORS] = {0};
    views[i] = om_view_of(tensor, drawn);
    om_probe_draw(&probe, 0, c, seed, views);
    s.request.inputs[i] = s.tensors[i] = om_view_gather(tensor, &views[i]);
  }
  sample_again(&s);
  return s;
}

void sample_again(const sampled *s) {
  om_evaluate(&s->c->op->reference, &s->request, 2);
}

void sampled_clear(sampled *s) {
  for (int i = 0; i < OM_MAX_TENSORS; i++) {
    g_free((void *)s->request.inputs[i]);
    g_free(s->request.values[i]);
    g_free(s->request.errors[i]);
  }
  g_free((void *)s->request.problem);
}

om_case *case_in(const char *suite, const char *ending, const char *more, GError **error) {
  g_autoptr(om_definitions) definitions = om_definitions_new();
  for (int line = 1; g_str_has_prefix(suite, "op ");)
    if (!om_definitions_read(definitions, &suite, "s", &line, error))
      return NULL;
  int name = (int)strcspn(suite, " ");
  g_autofree char *text = g_strdup_printf("%.*s%s%s %s", name, suite, ending, suite + name, more);
  g_autoptr(om_line) line = om_line_parse(definitions, text, error);
  return line ? om_case_resolve(line, error) : NULL;
}
