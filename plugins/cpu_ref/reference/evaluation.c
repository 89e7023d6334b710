#include "plugins/cpu_ref/reference/evaluation.h"

#include <opmatch/elements.h>
#include <stdlib.h>

#include "plugins/cpu_ref/algorithm.h"

static rounding rounding_of(int32_t dtype) {
  const om_format *format = om_format_of(dtype);
  int least_normal = 1 - format->max_exponent;
  /* A kernel may flush its subnormals to zero, but storing a half type must keep them. */
  double tiny = ldexp(1, format->size > 2 ? least_normal : least_normal - format->precision);
  /* f16 has no range to spare. */
  double largest = dtype == OM_F16 ? 65000 : ldexp(1, format->max_exponent - 7);
  return (rounding){ldexp(1, -format->precision), tiny, largest};
}

static arithmetic arithmetic_of(const om_evaluation *request) {
  int32_t dtype = request->problem->dtype;
  uint32_t declared = request->declared->flags;
  arithmetic m = {rounding_of(dtype == OM_F64 ? OM_F64 : OM_F32), .storage = rounding_of(dtype)};
  m.step = declared & OM_HALF_INTERMEDIATES ? m.storage : m.accumulator;
  /* On inputs that a model could have, a stored value that overflows is a bug. */
  if (request->correlated != OM_EXTREME_INPUTS)
    m.storage.largest = m.accumulator.largest;
  m.step.tiny = fmax(m.step.tiny, m.accumulator.tiny);
  m.drift = request->correlated || declared & (OM_TRUNCATING | OM_TF32) ? LINED_UP : SCATTERED;
  /* Tensor cores keep one accumulator for all of a product's terms. */
  m.chain = declared & (OM_TRUNCATING | OM_TF32) ? INFINITY : OM_LONGEST_CHAIN;
  if (declared & OM_LONG_SUMS)
    m.chain = fmax(m.chain, request->declared->long_sums);
  m.partials = declared & OM_HALF_PARTIALS ? request->declared->half_partials : 0;
  m.approximate = declared & OM_APPROXIMATE ? request->declared->approximate / OM_ERROR_SCALES : 0;
  m.logit_unit = declared & OM_ROUNDS_LOGITS ? m.accumulator.unit : 0;
  return m;
}

/* N stored steps, whichever they are, do no more harm than N times the worst one. */
static arithmetic arithmetic_of_stored_steps(const om_evaluation *request) {
  rounding half = arithmetic_of(request).storage, none = {0, 0, rounding_of(OM_F32).largest};
  double scale = request->declared->rounds / OM_ERROR_SCALES;
  rounding step = {scale * half.unit, scale * half.tiny, half.largest};
  return (arithmetic){
      none, step, none, .chain = INFINITY, .worst_step = true, .dtype = request->problem->dtype};
}

/* Evaluates the op again, and adds the errors that come of `rounds`. */
static void add_stored_steps(const evaluation *e, reference_function *function) {
  const om_evaluation *request = e->request;
  double *errors[MOST_TENSORS] = {NULL};
  for (uint32_t t = 0; t < e->problem->tensor_count; t++)
    if (request->errors[t])
      errors[t] = zeroed(om_element_count(om_tensor_at(e->problem, t)), sizeof(double));
  om_evaluation again = *request;
  again.errors = errors;
  again.declared = &(om_declarations){0};
  function(&(evaluation){&again, e->problem, arithmetic_of_stored_steps(request), e->loose});
  for (uint32_t t = 0; t < e->problem->tensor_count; t++) {
    for (int64_t i = 0, count = om_element_count(om_tensor_at(e->problem, t));
         errors[t] && i < count; i++)
      request->errors[t][i] += errors[t][i];
    free(errors[t]);
  }
}

const double *input_named(const evaluation *e, const char *name) {
  int index = om_tensor_index(e->problem, name);
  return index < 0 ? NULL : e->request->inputs[index];
}

output output_named(const evaluation *e, const char *name) {
  int index = om_tensor_index(e->problem, name);
  if (index < 0)
    return (output){NULL};
  return (output){om_tensor_at(e->problem, index),     e->request->inputs[index],
                  e->request->values[index],           e->request->errors[index],
                  e->problem->dtype == OM_F64 ? 2 : 1, e->loose};
}

om_tensor made_dense(om_tensor tensor) {
  int64_t stride = 1;
  for (int axis = tensor.rank - 1; axis >= 0; stride *= tensor.dims[axis--])
    tensor.strides[axis] = stride;
  return tensor;
}

om_tensor dense_tensor(const evaluation *e, const char *name) {
  return made_dense(*om_tensor_named(e->problem, name));
}

lines lines_along(const evaluation *e, const char *name, int64_t axis) {
  om_tensor tensor = dense_tensor(e, name);
  return (lines){om_element_count(&tensor) / tensor.dims[axis], tensor.dims[axis],
                 tensor.strides[axis]};
}

