#include "plugins/cpu_ref/reference/products.h"

bool narrows_factors(const evaluation *e) {
  if (!(e->request->declared->flags & OM_TF32))
    return false;
  /* Each may have a type of its own. */
  for (uint32_t i = 0; i < e->problem->tensor_count; i++) {
    const om_tensor *tensor = om_tensor_at(e->problem, i);
    if (tensor->access == OM_READ && (tensor->dtype == OM_F32 || tensor->dtype == OM_F64) &&
        strcmp(tensor->name, "bias") != 0)
      return true;
  }
  return e->arithmetic.storage.unit < TF32_UNIT;
}

bounded total_of_products(const evaluation *e, const sum *s, double roundings) {
  const arithmetic *m = &e->arithmetic;
  const om_declarations *declared = e->request->declared;
  if (s->unspecified)
    return unspecified(s->value);
  if (!isfinite(s->value))
    return exact(s->value);
  double magnitudes = s->carried;
  double error = m->accumulator.unit * join(magnitudes, roundings) + m->accumulator.tiny;
  if (narrows_factors(e))
    error += TF32_UNIT * magnitudes;
  error += partials_error(m, s);
  if (declared->flags & OM_HALF_INTERMEDIATES)
    error += m->storage.unit * fabs(s->value);
  return (bounded){s->value, error};
}

typedef struct {
  int64_t count, inner; /* elements after the channel axis */
} channels;

/* A transform mixes a channel's outputs, so each can have the errors of the largest. Leaves each
 * output's roundings in its `errors`. */
static void spread_roundings(const evaluation *e, const products *p, const output *out,
                             channels ch) {
  int64_t count = om_element_count(out->tensor);
#pragma omp parallel for
  for (int64_t i = 0; i < count; i++) {
    sum s = p->sum_at(p->operands, i);
    out->errors[i] = isfinite(s.value) ? sum_roundings(&e->arithmetic, &s) * sum_scale(&s) : 0;
  }
  for (int64_t channel = 0; channel < ch.count; channel++) {
    double peak = 0;
    for (int pass = 0; pass < 2; pass++)
      for (int64_t row = channel * ch.inner; row < count; row += ch.count * ch.inner)
        for (double *error = out->errors + row; error < out->errors + row + ch.inner; error++)
          if (pass == 0)
            peak = fmax(peak, *error);
          else
            *error = e->request->declared->transform * peak;
  }
}

void evaluate_products(const evaluation *e, const products *p) {
  const arithmetic *m = &e->arithmetic;
  output out = output_named(e, p->output);
  bounded alpha = constant(m, p->alpha), beta = key_named(e, "beta");
  channels ch = {out.tensor->dims[p->channel_axis], 1};
  for (int axis = p->channel_axis + 1; axis < out.tensor->rank; axis++)
    ch.inner *= out.tensor->dims[axis];
  bool transformed = e->request->declared->flags & OM_TRANSFORM;
  if (transformed)
    spread_roundings(e, p, &out, ch);

  int64_t count = om_element_count(out.tensor);
#pragma omp parallel for
  for (int64_t i = 0; i < count; i++) {
    sum s = p->sum_at(p->operands, i);
    double bias = p->bias ? p->bias[i / ch.inner % ch.count] : 0;
    /* A kernel may start its accumulator at the addends, and then rounds at their size too. */
    double addends = fabs(bias) + (out.old ? fabs(beta.value * out.old[i]) : 0);
    double start = alpha.value != 0 && isfinite(addends) ? addends / fabs(alpha.value) : 0;
    double roundings = transformed ? out.errors[i] : sum_roundings(m, &s) * sum_scale(&s);
    bounded result = total_of_products(e, &s, roundings + sum_roundings(m, &s) * start);

    if (alpha.value == 0 && !isfinite(result.value)) /* BLAS then never reads the factors */
      result = unspecified(0);
    if (alpha.value != 1)
      result = multiply(m, alpha, maybe_stored(e, &out, result));
    if (p->bias)
      result = add(m, maybe_stored(e, &out, result), exact(bias));
    put(&out, i, blend(e, &out, i, beta, result));
  }
}
