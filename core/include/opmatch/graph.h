/* The steps of an op that a suite defines. A backend that knows the op by its name needs none of
 * this; one that runs any definition, or fuses some, reads it here.
 *
 *     const om_graph *graph = om_graph_of(problem);
 *     for (uint32_t i = 0; graph && i < graph->node_count; i++)
 *       if (om_node_is(om_node_at(problem, i), "product")) ...
 *
 * A node comes after all that it refers to. docs/graphs.md lists the kinds of node and their keys.
 * More kinds will follow, so refuse one that you do not know, unless it has a `same_as`. */
#ifndef OPMATCH_GRAPH_H
#define OPMATCH_GRAPH_H

#include "problem.h"

#define OM_MAX_OPERANDS 6

/* Nodes refer to each other by their positions in the graph, and -1 stands for none. */
typedef struct om_node {
  char op[OM_NAME_SIZE];
  /* An om_dtype. An `input`, an `output`, a `cast` and a `round_to` have the type that they are
   * stored in. Other nodes have OM_I64 if they hold whole numbers, and else the arithmetic's. */
  int32_t dtype;
  int32_t rank; /* 0 for one number */
  int64_t dims[OM_MAX_RANK];
  int32_t operands[OM_MAX_OPERANDS]; /* those that are left out are -1, in any position */
  /* Of a function such as `softmax`: the node that gives the same values from simpler steps. */
  int32_t same_as;
  int32_t tensor; /* of an `input` or an `output`: its position in the problem */
  /* In NAME.bwd, of an input such as `dy` or an output such as `dx`: the node for y, or for x. */
  int32_t gradient_of;
  uint32_t key_count, keys_at; /* om_key records, as the problem's own */
  uint32_t reserved;
} om_node;

typedef struct om_graph {
  uint32_t node_count, node_size, nodes_at;
  uint32_t text_at; /* the definition, on one line */
} om_graph;

/* NULL unless the problem's op is a defined one. */
static inline const om_graph *om_graph_of(const om_problem *problem) {
  return problem->graph_at ? (const om_graph *)((const char *)problem + problem->graph_at) : NULL;
}

static inline const om_node *om_node_at(const om_problem *problem, uint32_t index) {
  const om_graph *graph = om_graph_of(problem);
  const char *nodes = (const char *)problem + graph->nodes_at;
  return (const om_node *)(nodes + (size_t)index * graph->node_size);
}

/* NULL if it is left out. */
static inline const om_node *om_operand(const om_problem *problem, const om_node *node, int place) {
  return node->operands[place] < 0 ? NULL : om_node_at(problem, (uint32_t)node->operands[place]);
}

static inline int om_node_is(const om_node *node, const char *op) {
  return strcmp(node->op, op) == 0;
}

/* NULL if the node has no key of that name. */
static inline const om_key *om_node_key(const om_problem *problem, const om_node *node,
                                        const char *name) {
  for (uint32_t i = 0; i < node->key_count; i++) {
    const char *key = (const char *)problem + node->keys_at + (size_t)i * problem->key_size;
    if (strcmp(((const om_key *)key)->name, name) == 0)
      return (const om_key *)key;
  }
  return NULL;
}

/* A list, or one integer; NULL if the node has no such key. */
static inline const int64_t *om_node_integers(const om_problem *problem, const om_node *node,
                                              const char *name) {
  const om_key *key = om_node_key(problem, node, name);
  return key && key->type == OM_KEY_INTEGERS
             ? (const int64_t *)((const char *)problem + key->value_at)
             : NULL;
}

/* A real or an integer; 0 if the node has no such key. */
static inline double om_node_number(const om_problem *problem, const om_node *node,
                                    const char *name) {
  const om_key *key = om_node_key(problem, node, name);
  if (key && key->type == OM_KEY_REAL)
    return *(const double *)((const char *)problem + key->value_at);
  const int64_t *integers = om_node_integers(problem, node, name);
  return key && integers && key->count ? (double)*integers : 0;
}

static inline int64_t om_node_element_count(const om_node *node) {
  int64_t count = 1;
  for (int axis = 0; axis < node->rank; axis++)
    count *= node->dims[axis];
  return count;
}

#endif
