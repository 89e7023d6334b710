#include "core/graph/graph.h"

#include "core/graph/codes.h"
#include "core/graph/formulas.h"
#include "core/graph/step.h"

/* Errors are squared, and must stay within a double even in f64. */
#define LEAST_SQUARED 0x1p-500

typedef struct {
  int source;     /* the node whose memory it has: itself, unless it is an alias */
  int last_use;   /* of that memory; 0 if the node is not needed */
  unsigned types; /* a bit for each that holds its values with no rounding */
  array held;
  double *memory; /* that is its own, if any */
} slot;

typedef struct {
  const evaluation *e;
  const om_problem *problem;
  int count;
  slot *slots;
  bool stepwise, is_gradient;
  arithmetic reals, integers;
} run;

static void evaluate_constant(const graph_step *s) {
  double value = om_node_number(s->e->problem, s->out.node, "value");
  double roundings = om_node_number(s->e->problem, s->out.node, "roundings");
  bounded held = constant(&s->arithmetic, value);
  if (works_alone(s->e))
    set_element(&s->out, 0,
                isfinite(value)
                    ? (estimate){value, 0, fmax(held.error, roundings * s->arithmetic.step.unit)}
                    : certain(value));
}

static void evaluate_iota(const graph_step *s) {
  int64_t first = 0, tensor = integer_of(s, "tensor"), dimension = integer_of(s, "dimension");
  if (om_node_key(s->e->problem, s->out.node, "tensor")) /* a tile of that has a part of this */
    first = s->e->request->origins[tensor][dimension] * s->out.node->dims[0] /
            om_tensor_at(s->e->problem, tensor)->dims[dimension];
  FOR_SHARE (s->e, i, s->out.node->dims[0])
    set_element(&s->out, i, certain((double)(first + i)));
}

static void evaluate_cast(const graph_step *s) {
  int32_t dtype = s->out.node->dtype;
  FOR_SHARE (s->e, i, om_node_element_count(s->out.node))
    set_element(&s->out, i, om_maybe_stored(dtype, element_of(s->in, i)));
}

static void evaluate_round_to(const graph_step *s) {
  FOR_SHARE (s->e, i, om_node_element_count(s->out.node))
    set_element(&s->out, i, om_rounded_to(s->out.node->dtype, element_of(s->in, i)));
}

/* Libraries' gradients differ on where NaN goes, so nothing that it reaches is judged. */
static void evaluate_tainted_input(const graph_step *s) {
  const double *given = s->e->request->inputs[s->out.node->tensor];
  FOR_SHARE (s->e, i, om_node_element_count(s->out.node))
    set_element(&s->out, i, isfinite(given[i]) ? certain(given[i]) : unknown(given[i]));
}

/* The terms of the sum that this node is, but for its shape, its type and a factor. */
static double terms_behind(const om_problem *problem, const om_node *node) {
  while (om_node_is_alias(node) || om_node_is(node, "cast") || om_node_is(node, "permute") ||
         (om_node_is(node, "mul") && !om_operand(problem, node, 1)->rank))
    node = om_node_at(problem, node->same_as >= 0 ? node->same_as : node->operands[0]);
  return om_node_contracts(node)
             ? om_node_terms(node, om_operand(problem, node, 0), om_operand(problem, node, 1))
             : 0;
}

/* Whether it is made of exponentials, whose errors are factors and cannot take it to 0. */
static bool is_exponential(const om_problem *problem, const om_node *node) {
  while (om_node_is_alias(node) || om_node_is(node, "sum") || om_node_is(node, "cast") ||
         om_node_is(node, "permute") || om_node_is(node, "expand"))
    node = om_node_at(problem, node->same_as >= 0 ? node->same_as : node->operands[0]);
  return om_node_is(node, "exp");
}

/* With errors that reach down as far as the factor does by which it may be too large. */
static estimate from_below(estimate a) {
  double share =
      a.value > 0 && a.value < INFINITY && !is_unknown(a) ? a.value / (a.value + reach_of(a)) : 1;
  return (estimate){a.value, share * a.own, share * a.shared};
}

