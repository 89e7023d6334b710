#include "plugins/onednn/post_ops.h"

#include <math.h>

int post_ops_for(const fusion_step *step, post_op post_ops[static MOST_PER_STEP]) {
  const float number = (float)step->number;
  /* Each row that matches counts. `linear` is alpha h + beta, and `pow` is alpha h^beta. */
  const struct {
    const char *function;
    step_form form;
    post_op op;
  } rows[] = {
      {"relu", ALONE, {dnnl_eltwise_relu, .drops_nan = true}},
      {"leaky_relu", ALONE, {dnnl_eltwise_relu, number, .drops_nan = true}},
      {"sigmoid", ALONE, {dnnl_eltwise_logistic, .drops_nan = true}},
      {"tanh", ALONE, {dnnl_eltwise_tanh}},
      {"gelu", ALONE, {dnnl_eltwise_gelu_erf}},
      {"gelu_tanh", ALONE, {dnnl_eltwise_gelu_tanh}},
      {"silu", ALONE, {dnnl_eltwise_swish, 1}},
      {"elu", ALONE, {dnnl_eltwise_elu, number}},
      {"softplus", ALONE, {dnnl_eltwise_soft_relu, 1, .approximate = 1e-5}},
      {"mish", ALONE, {dnnl_eltwise_mish}},
      {"hardsigmoid", ALONE, {dnnl_eltwise_hardsigmoid, 1.0F / 6, 0.5F, .drops_nan = true}},
      {"hardswish", ALONE, {dnnl_eltwise_hardswish, 1.0F / 6, 0.5F, .drops_nan = true}},
      {"exp", ALONE, {dnnl_eltwise_exp, .drops_nan = true}},
      {"log", ALONE, {dnnl_eltwise_log, .approximate = 5e-6}},
      {"abs", ALONE, {dnnl_eltwise_abs}},
      {"round", ALONE, {dnnl_eltwise_round}},
      {"square", ALONE, {dnnl_eltwise_square}},
      {"sqrt", ALONE, {dnnl_eltwise_sqrt}},
      {"rsqrt", ALONE, {dnnl_eltwise_sqrt}},
      {"rsqrt", ALONE, {dnnl_eltwise_pow, 1, -1}},
      /* Adding -0 keeps the sign of a zero. */
      {"neg", ALONE, {dnnl_eltwise_linear, -1, -0.0F}},
      {"add", WITH_NUMBER, {dnnl_eltwise_linear, 1, number}},
      {"sub", WITH_NUMBER, {dnnl_eltwise_linear, 1, -number}},
      {"sub", NUMBER_FIRST, {dnnl_eltwise_linear, -1, number}},
      {"mul", WITH_NUMBER, {dnnl_eltwise_linear, number, -0.0F}},
      {"div", WITH_NUMBER, {dnnl_eltwise_linear, (float)(1 / step->number), -0.0F}},
      {"div", NUMBER_FIRST, {dnnl_eltwise_pow, number, -1}},
      {"pow", WITH_NUMBER, {dnnl_eltwise_pow, 1, number}},
      {"maximum", WITH_NUMBER, {dnnl_eltwise_clip, number, INFINITY, .drops_nan = true}},
      {"minimum", WITH_NUMBER, {dnnl_eltwise_clip, -INFINITY, number, .drops_nan = true}},
      {"add", WITH_TENSOR, {dnnl_binary_add}},
      {"sub", WITH_TENSOR, {dnnl_binary_sub}},
      {"sub", TENSOR_FIRST, {dnnl_eltwise_linear, -1, -0.0F}},
      {"sub", TENSOR_FIRST, {dnnl_binary_add}},
      {"mul", WITH_TENSOR, {dnnl_binary_mul}},
      {"div", WITH_TENSOR, {dnnl_binary_div}},
      {"maximum", WITH_TENSOR, {dnnl_binary_max, .drops_nan = true}},
      {"minimum", WITH_TENSOR, {dnnl_binary_min, .drops_nan = true}},
  };
  int count = 0;
  for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
    if (rows[i].form == step->form && strcmp(rows[i].function, step->function) == 0)
      post_ops[count++] = rows[i].op;
  return count;
}

dnnl_status_t attach_post_ops(dnnl_primitive_attr_t attributes, const post_op *post_ops, int count,
                              const dnnl_memory_desc_t *md) {
  dnnl_post_ops_t chain = NULL;
  dnnl_status_t status = dnnl_post_ops_create(&chain);
  for (const post_op *op = post_ops; op < post_ops + count && status == dnnl_success; op++)
    status = op->operand ? dnnl_post_ops_append_binary(chain, op->kind, md[op->operand])
                         : dnnl_post_ops_append_eltwise(chain, op->kind, op->alpha, op->beta);
  if (status == dnnl_success)
    status = dnnl_primitive_attr_set_post_ops(attributes, chain);
  dnnl_post_ops_destroy(chain);
  return status;
}

dnnl_status_t create_apart(dnnl_primitive_desc_t *primitive, dnnl_engine_t engine,
                           const post_op *op, const_dnnl_memory_desc_t result,
                           const dnnl_memory_desc_t *md, const_dnnl_primitive_attr_t attributes) {
  if (op->operand)
    return dnnl_binary_primitive_desc_create(primitive, engine, op->kind, result, md[op->operand],
                                             result, attributes);
  return dnnl_eltwise_forward_primitive_desc_create(primitive, engine, dnnl_forward_inference,
                                                    op->kind, result, result, op->alpha, op->beta,
                                                    attributes);
}
