/* Works back from each output, and carries along which of a node's elements each turn of the loop
 * wants. Views only change that, so they end up as the strides of the inputs.
 *
 * Where one of the loop's axes would straddle two of a node's, it is cut in two, and the work
 * starts again. Where it would cross from one side of a join to the other, each side gets a loop.
 */
#include <opmatch/elements.h>

#include "plugins/cpu_ref/fused/program.h"

enum { FAILED = -1, MOST_NODES = 2 * MOST_STEPS };

/* For each place of the loop, the number of an element of a node, in logical order. */
typedef struct {
  int64_t start, strides[OM_MAX_RANK];
} places;

typedef struct {
  job *j;
  void (*run)(job *j, const program *p);
  program *p;
  int64_t count;   /* of the elements that all the loops go through */
  om_tensor shape; /* of this loop, with the strides and offset that it has among those */
  bool was_cut;
  struct {
    int axis;
    int64_t place; /* 0 if it need not be split */
  } split;
  int known;
  struct {
    const om_node *node;
    places at;
    int step;
  } done[MOST_NODES];
} compiler;

/* The inner of the two parts gets this size. It always returns false, to end this attempt. */
static bool cut_axis(compiler *c, int axis, int64_t inner) {
  int64_t size = c->shape.dims[axis];
  if (c->shape.rank == OM_MAX_RANK || inner < 2 || inner >= size || size % inner)
    return false;
  c->shape.dims[axis] = inner;
  insert_axis(&c->shape, axis, size / inner, inner * c->shape.strides[axis]);
  unsigned before = c->p->along & ((2U << axis) - 1);
  c->p->along = before | c->p->along >> axis << (axis + 1);
  c->was_cut = true;
  return false;
}

static om_tensor shape_of(const om_node *node) {
  om_tensor shape = {.rank = node->rank};
  memcpy(shape.dims, node->dims, sizeof shape.dims);
  return dense_like(shape, OM_F32);
}

/* Renumbers a node's elements, so that each of its axes has the given stride. */
static bool restride(compiler *c, const om_node *node, const int64_t *strides, places *at) {
  const om_tensor dense = shape_of(node);
  places moved = {0};
  int64_t farthest[OM_MAX_RANK];
  for (int axis = 0; axis < node->rank; axis++) {
    farthest[axis] = at->start / dense.strides[axis] % dense.dims[axis];
    moved.start += farthest[axis] * strides[axis];
  }
  for (int own = 0; own < c->shape.rank; own++) {
    int64_t stride = at->strides[own], size = c->shape.dims[own];
    if (!stride || size == 1)
      continue;
    int axis = 0;
    while (dense.strides[axis] > stride)
      axis++;
    int64_t jump = stride / dense.strides[axis];
    farthest[axis] += (size - 1) * jump;
    if (stride % dense.strides[axis] || farthest[axis] >= dense.dims[axis])
      return dense.dims[axis] % jump == 0 && cut_axis(c, own, dense.dims[axis] / jump);
    moved.strides[own] = jump * strides[axis];
  }
  *at = moved;
  return true;
}

static bool broadcast(compiler *c, const om_node *node, const om_node *operand, places *at) {
  if (om_node_element_count(operand) == om_node_element_count(node))
    return true;
  om_tensor from = shape_of(operand);
  while (from.rank < node->rank)
    insert_axis(&from, 0, 1, 0);
  for (int axis = 0; axis < from.rank; axis++)
    from.strides[axis] *= from.dims[axis] > 1;
  return restride(c, node, from.strides, at);
}

static int add_step(compiler *c, step s) {
  if (c->p->count == MOST_STEPS)
    return FAILED;
  c->p->steps[c->p->count] = s;
  return c->p->count++;
}

static int spread(compiler *c, int single) {
  if (single == FAILED || !c->p->steps[single].is_single)
    return single;
  for (int i = single; i < c->p->count; i++)
    if (c->p->steps[i].kind == SPREAD && c->p->steps[i].inputs[0] == single)
      return i;
  return add_step(c, (step){SPREAD, .inputs = {single, -1, -1}});
}