static void evaluate_formula(const graph_step *s) {
  const om_node *node = s->out.node;
  const arithmetic *m = &s->arithmetic;
  const om_formula *formula = om_formula_named(node->op);
  int64_t count = om_node_element_count(node);
  cursor at[3] = {0};
  bool repeats[3] = {0};
  /* A kernel may start a sum at what is added to it, and then rounds at that size too. */
  double start_roundings[3] = {0};
  for (int i = 0; i < formula->operands; i++) {
    int64_t strides[OM_MAX_RANK];
    broadcast_strides(s->in[i].node, node->rank, strides);
    at[i] = cursor_at(node, strides, first_of_share(s->e, count));
    repeats[i] = om_node_element_count(s->in[i].node) < count;
    if (om_node_is(node, "add") || om_node_is(node, "sub"))
      start_roundings[i] =
          m->accumulator.unit *
          sum_roundings(m, &(sum){.count = terms_behind(s->e->problem, s->in[1 - i].node)});
  }
  /* One that multiplies out (x - mean) * gain makes NaN of an infinite gain. */
  bool distributes = om_node_is(node, "mul") && s->in[0].node->rank && s->in[1].node->rank;
  /* However unsure its logits are, a softmax must still be finite. */
  int last = formula->operands - 1;
  bool stays_positive = (om_node_is(node, "div") || om_node_is(node, "log")) &&
                        is_exponential(s->e->problem, s->in[last].node);
  FOR_SHARE (s->e, element, count) {
    estimate operands[3] = {0};
    for (int i = 0; i < formula->operands; advance(&at[i++])) {
      estimate a = element_of(&s->in[i], at[i].offset);
      operands[i] = repeats[i] && a.own > 0 ? repeated(a) : a;
      if (start_roundings[i] > 0 && isfinite(a.value) && !om_is_huge(a.value))
        operands[i].own += start_roundings[i] * fabs(a.value);
    }
    if (stays_positive)
      operands[last] = from_below(operands[last]);
    estimate result = om_formula_apply(formula, m, operands);
    set_element(&s->out, element,
                distributes && isinf(result.value) ? unknown(result.value) : result);
  }
}

typedef struct {
  const char *op;
  void (*evaluate)(const graph_step *s);
  enum { COMPUTES, CONTRACTS, PICKS, MOVES } manner; /* only the first two round */
} kind;

static const kind kinds[] = {
    {"input", evaluate_tainted_input, PICKS},
    {"constant", evaluate_constant},
    {"iota", evaluate_iota, MOVES},
    {"cast", evaluate_cast, PICKS},
    {"round_to", evaluate_round_to, PICKS},
    {"permute", evaluate_permute, MOVES},
    {"expand", evaluate_expand, MOVES},
    {"slice", evaluate_slice, MOVES},
    {"join", evaluate_join, MOVES},
    {"gather", evaluate_gather, PICKS},
    {"max", evaluate_max, PICKS},
    {"largest", evaluate_topk, PICKS},
    {"argtopk", evaluate_argtopk},
    {"winners", evaluate_winners},
    {"cumsum", evaluate_cumsum},
    {"scatter", evaluate_scatter},
    {"sum", evaluate_sum, CONTRACTS},
    {"product", evaluate_product, CONTRACTS},
    {"conv_fwd", evaluate_convolution, CONTRACTS},
    {"conv_dgrad", evaluate_convolution, CONTRACTS},
    {"conv_wgrad", evaluate_convolution, CONTRACTS},
};

static kind kind_of(const om_node *node) {
  for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
    if (om_node_is(node, kinds[i].op))
      return kinds[i];
  const om_formula *formula = om_formula_named(node->op);
  return (kind){node->op, evaluate_formula, formula && formula->kind == OM_SELECTS ? PICKS : 0};
}

