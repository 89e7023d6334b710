/* Every op that opmatch knows. */
#pragma once

#include "core/ops/op.h"

extern const om_op om_gemm;
extern const om_op om_conv_fwd, om_conv_dgrad, om_conv_wgrad;
extern const om_op om_batchnorm_fwd, om_batchnorm_infer, om_batchnorm_bwd;

/* Ends with NULL. */
extern const om_op *const om_ops[];

/* In any letter case. */
const om_op *om_op_named(const char *name, GError **error);