bounded key_named(const evaluation *e, const char *name) {
  return constant(&e->arithmetic, om_real(e->problem, name));
}

bool all_finite(const double *values, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    if (!isfinite(values[i]))
      return false;
  return true;
}

bool all_integers(const double *values, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    if (values[i] != rint(values[i]))
      return false;
  return true;
}

void *zeroed(int64_t count, size_t size) {
  void *memory = calloc(count + 1, size);
  if (!memory)
    abort();
  return memory;
}

bounded maybe_stored(const evaluation *e, const output *out, bounded number) {
  const om_format *format = om_format_of(out->tensor->dtype);
  if (e->arithmetic.worst_step || om_power_of_two(-format->precision) <= e->arithmetic.step.unit ||
      !isfinite(number.value))
    return number;
  if (isinf(om_round(out->tensor->dtype, fabs(number.value) + OM_ERROR_SCALES * number.error)))
    return unspecified(number.value);
  double half_ulp = om_power_of_two(om_exponent(format, number.value) - format->precision);
  return (bounded){number.value, number.error + half_ulp / OM_ERROR_SCALES};
}

bounded blend(const evaluation *e, const output *out, int64_t index, bounded beta, bounded result) {
  if (!out->old)
    return result;
  bounded old = exact(out->old[index]);
  if (beta.value != 1)
    old = maybe_stored(e, out, multiply(&e->arithmetic, beta, old));
  return add(&e->arithmetic, maybe_stored(e, out, result), old);
}

static bool has_infinities(const om_evaluation *request) {
  for (uint32_t t = 0; t < request->problem->tensor_count; t++)
    for (int64_t i = 0, count = om_element_count(om_tensor_at(request->problem, t));
         request->inputs[t] && i < count; i++)
      if (isinf(request->inputs[t][i]))
        return true;
  return false;
}

static om_status evaluate(const om_evaluation *request, om_message *why) {
  static const struct {
    const char *op;
    reference_function *function;
    bool regroups; /* right kernels group its steps otherwise, and so differ on Inf - Inf */
  } ops[] = {
      {"gemm", evaluate_gemm},
      {"conv.fwd", evaluate_conv_fwd},
      {"conv.dgrad", evaluate_conv_dgrad},
      {"conv.wgrad", evaluate_conv_wgrad},
      {"batchnorm.fwd", evaluate_batchnorm_fwd, .regroups = true},
      {"batchnorm.infer", evaluate_batchnorm_infer},
      {"batchnorm.bwd", evaluate_batchnorm_bwd, .regroups = true},
      {"layernorm.fwd", evaluate_layernorm_fwd, .regroups = true},
      {"layernorm.bwd", evaluate_layernorm_bwd, .regroups = true},
      {"rmsnorm.fwd", evaluate_layernorm_fwd, .regroups = true},
      {"rmsnorm.bwd", evaluate_layernorm_bwd, .regroups = true},
      {"softmax.fwd", evaluate_softmax_fwd},
      {"softmax.bwd", evaluate_softmax_bwd, .regroups = true},
      {"attention.fwd", evaluate_attention_fwd},
      {"maxpool.fwd", evaluate_maxpool_fwd},
      {"maxpool.bwd", evaluate_maxpool_bwd},
      {"avgpool.fwd", evaluate_avgpool_fwd},
      {"avgpool.bwd", evaluate_avgpool_bwd},
      {"maxunpool.fwd", evaluate_maxunpool_fwd},
      {"maxunpool.bwd", evaluate_maxunpool_bwd},
      {"act.fwd", evaluate_act_fwd},
      {"act.bwd", evaluate_act_bwd},
      {"binary", evaluate_binary},
      {"copy", evaluate_copy},
      {"reduce", evaluate_reduce},
      {"topk", evaluate_topk},
      {"gather", evaluate_gather},
      {"scatter_add", evaluate_scatter_add},
      {"ctc", evaluate_ctc},
      {"bce", evaluate_bce},
      {"cross_entropy", evaluate_cross_entropy},
      {"sgd", evaluate_sgd, .regroups = true},
      {"rmsprop", evaluate_rmsprop, .regroups = true},
      {"adam", evaluate_adam, .regroups = true},
  };
  for (size_t i = 0; i < sizeof ops / sizeof *ops; i++)
    if (om_is_op(request->problem, ops[i].op)) {
      evaluation e = {request, request->problem, arithmetic_of(request),
                      ops[i].regroups && has_infinities(request)};
      ops[i].function(&e);
      if (request->declared->flags & OM_ROUNDS && om_format_of(request->problem->dtype)->size == 2)
        add_stored_steps(&e, ops[i].function);
      return OM_OK;
    }
  return om_say(why, OM_UNSUPPORTED, "cpu_ref has no op %s", request->problem->op);
}

const om_reference reference_table = {sizeof(om_reference), evaluate};
