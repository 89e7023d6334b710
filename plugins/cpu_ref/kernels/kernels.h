/* The ops that run on the generic loops. Each returns false if it cannot take the problem. */
#pragma once

#include "plugins/cpu_ref/loops/job.h"

typedef bool operation(job *j);

operation activate, combine, convert_tensor, reduce, update_parameters, binary_cross_entropy;
operation normalize_batch, normalize_lines, softmax, cross_entropy, top_k, ctc;
operation quantize, dequantize, multiply_codes;
operation pool, gather, scatter, run_definition;
