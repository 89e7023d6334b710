/* The graph of one case of a defined op, and all that the case takes from it. */
#pragma once

#include "core/ops/op.h"

typedef struct om_expansion om_expansion;

/* From the case's keys. */
om_expansion *om_expansion_new(const om_case *c, GError **error);
void om_expansion_free(om_expansion *x);

/* Tensors are counted as the op lists them. */
om_shape om_expansion_shape(const om_expansion *x, int tensor);

/* Once the case's tensors have their types, this gives it its axes and its work. */
bool om_expansion_settle(om_case *c, GError **error);

/* As om_op.since: a value within the graph may have a type that no tensor has. */
uint32_t om_expansion_revision(const om_case *c);

/* What the graph tells of an input. */
typedef struct om_input_facts {
  int64_t limit;    /* of indices */
  double deviation; /* at which a weight keeps a product's scale; 1 for other inputs */
  bool is_term;     /* it is added to something, or subtracted */
  unsigned reaches; /* a bit for each output that takes something from it */
} om_input_facts;

const om_input_facts *om_expansion_input(const om_expansion *x, int tensor);

/* Returns their number. */
int om_expansion_reductions(const om_expansion *x,
                            om_reduction reductions[static OM_MAX_REDUCTIONS]);

/* The terms of its longest convolution, or 0. */
double om_expansion_convolves(const om_expansion *x);

/* The functions below take the case's tensors, or those of a tile. */

typedef struct om_graph_load {
  double elements; /* that the reference holds at once, beyond the tensors */
  double flops;    /* with OM_FLOPS_TO_AN_ELEMENT for each element of each step */
} om_graph_load;

om_graph_load om_expansion_load(const om_expansion *x, const om_tensor *tensors);

/* Appends the graph to a problem's bytes, and returns its place there. */
uint32_t om_expansion_append(const om_expansion *x, const om_tensor *tensors, GByteArray *problem);

/* Returns where the bytes went, which is a multiple of 8. */
uint32_t om_problem_append(GByteArray *problem, const void *bytes, size_t size);

/* For om_evaluation.running_nodes. */
GArray *om_expansion_running_nodes(const om_expansion *x);
