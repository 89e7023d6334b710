/* The steps that add values up. */
#include "core/graph/contraction.h"
#include "core/graph/tally.h"

void evaluate_sum(const graph_step *s) {
  const om_node *x = s->in->node;
  int64_t strides[OM_MAX_RANK];
  broadcast_strides(x, x->rank, strides);
  factor terms = {s->in};
  for (int axis = 0; axis < x->rank; axis++)
    add_axis(s->out.node->dims[axis] < x->dims[axis] ? &terms.terms : &terms.lines, x->dims[axis],
             (point){strides[axis]});
  contract(s, &(factor){NULL}, &terms);
}

static factor matrices_of(const array *a, const om_node *out, int lines_axis, int terms_axis) {
  int64_t strides[OM_MAX_RANK], rank = a->node->rank;
  broadcast_strides(a->node, out->rank, strides);
  factor f = {a};
  for (int axis = 0; axis < out->rank - 2; axis++)
    add_axis(&f.items, out->dims[axis], (point){strides[axis]});
  add_axis(&f.lines, a->node->dims[rank + lines_axis], (point){strides[out->rank + lines_axis]});
  add_axis(&f.terms, a->node->dims[rank + terms_axis], (point){strides[out->rank + terms_axis]});
  return f;
}

void evaluate_product(const graph_step *s) {
  factor a = matrices_of(&s->in[0], s->out.node, -2, -1),
         b = matrices_of(&s->in[1], s->out.node, -1, -2);
  contract(s, &a, &b);
}

/* Each of a convolution's three passes has these indices, as its items, lines or terms. */
enum { IMAGES, GROUPS, INS, OUTS, TAPS, WINDOWS, PLACES, END };

typedef struct {
  const om_node *x, *w, *y; /* or their gradients */
  const int64_t *stride, *pad, *dilation;
  int64_t groups, ins, outs;
} convolution;

static void add_space(grid *g, const om_node *sized_by, const int64_t *steps, int64_t sign) {
  for (int axis = 0; axis < sized_by->rank - 2; axis++) {
    point step = {0};
    step.coordinates[axis] = sign * (steps ? steps[axis] : 1);
    add_axis(g, sized_by->dims[2 + axis], step);
  }
}

/* `slides` says that the tensor is reached by coordinates, and not straight by its own index. */
static grid grid_over(const convolution *c, const om_node *tensor, bool slides,
                      const int *indices) {
  int64_t plane = lines_of(tensor, 1).step, outer = plane * tensor->dims[1];
  bool is_w = tensor == c->w;
  int64_t channels = tensor == c->x ? c->ins : c->outs;
  grid g = {0};
  for (; *indices != END; indices++)
    if (*indices == IMAGES)
      add_axis(&g, c->x->dims[0], (point){is_w ? 0 : outer});
    else if (*indices == GROUPS)
      add_axis(&g, c->groups, (point){is_w ? c->outs * outer : channels * plane});
    else if (*indices == INS || *indices == OUTS)
      add_axis(&g, *indices == INS ? c->ins : c->outs,
               (point){is_w && *indices == OUTS ? outer : plane});
    else if (!slides)
      add_axis(&g, plane, (point){1});
    else if (*indices == TAPS)
      add_space(&g, c->w, c->dilation, tensor == c->x ? 1 : -1);
    else
      add_space(&g, *indices == WINDOWS ? c->y : c->x, *indices == WINDOWS ? c->stride : NULL, 1);
  return g;
}

typedef struct {
  const char *op;
  int x, w, y; /* the operand that each is, or 2 for the result */
  int items[3], rows[2], columns[3], terms[3];
} pass;

static const pass passes[] = {
    {"conv_fwd", 0, 1, 2, {IMAGES, GROUPS, END}, {OUTS, END}, {WINDOWS, END}, {INS, TAPS, END}},
    {"conv_dgrad", 2, 1, 0, {IMAGES, GROUPS, END}, {INS, END}, {PLACES, END}, {OUTS, TAPS, END}},
    {"conv_wgrad", 0, 2, 1, {GROUPS, END}, {OUTS, END}, {INS, TAPS, END}, {IMAGES, WINDOWS, END}},
};