bool om_node_is_alias(const om_node *node) {
  return node->same_as >= 0 || om_node_is(node, "reshape") || om_node_is(node, "output");
}

bool om_node_only_moves(const om_node *node) {
  return om_node_is(node, "cast") || (node->same_as < 0 && kind_of(node).manner == MOVES);
}

bool om_node_contracts(const om_node *node) {
  return node->same_as < 0 && kind_of(node).manner == CONTRACTS;
}

double om_node_terms(const om_node *node, const om_node *first, const om_node *second) {
  if (om_node_is(node, "sum"))
    return (double)om_node_element_count(first) / (double)om_node_element_count(node);
  if (om_node_is(node, "product"))
    return (double)first->dims[first->rank - 1];
  double all = (double)om_node_element_count(second);
  return om_node_is(node, "conv_fwd")     ? all / (double)second->dims[0]
         : om_node_is(node, "conv_dgrad") ? all / (double)node->dims[1]
                                          : all / (double)second->dims[1];
}

static const om_node *node_at(const run *r, int index) {
  return om_node_at(r->problem, index);
}

static unsigned types_that_hold(const run *r, const om_node *node) {
  unsigned types = 1U << OM_F64 | (r->reals.accumulator.unit > 0x1p-53 ? 1U << OM_F32 : 0);
  bool is_stored =
      om_node_is(node, "input") || om_node_is(node, "cast") || om_node_is(node, "round_to");
  if (is_stored && om_is_float(node->dtype))
    return types | 1U << node->dtype | (node->dtype != OM_F64 ? 1U << OM_F32 : 0);
  if (om_node_is(node, "constant")) {
    double value = om_node_number(r->problem, node, "value");
    return value == 0 || isinf(value) ? ~0U : types;
  }
  if (is_stored || om_node_is(node, "iota") || kind_of(node).manner < PICKS)
    return types;
  unsigned common = ~0U;
  int end = om_node_is(node, "gather") ? 1 : OM_MAX_OPERANDS;
  for (int i = om_node_is(node, "where"); i < end && node->operands[i] >= 0; i++)
    common &= r->slots[node->operands[i]].types;
  return types | common;
}

static void find_sources(run *r) {
  for (int i = 0; i < r->count; i++) {
    const om_node *node = node_at(r, i);
    int other = node->same_as >= 0 ? node->same_as : node->operands[0];
    bool needless = om_node_is(node, "cast") && om_is_float(node->dtype) &&
                    r->slots[other].types >> node->dtype & 1;
    r->slots[i] = om_node_is_alias(node) || needless ? r->slots[other]
                                                     : (slot){i, .types = types_that_hold(r, node)};
    r->is_gradient |= node->gradient_of >= 0;
  }
}

static bool is_wanted_output(const run *r, const om_node *node) {
  return om_node_is(node, "output") && r->e->request->values[node->tensor];
}

static void find_last_uses(run *r) {
  for (int i = r->count - 1; i >= 0; i--) {
    const om_node *node = node_at(r, i);
    for (int o = 0; o < OM_MAX_OPERANDS && node->operands[o] >= 0; o++) {
      slot *used = &r->slots[r->slots[node->operands[o]].source];
      if (r->slots[i].last_use || is_wanted_output(r, node))
        used->last_use = MAX(used->last_use, i);
    }
  }
}

static array array_of(const run *r, int index) {
  array a = r->slots[r->slots[index].source].held;
  a.node = node_at(r, index);
  return a;
}

static void round_values(const run *r, const graph_step *s, kind k) {
  const om_node *node = s->out.node;
  om_dtype working = om_working_type(om_tensor_at(r->problem, 0), (int)r->problem->tensor_count);
  bool stores =
      r->e->request->declared.flags & OM_ROUNDS && om_is_narrow(working) && k.manner < PICKS;
  if (node->dtype == OM_I64 || !(r->stepwise || stores))
    return;
  wait_for_team(r->e->me);
  FOR_SHARE (r->e, i, om_node_element_count(node))
    if (r->stepwise)
      s->out.values[i] = om_round(node->dtype, s->out.values[i]);
    else
      set_element(&s->out, i,
                  om_among_stored(working, r->e->request->declared.rounds, element_of(&s->out, i)));
}

