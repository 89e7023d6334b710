/* What an op's reference is given, and where it puts its answers. */
#pragma once

#include <opmatch/reference.h>

#include "plugins/cpu_ref/reference/bounded.h"

typedef struct {
  const om_evaluation *request;
  const om_problem *problem;
  arithmetic arithmetic;
} evaluation;

typedef struct {
  const om_tensor *tensor; /* NULL if the problem has none */
  const double *old;       /* NULL unless it is read too */
  double *values, *errors;
  double margin; /* on the errors, for the reference's own rounding */
} output;

/* NULL if the problem has none. */
const double *input_named(const evaluation *e, const char *name);
output output_named(const evaluation *e, const char *name);

static inline void put(const output *out, int64_t index, bounded number) {
  out->values[index] = number.value;
  out->errors[index] = out->margin * number.error;
}

/* Allows for an intermediate being stored in the output's type before it is scaled or added to. */
bounded maybe_stored(const evaluation *e, const output *out, bounded number);

/* result + beta * old, or just the result where the output is not read. */
bounded blend(const evaluation *e, const output *out, int64_t index, bounded beta, bounded result);

typedef void reference_function(const evaluation *e);

reference_function evaluate_gemm;
reference_function evaluate_conv_fwd, evaluate_conv_dgrad, evaluate_conv_wgrad;
reference_function evaluate_batchnorm_fwd, evaluate_batchnorm_infer, evaluate_batchnorm_bwd;

extern const om_reference reference_table;