void evaluate_convolution(const graph_step *s) {
  const pass *p = passes;
  while (!om_node_is(s->out.node, p->op))
    p++;
  /* Copies, since they are told apart by their addresses and two may be one node. */
  const om_node nodes[] = {*s->in[0].node, *s->in[1].node, *s->out.node};
  const om_problem *problem = s->e->problem;
  convolution c = {&nodes[p->x],
                   &nodes[p->w],
                   &nodes[p->y],
                   om_node_integers(problem, s->out.node, "stride"),
                   om_node_integers(problem, s->out.node, "pad"),
                   om_node_integers(problem, s->out.node, "dilation"),
                   .ins = nodes[p->w].dims[1]};
  c.groups = c.x->dims[1] / c.ins;
  c.outs = c.w->dims[0] / c.groups;
  const om_node *fixed = &nodes[1], *image = &nodes[0];
  factor first = {&s->in[1], grid_over(&c, fixed, false, p->items),
                  grid_over(&c, fixed, false, p->rows), grid_over(&c, fixed, false, p->terms)};
  factor second = {&s->in[0], grid_over(&c, image, true, p->items),
                   grid_over(&c, image, true, p->columns), grid_over(&c, image, true, p->terms),
                   image->rank - 2};
  for (int axis = 0; axis < second.spatial_rank; axis++)
    second.space[axis] =
        (spatial_axis){image == c.x ? -c.pad[axis] : c.pad[axis], image == c.x ? 1 : c.stride[axis],
                       image->dims[2 + axis], lines_of(image, 2 + axis).step};
  contract(s, &first, &second);
}

/* Neighbours have most of their terms in common, and so their errors. */
void evaluate_cumsum(const graph_step *s) {
  lines l = lines_of(s->in->node, integer_of(s, "axis"));
  FOR_SHARE (s->e, line, l.count) {
    tally t = {0};
    for (int64_t i = 0, at = line_start(l, line); i < l.length; i++, at += l.step) {
      tally_add(&t, 0, element_of(s->in, at));
      set_element(&s->out, at, repeated(tally_total(s, &t, 0, false)));
    }
  }
}

/* A line with an index that is not sure has no sure sum. */
static bool tally_line(const graph_step *s, int64_t line, tally *tallies) {
  int64_t axis = integer_of(s, "axis"), offsets[2], steps[2];
  om_node across = *s->out.node;
  across.dims[axis] = 1;
  for (int i = 0; i < 2; i++) {
    int64_t strides[OM_MAX_RANK];
    broadcast_strides(s->in[i].node, across.rank, strides);
    offsets[i] = cursor_at(&across, strides, line).offset;
    steps[i] = strides[axis];
  }
  bool sure = true;
  for (int64_t i = 0; i < s->in[1].node->dims[axis]; i++) {
    estimate index = element_of(&s->in[1], offsets[1] + i * steps[1]);
    int64_t place = place_at(index.value, s->out.node->dims[axis]);
    sure &= place >= 0 && error_of(index) == 0;
    if (place >= 0)
      tally_add(&tallies[place / LANES], (int)(place % LANES),
                element_of(s->in, offsets[0] + i * steps[0]));
  }
  return sure;
}

void evaluate_scatter(const graph_step *s) {
  lines l = lines_of(s->out.node, integer_of(s, "axis"));
  int64_t count = (l.length + LANES - 1) / LANES;
  g_autofree tally *tallies = zeroed(count, sizeof *tallies);
  FOR_SHARE (s->e, line, l.count) {
    memset(tallies, 0, count * sizeof *tallies);
    bool sure = tally_line(s, line, tallies);
    for (int64_t i = 0; i < l.length; i++) {
      estimate total = tally_total(s, &tallies[i / LANES], (int)(i % LANES), false);
      set_element(&s->out, line_start(l, line) + i * l.step, sure ? total : unknown(total.value));
    }
  }
}