static bool varies_along_line(const compiler *c, const places *at) {
  for (int axis = 0; axis < c->shape.rank; axis++)
    if (c->p->along >> axis & 1 && at->strides[axis] && c->shape.dims[axis] > 1)
      return true;
  return false;
}

/* Makes the tensor of an input or an output one of the loop's operands. */
static int add_move(compiler *c, const om_node *node, places at, step s) {
  const om_tensor *stored = om_tensor_at(c->j->problem, node->tensor);
  om_tensor view = c->shape;
  if (!om_is_float(stored->dtype) || om_is_small(stored->dtype) || c->p->o.count == MOST_TENSORS)
    return FAILED;
  if (!om_is_dense(stored, OM_NCHW) && !restride(c, node, stored->strides, &at))
    return FAILED;
  s.is_single = c->p->along && !varies_along_line(c, &at);
  for (int axis = 0; axis < view.rank; axis++) {
    view.strides[axis] = at.strides[axis];
    view.dims[axis] = s.is_single && c->p->along >> axis & 1 ? 1 : view.dims[axis];
  }
  view.dtype = stored->dtype;
  char *data = is_rehearsal(c->j) ? NULL : c->j->data[node->tensor];
  s.operand = c->p->o.count;
  add_operand(&c->p->o, &view, s.kind == LOAD ? OM_READ : OM_WRITE,
              data ? data + at.start * om_format_of(view.dtype)->size : NULL);
  if (s.kind == STORE && !s.is_single)
    s.inputs[0] = spread(c, s.inputs[0]);
  bool fits = s.kind == LOAD ||
              (s.inputs[0] != FAILED && c->p->steps[s.inputs[0]].is_single == s.is_single);
  return fits ? add_step(c, s) : FAILED;
}

static int compute(compiler *c, const om_node *node, places at);

static int add_formula(compiler *c, const om_node *node, places at) {
  step s = {FORMULA, formula_named(node->op), {-1, -1, -1}, .is_single = true};
  int count = 0;
  for (const om_node *operand;
       s.formula && count < 3 && (operand = om_operand(c->j->problem, node, count)); count++) {
    places its = at;
    if (!broadcast(c, node, operand, &its) ||
        (s.inputs[count] = compute(c, operand, its)) == FAILED)
      return FAILED;
    s.is_single &= c->p->steps[s.inputs[count]].is_single;
  }
  for (int i = 0; !s.is_single && i < count; i++)
    if ((s.inputs[i] = spread(c, s.inputs[i])) == FAILED)
      return FAILED;
  return s.formula ? add_step(c, s) : FAILED;
}

/* Lays the axes that the loop's lines run along over those that the node reduces. */
static int add_reduction(compiler *c, const om_node *node, places at) {
  const om_node *operand = om_operand(c->j->problem, node, 0);
  const om_tensor from = shape_of(operand);
  if (om_node_element_count(operand) == om_node_element_count(node))
    return compute(c, operand, at);
  if (varies_along_line(c, &at) || !restride(c, node, from.strides, &at))
    return FAILED;
  int own = c->shape.rank;
  for (int axis = from.rank - 1; axis >= 0; axis--)
    for (int64_t covered = 1, size = from.dims[axis] / node->dims[axis]; covered < size;
         covered *= c->shape.dims[own]) {
      do
        own--;
      while (own >= 0 && !(c->p->along >> own & 1));
      if (own < 0 || (size / covered % c->shape.dims[own] && !cut_axis(c, own, size / covered)))
        return FAILED;
      at.strides[own] = covered * from.strides[axis];
    }
  while (--own >= 0)
    if (c->p->along >> own & 1 && c->shape.dims[own] > 1)
      return FAILED;
  int terms = spread(c, compute(c, operand, at));
  return terms == FAILED ? FAILED
                         : add_step(c, (step){om_node_is(node, "sum") ? SUM : MAXIMUM,
                                              .inputs = {terms, -1, -1}, .is_single = true});
}

