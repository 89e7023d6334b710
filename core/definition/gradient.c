/* Deriving a definition's backward pass, from the last node to the first.
 *
 * A stored value's gradient may be stored as well, as it is in eager PyTorch: each statement's
 * share of it, and their sum. */
#include "core/definition/builder.h"
#include "core/graph/graph.h"

typedef struct {
  builder *b;
  item *sums;   /* of the statements that are done with */
  item *shares; /* of the last statement to have given one, */
  int *givers;  /* which is this */
} backward;

static item added(builder *b, item a, item other) {
  return a.kind == NOTHING ? other : other.kind == NOTHING ? a : CALL_BUILT_IN(b, "add", a, other);
}

static item stored_like(builder *b, item gradient, int node) {
  om_node like = draft_at(b, node)->node;
  bool is_stored = om_node_is(&like, "cast") || om_node_is(&like, "input");
  return is_stored && gradient.kind != NOTHING ? stored_in(b, gradient, like.dtype) : gradient;
}

static void close_share(backward *pass, int node) {
  pass->sums[node] =
      added(pass->b, pass->sums[node], stored_like(pass->b, pass->shares[node], node));
  pass->shares[node] = (item){NOTHING};
}

/* The node whose values this one has, in other places or with the other sign. */
static int viewed_by(const builder *b, int index) {
  const om_node *node = &draft_at(b, index)->node;
  bool views = om_node_is_alias(node) || om_node_is(node, "neg") ||
               (om_node_only_moves(node) && !om_node_is(node, "cast") && node->operands[0] >= 0);
  return views ? viewed_by(b, node->same_as >= 0 ? node->same_as : node->operands[0]) : index;
}

/* Sums it over the axes along which the node was broadcast. */
static item unbroadcast(builder *b, item gradient, int node, bool rounds_terms) {
  om_node to = draft_at(b, node)->node, from = broadcast(b, shape_of(b, gradient), to);
  gradient = CALL_BUILT_IN(b, "expand", gradient, integers_item(from.dims, from.rank));
  item axes = {INTEGERS};
  for (int axis = 0, own = to.rank - from.rank; axis < from.rank; axis++, own++)
    if (from.dims[axis] > (own < 0 ? 1 : to.dims[own]))
      axes.list[axes.count++] = axis;
  if (axes.count && rounds_terms)
    gradient = stored_like(b, gradient, viewed_by(b, node));
  return CALL_BUILT_IN(b, "reshape", CALL_BUILT_IN(b, "sum", gradient, axes),
                       integers_item(to.dims, to.rank));
}

static void give(backward *pass, int giver, int node, item gradient) {
  draft_node from = *draft_at(pass->b, giver);
  if (pass->givers[node] != from.statement)
    close_share(pass, node);
  pass->givers[node] = from.statement;
  pass->shares[node] =
      added(pass->b, pass->shares[node], unbroadcast(pass->b, gradient, node, from.stored_as >= 0));
}

static bool has_rules(const om_function *f) {
  for (int i = 0; i < OM_MAX_OPERANDS; i++)
    if (f->gradients[i])
      return true;
  return false;
}

static void pass_back(backward *pass, int index) {
  builder *b = pass->b;
  draft_node draft = *draft_at(b, index);
  const om_function *f = draft.function;
  if (!has_rules(f)) {
    if (draft.node.same_as >= 0)
      give(pass, index, draft.node.same_as, pass->sums[index]);
    return;
  }
  g_autofree item *slots = g_new0(item, f->slot_count);
  memcpy(slots, &g_array_index(b->arguments, item, draft.arguments_at),
         f->parameter_count * sizeof *slots);
  slots[f->gradient_slot] = pass->sums[index];
  slots[f->outputs->slot ? f->outputs->slot : f->result_slot] =
      tensor_item(draft.stored_as >= 0 ? draft.stored_as : index);
  for (int i = 0; i < MIN(f->parameter_count, OM_MAX_OPERANDS); i++)
    if (f->gradients[i] && slots[i].kind == TENSOR && shape_of(b, slots[i]).dtype != OM_I64)
      give(pass, index, slots[i].node, evaluate(b, f->gradients[i], slots));
}

void differentiate(builder *b, item *gradients) {
  int count = (int)b->nodes->len;
  g_autofree item *shares = g_new0(item, count);
  g_autofree int *givers = g_new0(int, count);
  backward pass = {b, gradients, shares, givers};
  for (int i = count - 1; i >= 0 && !b->error; i--) {
    b->statements++;
    bool several = gradients[i].kind != NOTHING && shares[i].kind != NOTHING;
    close_share(&pass, i);
    if (several)
      gradients[i] = stored_like(b, gradients[i], i);
    if (gradients[i].kind != NOTHING && draft_at(b, i)->function &&
        draft_at(b, i)->node.dtype != OM_I64)
      pass_back(&pass, i);
  }
}
