#include "core/definition/expansion.h"

#include "core/base/text.h"
#include "core/definition/analysis.h"
#include "core/definition/ops.h"
#include "core/graph/graph.h"

/* Until the case's types are known. */
static int32_t type_under(const om_tensor_rule *rule) {
  return om_holds_indices(rule)       ? OM_I64
         : rule->dtype                ? rule->dtype
         : rule->type == OM_WIDE_TYPE ? OM_F32
                                      : OM_THE_CASES_TYPE;
}

/* An input, or with a value, an output. A tensor has at least one axis. */
static item add_tensor(om_expansion *x, const om_op *op, int tensor, om_node shape, item value) {
  builder *b = &x->b;
  om_node node = blank_node(op->tensors[tensor].access == OM_READ ? "input" : "output",
                            type_under(&op->tensors[tensor]), MAX(shape.rank, 1),
                            shape.rank ? shape.dims : (int64_t[]){1});
  node.tensor = tensor;
  if (value.kind != NOTHING)
    node.operands[0] =
        node_of(b, CALL_BUILT_IN(b, "reshape", value, integers_item(node.dims, node.rank)));
  item added = add_node(b, node);
  x->tensor_nodes[tensor] = added.node;
  return added;
}

static item argument_from(om_expansion *x, const om_case *c, const parameter *p, int *tensor) {
  const om_value *value = om_case_value(c, p->name);
  if (p->kind == WORD_KEY)
    return (item){WORD, .word = om_case_word(c, p->name)};
  if (p->kind == INTEGER_KEY)
    return whole_number(*value->integers);
  if (p->kind == NUMBER_KEY)
    return (item){NUMBER,
                  p->fallback->whole &&
                      value->real == (double)(int32_t)fmax(fmin(value->real, INT32_MAX), INT32_MIN),
                  value->real};
  return add_tensor(x, c->op, (*tensor)++, blank_node("", 0, value->count, value->integers),
                    (item){NOTHING});
}

static void settle_limits(om_expansion *x, const om_function *f, const item *arguments) {
  for (int i = 0, tensor = 0; i < f->parameter_count; tensor += !is_key(&f->parameters[i++])) {
    const parameter *p = &f->parameters[i];
    if (p->kind != INDEX_PARAMETER)
      continue;
    int64_t *limit = &x->inputs[tensor].limit;
    item stated = p->limit ? evaluate(&x->b, p->limit, arguments) : whole_number(*limit);
    if (!p->limit && !*limit)
      builder_fail(&x->b, "nothing says how large %s may be; declare it %s: index(N)", p->name,
                   p->name);
    else if (stated.kind != NUMBER || !stated.whole || stated.number < 1)
      builder_fail(&x->b, "the limit of %s must be a whole number above 0", p->name);
    else if (*limit && stated.number > (double)*limit)
      builder_fail(&x->b, "%s may reach %.0f, but it indexes an axis of %.0f", p->name,
                   stated.number - 1, (double)*limit);
    *limit = (int64_t)stated.number;
  }
}

