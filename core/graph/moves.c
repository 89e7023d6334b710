/* The steps that only move values, errors and all. */
#include "core/graph/step.h"

void broadcast_strides(const om_node *node, int rank, int64_t *strides) {
  int64_t stride = 1;
  for (int axis = rank - 1, own = node->rank - 1; axis >= 0; axis--, own--) {
    strides[axis] = own >= 0 && node->dims[own] > 1 ? stride : 0;
    stride *= own >= 0 ? node->dims[own] : 1;
  }
}

cursor cursor_at(const om_node *shape, const int64_t *strides, int64_t index) {
  cursor c = {shape->rank};
  for (int axis = c.rank - 1; axis >= 0; index /= c.dims[axis--]) {
    c.dims[axis] = shape->dims[axis];
    c.strides[axis] = strides[axis];
    c.place[axis] = index % c.dims[axis];
    c.offset += c.place[axis] * strides[axis];
  }
  return c;
}

lines lines_of(const om_node *node, int64_t axis) {
  lines l = {om_node_element_count(node) / node->dims[axis], node->dims[axis], 1};
  while (++axis < node->rank)
    l.step *= node->dims[axis];
  return l;
}

static void copy_view(const graph_step *s, const int64_t *strides, int64_t start) {
  int64_t count = om_node_element_count(s->out.node);
  bool repeats = count > om_node_element_count(s->in->node);
  cursor from = cursor_at(s->out.node, strides, first_of_share(s->e, count));
  FOR_SHARE (s->e, i, count) {
    estimate a = element_of(s->in, start + from.offset);
    set_element(&s->out, i, repeats ? repeated(a) : a);
    advance(&from);
  }
}

void evaluate_permute(const graph_step *s) {
  const int64_t *axes = om_node_integers(s->e->problem, s->out.node, "axes");
  int64_t before[OM_MAX_RANK], after[OM_MAX_RANK];
  broadcast_strides(s->in->node, s->in->node->rank, before);
  for (int axis = 0; axis < s->out.node->rank; axis++)
    after[axis] = before[axes[axis]];
  copy_view(s, after, 0);
}

void evaluate_expand(const graph_step *s) {
  int64_t strides[OM_MAX_RANK];
  broadcast_strides(s->in->node, s->out.node->rank, strides);
  copy_view(s, strides, 0);
}

void evaluate_slice(const graph_step *s) {
  int64_t strides[OM_MAX_RANK] = {0}, axis = integer_of(s, "axis");
  broadcast_strides(s->in->node, s->in->node->rank, strides);
  int64_t start = strides[axis] * integer_of(s, "start");
  strides[axis] *= integer_of(s, "step");
  copy_view(s, strides, start);
}

void evaluate_join(const graph_step *s) {
  int64_t axis = integer_of(s, "axis");
  lines first = lines_of(s->in->node, axis), all = lines_of(s->out.node, axis);
  int64_t head = first.length * all.step, both = all.length * all.step;
  FOR_SHARE (s->e, i, om_node_element_count(s->out.node)) {
    int64_t block = i / both, place = i % both;
    set_element(&s->out, i,
                place < head ? element_of(&s->in[0], block * head + place)
                             : element_of(&s->in[1], block * (both - head) + place - head));
  }
}

void evaluate_gather(const graph_step *s) {
  const om_node *out = s->out.node;
  int64_t x_strides[OM_MAX_RANK] = {0}, index_strides[OM_MAX_RANK], axis = integer_of(s, "axis");
  int64_t count = om_node_element_count(out), first = first_of_share(s->e, count);
  broadcast_strides(s->in[0].node, out->rank, x_strides);
  broadcast_strides(s->in[1].node, out->rank, index_strides);
  int64_t step = x_strides[axis];
  x_strides[axis] = 0;
  cursor line = cursor_at(out, x_strides, first), at = cursor_at(out, index_strides, first);
  FOR_SHARE (s->e, i, count) {
    estimate index = element_of(&s->in[1], at.offset);
    int64_t place = place_at(index.value, s->in->node->dims[axis]);
    estimate a = place < 0 ? unknown(NAN) : element_of(s->in, line.offset + place * step);
    set_element(&s->out, i, error_of(index) > 0 ? unknown(a.value) : a);
    advance(&line);
    advance(&at);
  }
}