static void compute(run *r, int index) {
  const om_node *node = node_at(r, index);
  slot *own = &r->slots[index];
  int64_t count = om_node_element_count(node);
  const double *given = om_node_is(node, "input") ? r->e->request->inputs[node->tensor] : NULL;
  if (given && !(r->is_gradient && !om_all_finite(given, count))) {
    own->held = (array){node, (double *)given};
    return;
  }
  kind k = kind_of(node);
  om_running_node *part =
      r->e->request->running_nodes ? &r->e->request->running_nodes[index] : NULL;
  graph_step s = {r->e, om_is_float(node->dtype) ? r->reals : r->integers,
                  .running = part && part->goes_on ? &part->sums : NULL};
  bool has_errors = k.manner != MOVES;
  for (int i = 0; i < OM_MAX_OPERANDS && node->operands[i] >= 0; i++) {
    s.in[i] = array_of(r, node->operands[i]);
    has_errors |= s.in[i].own != NULL;
  }
  double *memory = own->memory =
      team_memory(r->e->me, count * (has_errors ? 3 : 1), sizeof(double));
  own->held = s.out = has_errors ? (array){node, memory, memory + count, memory + 2 * count}
                                 : (array){node, memory};
  k.evaluate(&s);
  round_values(r, &s, k);
}

static void deliver(const run *r, const om_node *node) {
  output out = output_named(r->e, om_tensor_at(r->problem, node->tensor)->name);
  array a = array_of(r, node->operands[0]);
  /* Libraries take an f64 to a half type by way of f32. */
  double detour =
      a.node->dtype == OM_F64 && om_is_narrow(node->dtype) ? 0x1p-24 / OM_ERROR_SCALES : 0;
  FOR_SHARE (r->e, i, om_node_element_count(node)) {
    estimate y = element_of(&a, i);
    y = om_is_small(node->dtype)   ? om_within_range(node->dtype, y)
        : om_is_float(node->dtype) ? y
                                   : om_maybe_stored(node->dtype, y);
    put(&out, i,
        (bounded){y.value, error_of(y) + (isfinite(y.value) ? detour * fabs(y.value) : 0)});
  }
}

static void evaluate_nodes(const evaluation *e, bool stepwise) {
  run r = {e, e->problem, (int)om_graph_of(e->problem)->node_count, .stepwise = stepwise,
           .reals = e->arithmetic};
  g_autofree slot *slots = r.slots = zeroed(r.count, sizeof *slots);
  r.reals.step.tiny = fmax(r.reals.step.tiny, LEAST_SQUARED);
  r.reals.accumulator.tiny = fmax(r.reals.accumulator.tiny, LEAST_SQUARED);
  rounding none = {0, 0, 0x1p53};
  r.integers = (arithmetic){none, none, none, .chain = INFINITY};
  find_sources(&r);
  find_last_uses(&r);
  for (int i = 0; i < r.count; i++) {
    const om_node *node = node_at(&r, i);
    if (is_wanted_output(&r, node))
      deliver(&r, node);
    else if (slots[i].last_use)
      compute(&r, i);
    else
      continue;
    wait_for_team(e->me);
    for (int o = 0; o < OM_MAX_OPERANDS && node->operands[o] >= 0; o++) {
      slot *used = &slots[slots[node->operands[o]].source];
      if (used->last_use == i && used->memory)
        team_free(e->me, g_steal_pointer(&used->memory));
    }
  }
}

static void evaluate_graph(const evaluation *e) {
  evaluate_nodes(e, false);
}

static void evaluate_stepwise(const evaluation *e) {
  evaluate_nodes(e, true);
}

const om_reference om_graph_reference = {evaluate_graph, .regroups = true, .knows_rounds = true};
const om_reference om_stepwise_reference = {evaluate_stepwise};
