/* What an op's reference is given, and where it puts its answers. */
#pragma once

#include <opmatch/reference.h>

#include "plugins/cpu_ref/reference/bounded.h"

typedef struct {
  const om_evaluation *request;
  const om_problem *problem;
  arithmetic arithmetic;
  bool loose; /* where an output is not finite, NaN and both infinities are right */
} evaluation;

typedef struct {
  const om_tensor *tensor; /* NULL if the problem has none */
  const double *old;       /* NULL unless it is read too */
  double *values, *errors;
  double margin; /* on the errors, for the reference's own rounding */
  bool loose;
} output;

/* NULL if the problem has none. */
const double *input_named(const evaluation *e, const char *name);
output output_named(const evaluation *e, const char *name);

bounded key_named(const evaluation *e, const char *name);

/* The tensor with the strides that its doubles have. */
om_tensor made_dense(om_tensor tensor);
om_tensor dense_tensor(const evaluation *e, const char *name);

/* The lines of a dense tensor that run along one axis. */
typedef struct {
  int64_t count, length, step;
} lines;

lines lines_along(const evaluation *e, const char *name, int64_t axis);

static inline int64_t line_start(lines l, int64_t line) {
  return line / l.step * l.length * l.step + line % l.step;
}

bool all_finite(const double *values, int64_t count);
bool all_integers(const double *values, int64_t count);

/* Scratch memory for `free`. The harness has made sure that there is room. */
void *zeroed(int64_t count, size_t size);

static inline void put(const output *out, int64_t index, bounded number) {
  out->values[index] = number.value;
  out->errors[index] = out->margin * number.error + (out->loose && !isfinite(number.value));
}

/* Allows for an intermediate being stored in the output's type before it is scaled or added to. */
bounded maybe_stored(const evaluation *e, const output *out, bounded number);

/* result + beta * old, or just the result where the output is not read. */
bounded blend(const evaluation *e, const output *out, int64_t index, bounded beta, bounded result);

typedef void reference_function(const evaluation *e);

reference_function evaluate_gemm;
reference_function evaluate_conv_fwd, evaluate_conv_dgrad, evaluate_conv_wgrad;
reference_function evaluate_batchnorm_fwd, evaluate_batchnorm_infer, evaluate_batchnorm_bwd;
reference_function evaluate_layernorm_fwd, evaluate_layernorm_bwd; /* RMS norm too */
reference_function evaluate_softmax_fwd, evaluate_softmax_bwd, evaluate_attention_fwd;
reference_function evaluate_maxpool_fwd, evaluate_maxpool_bwd, evaluate_avgpool_fwd,
    evaluate_avgpool_bwd;
reference_function evaluate_maxunpool_fwd, evaluate_maxunpool_bwd, evaluate_gather,
    evaluate_scatter_add;
reference_function evaluate_act_fwd, evaluate_act_bwd, evaluate_binary, evaluate_copy,
    evaluate_reduce, evaluate_topk;
reference_function evaluate_ctc, evaluate_bce, evaluate_cross_entropy;
reference_function evaluate_sgd, evaluate_rmsprop, evaluate_adam;

extern const om_reference reference_table;
