/* One node of a graph while it is evaluated, and the functions that do each kind. All of a team's
 * threads call such a function, and share its loops. */
#pragma once

#include <opmatch/graph.h>

#include "core/reference/estimate.h"
#include "core/reference/evaluation.h"

/* A node's values, dense and in logical order. */
typedef struct {
  const om_node *node; /* NULL for an operand that is left out */
  double *values;
  double *own, *shared; /* NULL if the values are exact */
} array;

static inline estimate element_of(const array *a, int64_t index) {
  return a->own ? (estimate){a->values[index], a->own[index], a->shared[index]}
                : certain(a->values[index]);
}

static inline void set_element(const array *a, int64_t index, estimate to) {
  a->values[index] = to.value;
  if (a->own)
    a->own[index] = to.own, a->shared[index] = to.shared;
}

typedef struct {
  const evaluation *e;
  arithmetic arithmetic; /* the evaluation's; with whole numbers, one that never rounds */
  array in[OM_MAX_OPERANDS], out;
  void **running; /* as in om_running_node; NULL unless the node's sums come in parts */
} graph_step;

static inline int64_t integer_of(const graph_step *s, const char *key) {
  return (int64_t)om_node_number(s->e->problem, s->out.node, key);
}

/* Those of a dense node, lined up with the last of `rank` axes. They are 0 where it is broadcast.
 */
void broadcast_strides(const om_node *node, int rank, int64_t *strides);

/* Goes through a shape in logical order, and keeps an offset by some strides. */
typedef struct {
  int rank;
  int64_t dims[OM_MAX_RANK], strides[OM_MAX_RANK], place[OM_MAX_RANK], offset;
} cursor;

cursor cursor_at(const om_node *shape, const int64_t *strides, int64_t index);

static inline void advance(cursor *c) {
  for (int axis = c->rank - 1; axis >= 0; axis--) {
    c->offset += c->strides[axis];
    if (++c->place[axis] < c->dims[axis])
      return;
    c->offset -= c->strides[axis] * c->dims[axis];
    c->place[axis] = 0;
  }
}

/* Where this thread's share of a loop starts. */
static inline int64_t first_of_share(const evaluation *e, int64_t count) {
  return share_start(e->me, e->me.place, count);
}

/* A negative index counts from the end. Gives -1 for one that is out of range. */
static inline int64_t place_at(double index, int64_t length) {
  return !(index >= (double)-length && index < (double)length)
             ? -1
             : (int64_t)index + (index < 0 ? length : 0);
}

lines lines_of(const om_node *node, int64_t axis);

/* moves.c */
void evaluate_permute(const graph_step *s);
void evaluate_expand(const graph_step *s);
void evaluate_slice(const graph_step *s);
void evaluate_join(const graph_step *s);
void evaluate_gather(const graph_step *s);

/* ranks.c */
void evaluate_max(const graph_step *s);
void evaluate_winners(const graph_step *s);
void evaluate_topk(const graph_step *s);
void evaluate_argtopk(const graph_step *s);

/* sums.c */
void evaluate_sum(const graph_step *s);
void evaluate_product(const graph_step *s);
void evaluate_convolution(const graph_step *s);
void evaluate_cumsum(const graph_step *s);
void evaluate_scatter(const graph_step *s);
