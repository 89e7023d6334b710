/* What the probes need to know of a defined case's inputs: their scale, their limits, and the
 * reductions that they go into. */
#include "core/base/text.h"
#include "core/definition/analysis.h"
#include "core/graph/graph.h"

/* The node that this one is, but for its shape and its type. */
static const om_node *behind_moves(const om_expansion *x, int index) {
  const om_node *node = node_in(x, index);
  while (om_node_is_alias(node) || om_node_is(node, "round_to") ||
         (om_node_only_moves(node) && node->operands[0] >= 0 && node->operands[1] < 0))
    node = node_in(x, source_of(node, 0));
  return node;
}

/* The input that it is, or -1. */
static int tensor_behind(const om_expansion *x, int index) {
  return behind_moves(x, index)->tensor;
}

/* A stack of matrices is data, as attention's keys are. */
static int weight_in(const om_expansion *x, const om_node *node) {
  for (int place = 1; place >= 0; place--) {
    int tensor = tensor_behind(x, node->operands[place]);
    if (tensor >= 0 && !om_node_is(node, "product"))
      return place ? tensor : -1;
    if (tensor >= 0 && node_in(x, x->tensor_nodes[tensor])->rank <= 2)
      return tensor;
  }
  return -1;
}

void find_roles_of_inputs(om_expansion *x) {
  for (int t = 0; t < OM_MAX_TENSORS; t++)
    x->inputs[t].deviation = 1;
  for (int i = 0; i < node_count(x); i++) {
    const om_node *node = node_in(x, i);
    int weight = om_node_contracts(node) && node->operands[1] >= 0 ? weight_in(x, node) : -1;
    if (weight >= 0)
      x->inputs[weight].deviation = fmin(x->inputs[weight].deviation, 1 / sqrt(terms_of(x, node)));
    FOR_EACH_SOURCE(source, node)
    if ((om_node_is(node, "add") || om_node_is(node, "sub")) && tensor_behind(x, source) >= 0)
      x->inputs[tensor_behind(x, source)].is_term = true;
    bool gathers = om_node_is(node, "gather");
    int indices = gathers || om_node_is(node, "scatter") ? tensor_behind(x, node->operands[1]) : -1;
    if (indices < 0)
      continue;
    int axis = (int)argument_of(&x->b, i, "axis").number;
    int64_t size = (gathers ? node_in(x, node->operands[0]) : node)->dims[axis],
            *limit = &x->inputs[indices].limit;
    *limit = *limit ? MIN(*limit, size) : size;
  }
}

/* What a node does to the lines of its operand in this place. */
static om_reduction_kind kind_of_reduction(const om_expansion *x, const om_node *node, int place) {
  if (node->same_as >= 0 || node->operands[0] < 0)
    return OM_NOT_REDUCED;
  const om_node *term = behind_moves(x, node->operands[0]);
  if (om_node_is(node, "max") || om_node_is(node, "largest") || om_node_is(node, "argtopk"))
    return om_node_is(term, "neg") ? OM_MINIMISED : OM_MAXIMISED;
  if (om_node_is(node, "product"))
    return weight_in(x, node) == tensor_behind(x, node->operands[place]) && weight_in(x, node) >= 0
               ? OM_NOT_REDUCED
               : OM_SUMMED;
  if (om_node_is(node, "scatter"))
    return place ? OM_NOT_REDUCED : OM_SUMMED;
  if (!om_node_is(node, "sum"))
    return OM_NOT_REDUCED;
  bool squares = om_node_is(term, "mul") &&
                 behind_moves(x, term->operands[0]) == behind_moves(x, term->operands[1]);
  return om_node_is(term, "exp") ? OM_SOFTMAXED : squares ? OM_NORMALISED : OM_SUMMED;
}

/* A softmax has a maximum and a sum in it, and a norm has a mean. */
static int rank_of(om_reduction_kind kind) {
  return kind == OM_SOFTMAXED ? 4 : kind == OM_NORMALISED ? 3 : kind > OM_SUMMED ? 2 : (int)kind;
}