static int add_view(compiler *c, const om_node *node, places at) {
  const om_problem *problem = c->j->problem;
  const om_node *operand = om_operand(problem, node, 0);
  const om_tensor from = shape_of(operand);
  const int64_t *order = om_node_integers(problem, node, "axes");
  int64_t strides[OM_MAX_RANK], start = 0;
  for (int axis = 0; axis < node->rank; axis++)
    strides[axis] = from.strides[order ? order[axis] : axis];
  if (!order) {
    int64_t *stride = &strides[(int)om_node_number(problem, node, "axis")];
    start = *stride * (int64_t)om_node_number(problem, node, "start");
    *stride *= (int64_t)om_node_number(problem, node, "step");
    if (*stride < 0)
      return FAILED;
  }
  if (!restride(c, node, strides, &at))
    return FAILED;
  at.start += start;
  return compute(c, operand, at);
}

static int add_join(compiler *c, const om_node *node, places at) {
  int axis = (int)om_node_number(c->j->problem, node, "axis"), widest = 0;
  int64_t unit[OM_MAX_RANK] = {0}, seam = om_operand(c->j->problem, node, 0)->dims[axis];
  unit[axis] = 1;
  places along = at;
  if (!restride(c, node, unit, &along))
    return FAILED;
  int64_t last = along.start;
  for (int own = 0; own < c->shape.rank; own++) {
    last += (c->shape.dims[own] - 1) * along.strides[own];
    widest = along.strides[own] > along.strides[widest] ? own : widest;
  }
  bool is_second = along.start >= seam;
  if (!is_second && last >= seam) {
    c->split.axis = widest;
    c->split.place =
        smaller((seam - along.start - 1) / along.strides[widest] + 1, c->shape.dims[widest] - 1);
    return FAILED;
  }
  const om_node *side = om_operand(c->j->problem, node, is_second);
  const om_tensor from = shape_of(side);
  restride(c, node, from.strides, &at);
  at.start -= is_second ? seam * from.strides[axis] : 0;
  return compute(c, side, at);
}

static bool is_reduction(const om_node *node) {
  return node->same_as < 0 && (om_node_is(node, "sum") || om_node_is(node, "max"));
}

static int add_node(compiler *c, const om_node *node, places at) {
  const om_problem *problem = c->j->problem;
  const om_node *first = om_operand(problem, node, 0);
  if (node->same_as >= 0)
    return compute(c, om_node_at(problem, node->same_as), at);
  if (om_is_small(node->dtype))
    return FAILED;
  if (om_node_is(node, "constant"))
    return add_step(c, (step){NUMBER, .inputs = {-1, -1, -1},
                              .number = (float)om_node_number(problem, node, "value"),
                              .is_single = true});
  if (om_node_is(node, "input"))
    return add_move(c, node, at, (step){LOAD, .inputs = {-1, -1, -1}});
  if (om_node_is(node, "cast") || om_node_is(node, "reshape") || om_node_is(node, "expand") ||
      om_node_is(node, "detach") || om_node_is(node, "peak"))
    return broadcast(c, node, first, &at) ? compute(c, first, at) : FAILED;
  if (om_node_is(node, "permute") || om_node_is(node, "slice"))
    return add_view(c, node, at);
  if (om_node_is(node, "join"))
    return add_join(c, node, at);
  return (is_reduction(node) ? add_reduction : add_formula)(c, node, at);
}

/* Gives the step that has those elements. */
static int compute(compiler *c, const om_node *node, places at) {
  for (int axis = 0; axis < c->shape.rank; axis++)
    at.strides[axis] *= c->shape.dims[axis] > 1;
  for (int i = 0; i < c->known; i++)
    if (c->done[i].node == node && memcmp(&c->done[i].at, &at, sizeof at) == 0)
      return c->done[i].step;
  int found = add_node(c, node, at);
  if (found == FAILED || c->known == MOST_NODES)
    return FAILED;
  c->done[c->known].node = node, c->done[c->known].at = at;
  return c->done[c->known++].step = found;
}

