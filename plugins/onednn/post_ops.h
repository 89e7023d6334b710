/* The element-wise steps of a defined op, in oneDNN's terms. */
#pragma once

#include <oneapi/dnnl/dnnl.h>

#include "plugins/common/fusion.h"

enum { MOST_PER_STEP = 2, MOST_POST_OPS = MOST_PER_STEP * MOST_STEPS };

/* An eltwise or a binary function of the primitive's result. */
typedef struct {
  dnnl_alg_kind_t kind;
  float alpha, beta;
  bool drops_nan;
  double approximate; /* as the declaration has it, or 0 */
  int operand;        /* a binary one's second source, among the recipe's operands; else 0 */
} post_op;

/* Fills in those that make up the step, and returns their number, which is 0 if oneDNN lacks it. If
 * the step takes a tensor, the last is binary, and the caller sets its operand. */
int post_ops_for(const fusion_step *step, post_op post_ops[static MOST_PER_STEP]);

/* Both take the descriptors of the recipe's operands. */
dnnl_status_t attach_post_ops(dnnl_primitive_attr_t attributes, const post_op *post_ops, int count,
                              const dnnl_memory_desc_t *md);

/* As a primitive of its own, which works on the result in place. */
dnnl_status_t create_apart(dnnl_primitive_desc_t *primitive, dnnl_engine_t engine,
                           const post_op *op, const_dnnl_memory_desc_t result,
                           const dnnl_memory_desc_t *md, const_dnnl_primitive_attr_t attributes);
