/* Reading a defined op as what libraries fuse: one convolution or matrix product of the inputs,
 * then a chain of element-wise steps, which ends in the one output. */
#pragma once

#include <opmatch/graph.h>
#include <opmatch/plugin.h>
#include <stdbool.h>

enum { MOST_STEPS = 12 };

/* What a step takes besides h, the value so far. Where the order does not matter, h is first. */
typedef enum {
  ALONE,        /* f(h) */
  WITH_NUMBER,  /* f(h, number) */
  NUMBER_FIRST, /* f(number, h) */
  WITH_TENSOR,  /* f(h, tensor) */
  TENSOR_FIRST, /* f(tensor, h) */
} step_form;

typedef struct {
  const char *function; /* as the graph names it */
  step_form form;
  double number;     /* also leaky_relu's slope, and elu's alpha */
  om_tensor tensor;  /* over the result's axes, with size 1 where it broadcasts */
  int32_t stored_as; /* the type that h may be rounded to before this step, or 0 */
} fusion_step;

/* Each tensor is a view of the problem's tensor of that name, and all have one rank. */
typedef struct {
  const om_node *head; /* a `conv_fwd`, which has the keys, or a `product` */
  om_tensor left, right, result;
  fusion_step steps[MOST_STEPS];
  int step_count;
} fusion;

typedef struct {
  const char *name;
  /* A function that it lacks is read as the simpler steps that it is made of. */
  bool (*has)(const fusion_step *step);
} fusing_library;

/* The problem must have a graph. Returns OM_UNSUPPORTED, naming the step at fault, if that has any
 * other form. The fusion points into the problem. */
om_status read_fusion(fusion *f, const om_problem *problem, const fusing_library *library,
                      om_message *why);

static inline bool convolves(const fusion *f) {
  return om_node_is(f->head, "conv_fwd");
}

static inline bool takes_tensor(const fusion_step *step) {
  return step->form == WITH_TENSOR || step->form == TENSOR_FIRST;
}
