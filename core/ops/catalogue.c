#include "core/ops/catalogue.h"

#include "core/base/text.h"
#include "core/ops/resemblance.h"

const om_op *const om_ops[] = {
    &om_gemm,
    &om_conv_fwd,
    &om_conv_dgrad,
    &om_conv_wgrad,
    &om_batchnorm_fwd,
    &om_batchnorm_infer,
    &om_batchnorm_bwd,
    &om_layernorm_fwd,
    &om_layernorm_bwd,
    &om_rmsnorm_fwd,
    &om_rmsnorm_bwd,
    &om_softmax_fwd,
    &om_softmax_bwd,
    &om_attention_fwd,
    &om_maxpool_fwd,
    &om_maxpool_bwd,
    &om_avgpool_fwd,
    &om_avgpool_bwd,
    &om_maxunpool_fwd,
    &om_maxunpool_bwd,
    &om_act_fwd,
    &om_act_bwd,
    &om_binary,
    &om_copy,
    &om_reduce,
    &om_topk,
    &om_gather,
    &om_scatter_add,
    &om_ctc,
    &om_bce,
    &om_cross_entropy,
    &om_sgd,
    &om_rmsprop,
    &om_adam,
    NULL,
};

const om_op *om_op_named(const char *name, GError **error) {
  const char *names[G_N_ELEMENTS(om_ops)] = {NULL};
  for (int i = 0; om_ops[i]; i++) {
    names[i] = om_ops[i]->name;
    if (g_ascii_strcasecmp(name, names[i]) == 0)
      return om_ops[i];
  }
  if (!error)
    return NULL;
  g_autofree char *meant = om_op_meant_by(name);
  const char *nearest = meant ? meant : om_nearest_within(name, names, strlen(name) / 3);
  if (nearest)
    om_set_error(error, "there is no op '%s'; did you mean %s?", name, nearest);
  else
    om_set_error(error, "there is no op '%s'; `opmatch ops` lists them", name);
  return NULL;
}