/* An output has an element for each place of the loop, or for each line. */
static bool add_output(compiler *c, const om_node *node) {
  places at = {c->shape.offset};
  memcpy(at.strides, c->shape.strides, sizeof at.strides);
  int64_t count = c->count;
  if (om_node_element_count(node) < count && c->p->along) {
    count = 1;
    for (int axis = OM_MAX_RANK - 1; axis >= 0; axis--) {
      bool counts = axis < c->shape.rank && !(c->p->along >> axis & 1);
      at.strides[axis] = counts ? count : 0;
      count *= counts ? c->shape.dims[axis] : 1;
    }
  }
  int values = count == om_node_element_count(node)
                   ? compute(c, om_operand(c->j->problem, node, 0), at)
                   : FAILED;
  return values != FAILED && add_move(c, node, at, (step){STORE, .inputs = {values, -1, -1}}) >= 0;
}

static bool add_outputs(compiler *c) {
  c->p->count = c->p->o.count = c->known = 0;
  c->was_cut = false, c->split.place = 0;
  add_operand(&c->p->o, (om_tensor[]){dense_like(c->shape, OM_F32)}, 0, NULL);
  for (uint32_t i = 0; i < om_graph_of(c->j->problem)->node_count; i++) {
    const om_node *node = om_node_at(c->j->problem, i);
    if (om_node_is(node, "output") && !add_output(c, node))
      return false;
  }
  return true;
}

/* A step takes over the home of one whose values nothing later needs. */
static void find_homes(program *p) {
  int last_use[MOST_STEPS] = {0}, busy_until[MOST_STEPS];
  for (int i = 0; i < p->count; i++)
    for (const int *input = p->steps[i].inputs; input < p->steps[i].inputs + 3 && *input >= 0;
         input++)
      last_use[*input] = i;
  p->homes = 0;
  for (int i = 0; i < p->count; i++) {
    step *s = &p->steps[i];
    if (s->is_single || s->kind == LOAD || s->kind == STORE)
      continue;
    bool lasts = s->kind == SPREAD && p->steps[s->inputs[0]].kind == NUMBER;
    s->home = lasts ? p->homes : 0;
    while (s->home < p->homes && busy_until[s->home] > i)
      s->home++;
    p->homes += s->home == p->homes;
    busy_until[s->home] = lasts ? MOST_STEPS : last_use[i];
  }
}

static bool compile_part(compiler *c, om_tensor shape, int splits_left) {
  c->shape = shape;
  while (!add_outputs(c)) {
    if (c->was_cut)
      continue;
    om_tensor first = c->shape, second = c->shape;
    first.dims[c->split.axis] = c->split.place;
    second.dims[c->split.axis] -= c->split.place;
    second.offset += c->split.place * second.strides[c->split.axis];
    return c->split.place && splits_left && !c->p->along &&
           compile_part(c, first, splits_left - 1) && compile_part(c, second, splits_left - 1);
  }
  find_homes(c->p);
  c->run(c->j, c->p);
  return true;
}

static bool compile_over(compiler *c, const om_node *whole, const om_node *reduced) {
  enum { MOST_SPLITS = 4 };
  om_tensor shape = shape_of(whole);
  if (!whole->rank)
    insert_axis(&shape, 0, 1, 1);
  c->count = om_element_count(&shape);
  c->p->along = 0;
  for (int axis = 0; axis < whole->rank; axis++)
    c->p->along |= whole->dims[axis] > reduced->dims[axis] ? 1U << axis : 0;
  return compile_part(c, shape, MOST_SPLITS);
}

/* The loop has the shape of the first output, or else of what some reduction takes. */
bool compile(job *j, void (*run)(job *j, const program *p)) {
  enum { MOST_TRIES = 8 };
  program p;
  compiler c;
  c.j = j, c.run = run, c.p = &p, c.split.axis = 0;
  uint32_t count = om_graph_of(j->problem)->node_count, first = 0;
  while (!om_node_is(om_node_at(j->problem, first), "output"))
    first++;
  if (compile_over(&c, om_node_at(j->problem, first), om_node_at(j->problem, first)))
    return true;
  for (uint32_t i = 0, tries = 0; i < count && tries < MOST_TRIES; i++) {
    const om_node *node = om_node_at(j->problem, i);
    if (is_reduction(node) && ++tries && compile_over(&c, om_operand(j->problem, node, 0), node))
      return true;
  }
  return false;
}