static void add_backward_pass(om_expansion *x, const om_op *op, int inputs, const item *outputs) {
  builder *b = &x->b;
  const om_function *f = op->definition->function;
  int tensor = inputs, results[OM_MOST_OUTPUTS];
  item seeds[OM_MOST_OUTPUTS] = {0};
  for (int i = 0; i < f->output_count && !b->error; i++) {
    om_node shape = shape_of(b, outputs[i]);
    results[i] = node_of(b, outputs[i]);
    if (f->outputs[i].dtype == OM_I64 || om_is_small(f->outputs[i].dtype))
      continue;
    item given = add_tensor(x, op, tensor++, shape, (item){NOTHING});
    draft_at(b, given.node)->node.gradient_of = results[i];
    seeds[i] = CALL_BUILT_IN(b, "reshape", given, integers_item(shape.dims, shape.rank));
    if (om_node_is(node_in(x, results[i]), "cast"))
      seeds[i] = stored_in(b, seeds[i], node_in(x, results[i])->dtype);
  }
  g_autofree item *gradients = g_new0(item, b->nodes->len + f->output_count);
  for (int i = 0; i < f->output_count && !b->error; i++)
    if (seeds[i].kind != NOTHING)
      gradients[results[i]] = gradients[results[i]].kind == NOTHING
                                  ? seeds[i]
                                  : CALL_BUILT_IN(b, "add", gradients[results[i]], seeds[i]);
  differentiate(b, gradients);
  for (int i = 0; i < inputs && !b->error; i++) {
    om_node input = *node_in(x, x->tensor_nodes[i]);
    item found = gradients[x->tensor_nodes[i]];
    if (input.dtype == OM_I64 || op->tensors[i].has_no_gradient)
      continue;
    if (found.kind == NOTHING)
      found = CALL_BUILT_IN(b, "expand", (item){NUMBER}, integers_item(input.dims, input.rank));
    int output = add_tensor(x, op, tensor++, input, found).node;
    draft_at(b, output)->node.gradient_of = x->tensor_nodes[i];
  }
}

om_expansion *om_expansion_new(const om_case *c, GError **error) {
  const om_function *f = c->op->definition->function;
  om_expansion *x = g_new0(om_expansion, 1);
  builder *b = &x->b;
  *b = (builder){g_array_new(FALSE, FALSE, sizeof(draft_node)),
                 g_array_new(FALSE, FALSE, sizeof(item)), .function = f};
  x->text = c->op->definition->text;
  item arguments[OM_MOST_PARAMETERS], outputs[OM_MOST_OUTPUTS], unstored[OM_MOST_OUTPUTS] = {0};
  int inputs = 0;
  for (int i = 0; i < f->parameter_count; i++)
    arguments[i] = argument_from(x, c, &f->parameters[i], &inputs);
  run_function(b, f, arguments, outputs, unstored);
  for (int i = 0; i < f->output_count; i++)
    if (outputs[i].kind != TENSOR && outputs[i].kind != NUMBER)
      builder_fail(b, "the output %s is no tensor", f->outputs[i].name);
  if (!b->error) {
    find_roles_of_inputs(x);
    settle_limits(x, f, arguments);
  }
  if (!b->error && c->op->derived)
    add_backward_pass(x, c->op, inputs, outputs);
  for (int i = 0; !c->op->derived && i < f->output_count; i++)
    add_tensor(x, c->op, inputs + i, shape_of(b, unstored[i]), unstored[i]);
  if (!b->error)
    return x;
  g_propagate_error(error, b->error);
  om_expansion_free(x);
  return NULL;
}

void om_expansion_free(om_expansion *x) {
  g_array_unref(x->b.nodes);
  g_array_unref(x->b.arguments);
  g_free(x->facts);
  g_free(x);
}

om_shape om_expansion_shape(const om_expansion *x, int tensor) {
  const om_node *node = node_in(x, x->tensor_nodes[tensor]);
  om_shape shape = {node->rank};
  memcpy(shape.dims, node->dims, sizeof shape.dims);
  return shape;
}

enum { LINKS = OM_MAX_OPERANDS + 2 };

static int32_t *link_of(om_node *node, int link) {
  return link < OM_MAX_OPERANDS ? &node->operands[link]
         : link == LINKS - 1    ? &node->gradient_of
                                : &node->same_as;
}

static void drop_unused_nodes(om_expansion *x) {
  int count = node_count(x), kept = 0;
  g_autofree int *numbers = g_new0(int, count); /* first, whether each is used */
  for (int i = count - 1; i >= 0; i--)
    for (int link = 0; (numbers[i] |= node_in(x, i)->tensor >= 0) && link < LINKS; link++)
      if (*link_of(&draft_at(&x->b, i)->node, link) >= 0)
        numbers[*link_of(&draft_at(&x->b, i)->node, link)] = true;
  for (int i = 0; i < count; i++) {
    if (!numbers[i])
      continue;
    draft_node *draft = draft_at(&x->b, numbers[i] = kept++);
    *draft = *draft_at(&x->b, i);
    for (int link = 0; link < LINKS; link++)
      if (*link_of(&draft->node, link) >= 0)
        *link_of(&draft->node, link) = numbers[*link_of(&draft->node, link)];
    if (draft->node.tensor >= 0)
      x->tensor_nodes[draft->node.tensor] = numbers[i];
  }
  g_array_set_size(x->b.nodes, kept);
}

