#include "core/reference/reference.h"

#include "core/reference/evaluation.h"

om_dtype om_working_type(const om_tensor *tensors, int count) {
  om_dtype first = OM_F32;
  for (int i = count - 1; i >= 0; i--)
    if (om_is_float(tensors[i].dtype) && !om_is_small(tensors[i].dtype) &&
        (tensors[i].access & OM_WRITE || !om_is_small(tensors[0].dtype)))
      first = (om_dtype)tensors[i].dtype;
  for (int i = 0; first == OM_F64 && i < count; i++)
    if (tensors[i].access == OM_READ && om_is_float(tensors[i].dtype) && tensors[i].dtype != OM_F64)
      return OM_F32;
  return first;
}

static om_dtype working_type_of(const om_evaluation *request) {
  return om_working_type(om_tensor_at(request->problem, 0), (int)request->problem->tensor_count);
}

static arithmetic arithmetic_of(const om_evaluation *request) {
  om_dtype dtype = working_type_of(request);
  uint32_t declared = request->declared.flags;
  arithmetic m = {.accumulator = rounding_of(dtype == OM_F64 ? OM_F64 : OM_F32),
                  .storage = rounding_of(dtype)};
  m.step = declared & OM_HALF_INTERMEDIATES ? m.storage : m.accumulator;
  /* On inputs that a model could have, a stored value that overflows is a bug. */
  if (request->kind != OM_EXTREME_INPUTS)
    m.storage.largest = m.accumulator.largest;
  m.step.tiny = fmax(m.step.tiny, m.accumulator.tiny);
  m.drift = request->kind || declared & (OM_TRUNCATING | OM_TF32) ? LINED_UP : SCATTERED;
  /* Tensor cores keep one accumulator for all of a product's terms. */
  m.chain = declared & (OM_TRUNCATING | OM_TF32) ? INFINITY : OM_LONGEST_CHAIN;
  if (declared & OM_LONG_SUMS)
    m.chain = fmax(m.chain, request->declared.long_sums);
  m.partials = declared & OM_HALF_PARTIALS ? request->declared.half_partials : 0;
  m.approximate = declared & OM_APPROXIMATE ? request->declared.approximate / OM_ERROR_SCALES : 0;
  m.logit_unit = declared & OM_ROUNDS_LOGITS ? m.accumulator.unit : 0;
  return m;
}

/* N stored steps, whichever they are, do no more harm than N times the worst one. */
static arithmetic arithmetic_of_stored_steps(const om_evaluation *request) {
  rounding half = arithmetic_of(request).storage, none = {0, 0, rounding_of(OM_F32).largest};
  double scale = request->declared.rounds / OM_ERROR_SCALES;
  rounding step = {scale * half.unit, scale * half.tiny, half.largest};
  return (arithmetic){.accumulator = none,
                      .step = step,
                      .storage = none,
                      .chain = INFINITY,
                      .worst_step = true,
                      .format = *om_format_of(working_type_of(request))};
}

/* Evaluates the op again, and adds the errors that come of `rounds`. */
static void add_stored_steps(const evaluation *e, const om_reference *reference) {
  om_evaluation request = *e->request;
  request.declared = (om_declarations){0};
  for (uint32_t t = 0; t < e->problem->tensor_count; t++)
    if (request.errors[t]) {
      int64_t count = om_element_count(om_tensor_at(e->problem, t));
      request.errors[t] = team_zeroed(e->me, count, sizeof(double));
      request.running[t] = request.running[t] ? request.running[t] + count : NULL;
    }
  evaluation again = *e;
  again.request = &request;
  again.arithmetic = arithmetic_of_stored_steps(e->request);
  reference->function(&again);
  wait_for_team(e->me);
  for (uint32_t t = 0; t < e->problem->tensor_count; t++)
    if (request.errors[t]) {
      FOR_SHARE (e, i, om_element_count(om_tensor_at(e->problem, t)))
        e->request->errors[t][i] += request.errors[t][i];
      team_free(e->me, request.errors[t]);
    }
}

static bool has_infinities(const om_evaluation *request) {
  for (uint32_t t = 0; t < request->problem->tensor_count; t++)
    for (int64_t i = 0, count = om_element_count(om_tensor_at(request->problem, t));
         request->inputs[t] && i < count; i++)
      if (isinf(request->inputs[t][i]))
        return true;
  return false;
}

typedef struct {
  const om_reference *reference;
  evaluation e;
} job;

static void take_part(member me, const void *data) {
  const om_reference *reference = ((const job *)data)->reference;
  evaluation e = ((const job *)data)->e;
  e.me = me;
  reference->function(&e);
  if (e.request->declared.flags & OM_ROUNDS && !reference->knows_rounds &&
      om_is_narrow(working_type_of(e.request)))
    add_stored_steps(&e, reference);
}

void om_evaluate(const om_reference *reference, const om_evaluation *request, int most_threads) {
  enum { ELEMENTS_FOR_A_THREAD = 1 << 13 }; /* fewer do not repay starting one */
  int64_t elements = 0;
  for (uint32_t t = 0; t < request->problem->tensor_count; t++)
    elements += om_element_count(om_tensor_at(request->problem, t));
  evaluation e = {.request = request,
                  .problem = request->problem,
                  .arithmetic = arithmetic_of(request),
                  .margin = working_type_of(request) == OM_F64 ? 2 : 1,
                  .loose = reference->regroups && has_infinities(request)};
  run_team((int)CLAMP(elements / ELEMENTS_FOR_A_THREAD, 1, most_threads), take_part,
           &(job){reference, e});
}

sum *om_running_sums_new(int64_t count) {
  return zeroed(2 * count, sizeof(sum)); /* the second half is for add_stored_steps */
}
