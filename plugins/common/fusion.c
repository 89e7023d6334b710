#include "plugins/common/fusion.h"

#include "plugins/common/views.h"

/* The graph is read from its output back to its head. Until then the steps are in reverse, and the
 * result and their tensors are views over the axes of the node that has been reached. */
typedef struct {
  const om_problem *problem;
  const fusing_library *library;
  fusion *fusion;
  const om_node *within; /* the outermost function whose simpler steps are being read, or NULL */
  om_message *why;
} reader;

static bool is_one_of(const om_node *node, const char *const *names) {
  while (*names && !om_node_is(node, *names))
    names++;
  return *names;
}

#define IS_ONE_OF(node, ...) is_one_of(node, (const char *const[]){__VA_ARGS__, NULL})

static bool is_head(const om_node *node) {
  return IS_ONE_OF(node, "conv_fwd", "product");
}

/* Says what is wrong with a step, and returns NULL. */
__attribute__((format(printf, 3, 4))) static const om_node *
refuse(const reader *r, const om_node *step, const char *format, ...) {
  char fault[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(fault, sizeof fault, format, arguments);
  va_end(arguments);
  om_say(r->why, OM_UNSUPPORTED, "%s cannot fuse the step %s%s%s: %s", r->library->name, step->op,
         r->within ? " in " : "", r->within ? r->within->op : "", fault);
  return NULL;
}

/* One that cannot be left out. */
static const om_node *operand_of(const om_problem *problem, const om_node *node, int place) {
  return om_node_at(problem, (uint32_t)node->operands[place]);
}

/* What a node shows unchanged, or NULL if it computes. A cast need not round. */
static const om_node *shown_by(const om_problem *problem, const om_node *node) {
  if (node->same_as >= 0)
    return om_node_at(problem, (uint32_t)node->same_as);
  return IS_ONE_OF(node, "cast", "reshape", "permute", "expand") ? operand_of(problem, node, 0)
                                                                 : NULL;
}

static const om_node *source_of(const om_problem *problem, const om_node *node) {
  for (const om_node *shown; (shown = shown_by(problem, node));)
    node = shown;
  return node;
}

static bool is_given(const om_problem *problem, const om_node *node) {
  return IS_ONE_OF(source_of(problem, node), "input", "constant");
}

/* Of a node whose source is an input. False if a reshape on the way would need a copy. */
static bool read_view(const om_problem *problem, const om_node *node, om_tensor *view) {
  const om_node *shown = shown_by(problem, node);
  if (!shown) {
    *view = *om_tensor_at(problem, (uint32_t)node->tensor);
    return true;
  }
  if (!read_view(problem, shown, view))
    return false;
  if (om_node_is(node, "permute"))
    permute_view(view, om_node_integers(problem, node, "axes"), false);
  if (om_node_is(node, "expand"))
    expand_view(view, node);
  return !om_node_is(node, "reshape") || reshape_view(view, node);
}

/* As the definition calls what gives this value. */
static const char *name_of(const om_problem *problem, const om_node *node) {
  for (const om_node *shown; node->same_as < 0 && (shown = shown_by(problem, node));)
    node = shown;
  return node->op;
}

static bool read_input(const reader *r, const om_node *step, int place, om_tensor *view) {
  const om_node *operand = operand_of(r->problem, step, place);
  if (!om_node_is(source_of(r->problem, operand), "input"))
    return refuse(r, step, "it takes the result of %s, where it needs an input",
                  name_of(r->problem, operand));
  if (!read_view(r->problem, operand, view))
    return refuse(r, step, "the strides of %s do not let it be reshaped without a copy",
                  view->name);
  if (view->dtype == OM_I64 || view->dtype == OM_I32)
    return refuse(r, step, "%s holds whole numbers", view->name);
  return true;
}

/* Fills in all but the tensor. Returns the place of h among the operands, or -1 if there are two
 * that are computed. */
static int outline_step(const om_problem *problem, const om_node *node, fusion_step *step) {
  const om_node *first = om_operand(problem, node, 0), *second = om_operand(problem, node, 1);
  *step = (fusion_step){node->op, ALONE,
                        om_node_number(problem, node, om_node_is(node, "elu") ? "alpha" : "slope")};
  if (om_node_is(node, "mul") && first == second) {
    step->function = "square";
    return 0;
  }
  if (!first || !second)
    return 0;
  int place = is_given(problem, second) ? 0 : 1;
  const om_node *other = source_of(problem, place ? first : second);
  bool reversed = place && !IS_ONE_OF(node, "add", "mul", "maximum", "minimum");
  step->form = om_node_is(other, "constant") ? (reversed ? NUMBER_FIRST : WITH_NUMBER)
                                             : (reversed ? TENSOR_FIRST : WITH_TENSOR);
  step->number = om_node_number(problem, other, "value");
  return is_given(problem, other) ? place : -1;
}

/* Each of these returns the next node to read, or NULL once it has refused. */

static const om_node *pass_step(reader *r, const om_node *node) {
  fusion *f = r->fusion;
  fusion_step step;
  int place = outline_step(r->problem, node, &step);
  bool fits = place >= 0 && r->library->has(&step);
  if (!fits && node->same_as >= 0) {
    r->within = r->within ? r->within : node;
    return shown_by(r->problem, node);
  }
  if (place < 0)
    return refuse(r, node,
                  "both of its operands are computed, and one must be an input or a number");
  if (!fits)
    return refuse(r, node, "it has no such element-wise function%s",
                  step.form == NUMBER_FIRST || step.form == TENSOR_FIRST
                      ? " with the computed value second"
                      : "");
  const om_node *before = operand_of(r->problem, node, place);
  if (om_node_element_count(before) != om_node_element_count(node))
    return refuse(r, node, "it broadcasts the computed value to a larger shape");
  if (f->step_count == MOST_STEPS)
    return refuse(r, node, "%d steps follow it, which is the limit", MOST_STEPS);
  if (takes_tensor(&step)) {
    if (!read_input(r, node, !place, &step.tensor))
      return NULL;
    expand_view(&step.tensor, node);
  }
  f->steps[f->step_count++] = step;
  return before;
}

static const om_node *pass_cast(const reader *r, const om_node *node) {
  if (r->fusion->step_count)
    r->fusion->steps[r->fusion->step_count - 1].stored_as = node->dtype;
  return operand_of(r->problem, node, 0);
}

/* The result is the 0th. NULL for a step that has none. */
static om_tensor *view_at(fusion *f, int index) {
  return !index                               ? &f->result
         : takes_tensor(&f->steps[index - 1]) ? &f->steps[index - 1].tensor
                                              : NULL;
}

static const om_node *pass_permute(const reader *r, const om_node *node) {
  for (int i = 0; i <= r->fusion->step_count; i++)
    if (view_at(r->fusion, i))
      permute_view(view_at(r->fusion, i), om_node_integers(r->problem, node, "axes"), true);
  return operand_of(r->problem, node, 0);
}

/* Undoes a reshape, or the axes of size 1 that a step's broadcasting has put in front. */
static const om_node *take_shape(const reader *r, const om_node *node, const om_node *before) {
  for (int i = 0; i <= r->fusion->step_count; i++) {
    om_tensor *view = view_at(r->fusion, i);
    if (view && !reshape_view(view, before))
      return refuse(r, node, "%s has no view in the shape that comes before it", view->name);
  }
  return before;
}

static const om_node *pass(reader *r, const om_node *node) {
  for (int place = 0; r->within && place < OM_MAX_OPERANDS; place++)
    if (r->within->operands[place] >= 0 && operand_of(r->problem, r->within, place) == node)
      r->within = NULL;
  if (om_node_is(node, "cast"))
    return pass_cast(r, node);
  if (om_node_is(node, "permute"))
    return pass_permute(r, node);
  const om_node *before =
      om_node_is(node, "reshape") ? operand_of(r->problem, node, 0) : pass_step(r, node);
  bool reshapes = before && (before->rank != node->rank || om_node_is(node, "reshape"));
  return reshapes ? take_shape(r, node, before) : before;
}

/* NULL once it has refused. */
static const om_node *find_output(const reader *r) {
  const om_node *output = NULL;
  int outputs = 0;
  bool has_head = false, has_gradient = false;
  for (uint32_t i = 0; i < om_graph_of(r->problem)->node_count; i++) {
    const om_node *node = om_node_at(r->problem, i);
    has_head |= is_head(node);
    has_gradient |= node->gradient_of >= 0;
    outputs += om_node_is(node, "output");
    output = om_node_is(node, "output") ? node : output;
  }
  const char *fault = has_gradient   ? "is a backward pass"
                      : !has_head    ? "has no convolution or matrix product"
                      : outputs != 1 ? "has more than one output"
                                     : NULL;
  if (fault)
    om_say(r->why, OM_UNSUPPORTED,
           "%s fuses a convolution or a matrix product with element-wise steps, and %s %s",
           r->library->name, r->problem->op, fault);
  return fault ? NULL : output;
}

static void settle(fusion *f) {
  for (int early = 0, late = f->step_count - 1; early < late; early++, late--) {
    fusion_step step = f->steps[early];
    f->steps[early] = f->steps[late];
    f->steps[late] = step;
  }
  for (int i = 1; i <= f->step_count; i++)
    if (view_at(f, i))
      shrink_view(view_at(f, i));
  while (f->left.rank < f->result.rank)
    insert_axis(&f->left, 0, 1, span_of(&f->left));
  while (f->right.rank < f->result.rank)
    insert_axis(&f->right, 0, 1, span_of(&f->right));
}

om_status read_fusion(fusion *f, const om_problem *problem, const fusing_library *library,
                      om_message *why) {
  reader r = {problem, library, f, NULL, why};
  const om_node *output = find_output(&r);
  if (!output)
    return OM_UNSUPPORTED;
  *f = (fusion){.result = *om_tensor_at(problem, (uint32_t)output->tensor)};
  const om_node *node = operand_of(problem, output, 0);
  while (node && !is_head(node))
    node = pass(&r, node);
  if (!node || !read_input(&r, node, 0, &f->left) || !read_input(&r, node, 1, &f->right))
    return OM_UNSUPPORTED;
  f->head = node;
  settle(f);
  return OM_OK;
}