static void settle_types(const om_case *c) {
  int32_t arithmetic = om_case_working_type(c) == OM_F64 ? OM_F64 : OM_F32;
  for (int i = 0; i < node_count(c->expansion); i++) {
    om_node *node = &draft_at(&c->expansion->b, i)->node;
    node->dtype = node->tensor >= 0                  ? c->tensors[node->tensor].dtype
                  : node->dtype == OM_THE_CASES_TYPE ? (int32_t)c->dtype
                  : node->dtype == OM_F32            ? arithmetic
                                                     : node->dtype;
  }
}

static void find_uses(om_expansion *x) {
  int count = node_count(x);
  x->facts = g_new0(node_facts, x->b.nodes->len);
  g_autofree unsigned *reaches = g_new0(unsigned, x->b.nodes->len);
  for (int i = count - 1; i >= 0; i--) {
    const om_node *node = node_in(x, i);
    reaches[i] |= node->tensor >= 0 && om_node_is(node, "output") ? 1U << node->tensor : 0;
    x->facts[i].computed = reaches[i] && !om_node_is_alias(node) && node->tensor < 0;
    if (om_node_is(node, "input"))
      x->inputs[node->tensor].reaches = reaches[i];
    FOR_EACH_SOURCE(source, node) {
      int use = !reaches[i] ? 0 : om_node_is_alias(node) ? MAX(i, x->facts[i].last_use) : i;
      reaches[source] |= reaches[i];
      x->facts[source].last_use = MAX(x->facts[source].last_use, use);
    }
  }
}

double terms_of(const om_expansion *x, const om_node *node) {
  return om_node_terms(node, node_in(x, node->operands[0]), node_in(x, MAX(node->operands[1], 0)));
}

/* As a backend's speed is reported. */
static double useful_flops(const om_expansion *x) {
  double flops = 0;
  for (int i = 0; i < node_count(x); i++) {
    const om_node *node = node_in(x, i);
    double each = !om_node_contracts(node) ? !om_node_only_moves(node)
                                           : terms_of(x, node) * (node->operands[1] < 0 ? 1 : 2);
    flops += x->facts[i].computed ? each * (double)om_node_element_count(node) : 0;
  }
  return flops;
}

bool om_expansion_settle(om_case *c, GError **error) {
  drop_unused_nodes(c->expansion);
  settle_types(c);
  find_uses(c->expansion);
  c->work = (om_work){useful_flops(c->expansion)};
  if (!find_axes(c, error))
    return false;
  find_reductions(c);
  return true;
}

uint32_t om_expansion_revision(const om_case *c) {
  for (int i = 0; i < node_count(c->expansion); i++)
    if (om_is_small(node_in(c->expansion, i)->dtype))
      return OM_SMALL_TYPES_REVISION;
  return 1;
}

const om_input_facts *om_expansion_input(const om_expansion *x, int tensor) {
  return &x->inputs[tensor];
}

int om_expansion_reductions(const om_expansion *x,
                            om_reduction reductions[static OM_MAX_REDUCTIONS]) {
  memcpy(reductions, x->reductions, sizeof x->reductions);
  return x->reduction_count;
}

double om_expansion_convolves(const om_expansion *x) {
  double longest = 0;
  for (int i = 0; i < node_count(x); i++)
    if (om_node_contracts(node_in(x, i)) && g_str_has_prefix(node_in(x, i)->op, "conv"))
      longest = fmax(longest, terms_of(x, node_in(x, i)));
  return longest;
}