/* The input's axes that a result no longer has. */
static om_axis_set lost_axes(const om_case *c, int tensor, int index) {
  const om_tensor_axes *own = &c->axes_of[tensor];
  const om_node *node = node_in(c->expansion, index);
  om_axis_set lost = 0;
  for (int part = 0, outer = 0; part < own->count; part++) {
    int dimension = own->parts[part].dimension, axis = own->parts[part].axis;
    outer = part && own->parts[part - 1].dimension == dimension ? outer : axis;
    bool kept = c->axes[axis].extent == 1;
    for (int d = 0; d < node->rank; d++)
      kept |= c->expansion->facts[index].axes[d] == outer &&
              (axis == outer || node->dims[d] >= c->tensors[tensor].dims[dimension]);
    lost |= kept ? 0 : 1U << axis;
  }
  return lost & ~c->free & ~c->placed;
}

/* How an input's values reach a node. */
typedef struct {
  enum { NOT_AT_ALL, MULTIPLIED, DIRECTLY } how;
  int through;       /* the input that it was multiplied by, */
  om_axis_set terms; /* and the axes of that product's terms */
} route;

static route route_on(const om_case *c, int tensor, int index, int place, route to_operand) {
  const om_expansion *x = c->expansion;
  const om_node *node = node_in(x, index);
  if (om_node_is(node, "product") && place == 1 && to_operand.how == DIRECTLY) {
    int other = tensor_behind(x, node->operands[0]);
    bool usable = other >= 0 && other != tensor && !c->rules[other]->domain &&
                  !om_holds_indices(c->rules[other]);
    return (route){usable ? MULTIPLIED : NOT_AT_ALL, other, lost_axes(c, tensor, index)};
  }
  return om_node_contracts(node) || kind_of_reduction(x, node, place) ? (route){NOT_AT_ALL}
                                                                      : to_operand;
}

static void add_reduction(om_expansion *x, om_reduction found, om_reduction_rule rule) {
  x->reduction_rules[x->reduction_count] = rule;
  found.rule = &x->reduction_rules[x->reduction_count];
  x->reductions[x->reduction_count++] = found;
}

/* Of two along the same axes, it keeps the one with the more telling probes. The input's own start
 * at `first`. */
static void offer_reduction(om_expansion *x, int first, om_reduction found,
                            om_reduction_rule rule) {
  enum { FOR_AN_INPUT = 2 };
  for (int i = first; i < x->reduction_count; i++)
    if (x->reductions[i].along == found.along) {
      if (rank_of(rule.kind) > rank_of(x->reduction_rules[i].kind))
        x->reduction_rules[i] = rule;
      return;
    }
  if (x->reduction_count < MIN(first + FOR_AN_INPUT, OM_MAX_REDUCTIONS - 1))
    add_reduction(x, found, rule);
}

/* Those that the input meets first. */
static void find_reductions_of(om_case *c, int tensor) {
  om_expansion *x = c->expansion;
  g_autofree route *routes = g_new0(route, node_count(x));
  int first = x->reduction_count;
  routes[x->tensor_nodes[tensor]].how = DIRECTLY;
  for (int i = 0; i < node_count(x); i++)
    FOR_EACH_SOURCE(source, node_in(x, i)) {
      route from = routes[source];
      if (!from.how)
        continue;
      om_reduction_rule rule = {c->rules[tensor]->name, kind_of_reduction(x, node_in(x, i), place_),
                                .through =
                                    from.how == DIRECTLY ? NULL : c->rules[from.through]->name,
                                .rounds_terms = om_is_narrow(c->dtype)};
      om_axis_set lost = lost_axes(c, tensor, i) & ~from.terms;
      if (x->facts[i].computed && lost && rule.kind && (!rule.through || rule.kind == OM_SOFTMAXED))
        offer_reduction(x, first, (om_reduction){.tensor = tensor, .along = lost}, rule);
      route on = route_on(c, tensor, i, place_, from);
      routes[i] = on.how > routes[i].how ? on : routes[i];
    }
}

void find_reductions(om_case *c) {
  om_expansion *x = c->expansion;
  for (int t = 0; t < c->tensor_count; t++)
    if (c->rules[t]->access == OM_READ && !om_holds_indices(c->rules[t]) &&
        c->rules[t]->domain <= OM_NOT_NEGATIVE)
      find_reductions_of(c, t);
  for (int i = 0; i < node_count(x); i++)
    if (x->facts[i].computed && om_node_contracts(node_in(x, i)) &&
        node_in(x, i)->operands[1] >= 0) {
      add_reduction(x, (om_reduction){.along = c->axes_of[0].set & ~c->free & ~c->placed},
                    (om_reduction_rule){c->rules[0]->name, OM_MULTIPLIED});
      return;
    }
}
