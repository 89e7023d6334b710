/* What those who study a case's graph share. Its nodes are then only the ones that are needed. */
#pragma once

#include "core/definition/builder.h"
#include "core/definition/expansion.h"

typedef struct {
  /* For each dimension: the case's axis that it runs along, or -1. Its size is then a multiple of
   * that axis's. */
  int axes[OM_MAX_RANK];
  bool computed; /* the reference does so, and does not only name another node's values */
  int last_use;  /* of those values */
  bool goes_on;  /* it sums over the case's summed axes */
} node_facts;

struct om_expansion {
  builder b;
  const char *text;
  int tensor_nodes[OM_MAX_TENSORS];
  om_input_facts inputs[OM_MAX_TENSORS];
  node_facts *facts;
  /* For each axis that is cut: a dimension of an input that has it, and its whole size. */
  struct {
    int tensor, dimension;
    int64_t size;
  } gauges[OM_MAX_AXES];
  om_axis_set cut;
  int reduction_count;
  om_reduction reductions[OM_MAX_REDUCTIONS];
  om_reduction_rule reduction_rules[OM_MAX_REDUCTIONS];
};

static inline int node_count(const om_expansion *x) {
  return (int)x->b.nodes->len;
}

static inline const om_node *node_in(const om_expansion *x, int index) {
  return &draft_at(&x->b, index)->node;
}

/* What the reference computes a node from: its operands, or the node that it is the same as. Gives
 * -1 past the last. */
static inline int source_of(const om_node *node, int place) {
  if (node->same_as >= 0)
    return place ? -1 : node->same_as;
  return place < OM_MAX_OPERANDS ? node->operands[place] : -1;
}

#define FOR_EACH_SOURCE(source, node)                                                              \
  for (int place_ = 0, source; ((source) = source_of(node, place_)) >= 0; place_++)

/* The terms of each of a node's sums, if it contracts. */
double terms_of(const om_expansion *x, const om_node *node);

/* cuts.c */
bool find_axes(om_case *c, GError **error);

/* aims.c. The first takes the forward graph, before any node is dropped. */
void find_roles_of_inputs(om_expansion *x);
void find_reductions(om_case *c);
