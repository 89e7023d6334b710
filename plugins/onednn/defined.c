#include "plugins/onednn/defined.h"

/* In the order of conv_fwd_recipe's. */
enum { LEFT, RIGHT, RESULT, BIAS_VECTOR, FIRST_OF_STEPS };

static bool has(const fusion_step *step) {
  return post_ops_for(step, (post_op[MOST_PER_STEP]){0}) > 0;
}

static dnnl_status_t create_product(dnnl_primitive_desc_t *primitive, const ingredients *in) {
  return dnnl_matmul_primitive_desc_create(primitive, in->engine, in->md[LEFT], in->md[RIGHT],
                                           in->md[BIAS_VECTOR], in->md[RESULT], in->attributes);
}

static operand operand_for(const om_problem *problem, int argument, operand_kind kind,
                           const om_tensor *view) {
  return (operand){argument, om_tensor_named(problem, view->name)->name, kind, *view};
}

/* Whether the primitive can take the first step as its own bias, and as what view. */
static bool find_bias(const fusion *f, om_tensor *bias) {
  if (!f->step_count || f->steps->form != WITH_TENSOR || strcmp(f->steps->function, "add") != 0)
    return false;
  *bias = f->steps->tensor;
  int channels = convolves(f) ? 1 : bias->rank - 1;
  int64_t count = f->result.dims[channels];
  if (bias->dims[channels] != count || om_element_count(bias) != count ||
      (bias->dtype != OM_F32 && bias->dtype != f->left.dtype))
    return false;
  while (convolves(f) && bias->rank > 1)
    remove_axis(bias, bias->rank > 2 ? 2 : 0);
  return true;
}

static void add_steps(recipe *r, const om_problem *problem, const fusion *f, int first) {
  int next = FIRST_OF_STEPS;
  for (const fusion_step *step = f->steps + first; step < f->steps + f->step_count; step++) {
    r->post_op_count += post_ops_for(step, r->post_ops + r->post_op_count);
    if (!takes_tensor(step))
      continue;
    int last = r->post_op_count - 1;
    r->post_ops[last].operand = next;
    r->operands[next++] = operand_for(
        problem, DNNL_ARG_ATTR_MULTIPLE_POST_OP(last) | DNNL_ARG_SRC_1, BIAS, &step->tensor);
  }
}

/* An eltwise primitive keeps its source's type, so one type serves between all of the steps. */
static int32_t type_between_steps(const fusion *f, int first) {
  for (int i = first; i < f->step_count; i++)
    if (f->steps[i].stored_as != f->result.dtype)
      return OM_F32;
  return f->result.dtype;
}

int recipes_for_graph(recipe recipes[static MOST_RECIPES], const om_problem *problem,
                      om_message *why) {
  fusion f;
  if (read_fusion(&f, problem, &(fusing_library){"oneDNN", has}, why) != OM_OK)
    return 0;
  om_tensor bias;
  bool biased = find_bias(&f, &bias);
  recipe *r = &recipes[FUSED];
  *r = (recipe){
      problem->op,
      {
          [LEFT] = operand_for(problem, DNNL_ARG_SRC, DATA, &f.left),
          [RIGHT] = operand_for(problem, DNNL_ARG_WEIGHTS, WEIGHTS, &f.right),
          [RESULT] = operand_for(problem, DNNL_ARG_DST, DATA, &f.result),
          [BIAS_VECTOR] = biased ? operand_for(problem, DNNL_ARG_BIAS, BIAS, &bias)
                                 : (operand){DNNL_ARG_BIAS, "", BIAS},
      },
      .most_axes = OM_MAX_RANK,
      .multiplies = true,
      .create = convolves(&f) ? conv_fwd_recipe.create : create_product,
      .label = "fused:",
      .head = f.head,
  };
  if (convolves(&f))
    split_groups(&r->operands[RIGHT].view, *om_node_integers(problem, f.head, "groups"));
  add_steps(r, problem, &f, biased);
  recipes[UNFUSED] = *r;
  recipes[UNFUSED].label = "unfused:";
  recipes[UNFUSED].unfused_in = type_between_steps(&f, biased);
  return r->post_op_count ? 2 : 1;
}
