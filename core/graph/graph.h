/* The reference of every defined op, which evaluates the graph in the problem. */
#pragma once

#include <opmatch/graph.h>

#include "core/reference/reference.h"

extern const om_reference om_graph_reference;

/* The same values as a plain program would get, which rounds each step and stores each named value.
 * Its errors mean nothing. */
extern const om_reference om_stepwise_reference;

/* Whether it is a sum, or a sum of products. */
bool om_node_contracts(const om_node *node);

/* Of such a node, whose operands these are: the terms of each sum. */
double om_node_terms(const om_node *node, const om_node *first, const om_node *second);

/* Whether each of its values is one of an operand's, chosen by its place alone. */
bool om_node_only_moves(const om_node *node);

/* Whether it shares the memory of its first operand, or of the node that it is the same as. */
bool om_node_is_alias(const om_node *node);
