#include "plugins/cpu_ref/reference/evaluation.h"

#include <opmatch/elements.h>

/* The judge allows this many error scales. */
#define ERROR_SCALES 4

static rounding rounding_of(int32_t dtype) {
  const om_format *format = om_format_of(dtype);
  int least_normal = 1 - format->max_exponent;
  /* A kernel may flush its subnormals to zero, but storing a half type must keep them. */
  return (rounding){ldexp(1, -format->precision),
                    ldexp(1, format->size > 2 ? least_normal : least_normal - format->precision)};
}

static arithmetic arithmetic_of(const om_evaluation *request) {
  int32_t dtype = request->problem->dtype;
  uint32_t declared = request->declared->flags;
  arithmetic m = {rounding_of(dtype == OM_F64 ? OM_F64 : OM_F32), .storage = rounding_of(dtype)};
  m.step = declared & OM_HALF_INTERMEDIATES ? m.storage : m.accumulator;
  m.step.tiny = fmax(m.step.tiny, m.accumulator.tiny);
  m.drift = request->correlated || declared & (OM_TRUNCATING | OM_TF32) ? 1.0 / 4 : 1.0 / 64;
  return m;
}

const double *input_named(const evaluation *e, const char *name) {
  int index = om_tensor_index(e->problem, name);
  return index < 0 ? NULL : e->request->inputs[index];
}

output output_named(const evaluation *e, const char *name) {
  int index = om_tensor_index(e->problem, name);
  if (index < 0)
    return (output){NULL};
  return (output){om_tensor_at(e->problem, index), e->request->inputs[index],
                  e->request->values[index], e->request->errors[index],
                  e->problem->dtype == OM_F64 ? 2 : 1};
}

bounded maybe_stored(const evaluation *e, const output *out, bounded number) {
  const om_format *format = om_format_of(out->tensor->dtype);
  if (om_power_of_two(-format->precision) <= e->arithmetic.step.unit || !isfinite(number.value))
    return number;
  double half_ulp = om_power_of_two(om_exponent(format, number.value) - format->precision);
  return (bounded){number.value, number.error + half_ulp / ERROR_SCALES};
}

bounded blend(const evaluation *e, const output *out, int64_t index, bounded beta, bounded result) {
  if (!out->old)
    return result;
  bounded old = exact(out->old[index]);
  if (beta.value != 1)
    old = maybe_stored(e, out, multiply(&e->arithmetic, beta, old));
  return add(&e->arithmetic, maybe_stored(e, out, result), old);
}

static om_status evaluate(const om_evaluation *request, om_message *why) {
  static const struct {
    const char *op;
    reference_function *function;
  } ops[] = {
      {"gemm", evaluate_gemm},
      {"conv.fwd", evaluate_conv_fwd},
      {"conv.dgrad", evaluate_conv_dgrad},
      {"conv.wgrad", evaluate_conv_wgrad},
      {"batchnorm.fwd", evaluate_batchnorm_fwd},
      {"batchnorm.infer", evaluate_batchnorm_infer},
      {"batchnorm.bwd", evaluate_batchnorm_bwd},
  };
  for (size_t i = 0; i < sizeof ops / sizeof *ops; i++)
    if (om_is_op(request->problem, ops[i].op)) {
      ops[i].function(&(evaluation){request, request->problem, arithmetic_of(request)});
      return OM_OK;
    }
  return om_say(why, OM_UNSUPPORTED, "cpu_ref has no op %s", request->problem->op);
}

const om_reference reference_table = {sizeof(om_reference), evaluate};
