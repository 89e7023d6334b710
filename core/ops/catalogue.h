/* Every op that opmatch knows. */
#pragma once

#include "core/ops/op.h"

extern const om_op om_gemm;
extern const om_op om_conv_fwd, om_conv_dgrad, om_conv_wgrad;
extern const om_op om_batchnorm_fwd, om_batchnorm_infer, om_batchnorm_bwd;
extern const om_op om_layernorm_fwd, om_layernorm_bwd, om_rmsnorm_fwd, om_rmsnorm_bwd;
extern const om_op om_softmax_fwd, om_softmax_bwd, om_attention_fwd;
extern const om_op om_maxpool_fwd, om_maxpool_bwd, om_avgpool_fwd, om_avgpool_bwd;
extern const om_op om_maxunpool_fwd, om_maxunpool_bwd;
extern const om_op om_act_fwd, om_act_bwd, om_binary, om_copy, om_reduce;
extern const om_op om_topk, om_gather, om_scatter_add;
extern const om_op om_ctc, om_bce, om_cross_entropy;
extern const om_op om_sgd, om_rmsprop, om_adam;

/* Ends with NULL. */
extern const om_op *const om_ops[];

/* In any letter case. */
const om_op *om_op_named(const char *name, GError **error);
