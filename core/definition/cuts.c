/* A defined case's axes, and those along which it can be cut.
 *
 * Dimensions that run together, from an operand to a result, make a family. It can be cut into as
 * many parts as divide all of its sizes, unless some step mixes its places. */
#include "core/base/text.h"
#include "core/definition/analysis.h"
#include "core/graph/graph.h"

typedef struct {
  int parent;
  int64_t parts;               /* 0 until a size is known */
  bool mixed, summed, counted; /* the last: an iota runs along it */
  int axis;                    /* 1 + the case's, once an input or an output has it */
  int remainder;               /* the same, for what is left of a larger dimension */
} family;

typedef struct {
  om_case *c;
  om_expansion *x;
  family *families; /* for each dimension of each node */
} study;

static family *family_of(const study *s, int node, int dimension) {
  int at = node * OM_MAX_RANK + dimension;
  while (s->families[at].parent != at)
    at = s->families[at].parent = s->families[s->families[at].parent].parent;
  return &s->families[at];
}

static int64_t common_divisor(int64_t a, int64_t b) {
  return b ? common_divisor(b, a % b) : a;
}

static void relate(const study *s, int node, int dimension, int other, int its_dimension) {
  family *kept = family_of(s, node, dimension), *gone = family_of(s, other, its_dimension);
  *kept =
      (family){kept->parent, common_divisor(kept->parts, gone->parts), kept->mixed || gone->mixed,
               kept->summed || gone->summed, kept->counted || gone->counted};
  gone->parent = kept->parent;
}

/* Lines an operand up with the end of the result, but for the dimensions in `except`. */
static void relate_alike(const study *s, int index, int operand, unsigned except) {
  const om_node *node = node_in(s->x, index), *own = node_in(s->x, operand);
  for (int at = node->rank - own->rank, d = 0; d < own->rank; at++, d++)
    if (!(except >> at & 1) && own->dims[d] == node->dims[at])
      relate(s, index, at, operand, d);
}

/* Each run of dimensions that is regrouped can be cut along its outermost. */
static void relate_reshape(const study *s, int index, int operand) {
  const om_node *to = node_in(s->x, index), *from = node_in(s->x, operand);
  int64_t made = 1, used = 1;
  for (int i = 0, j = 0; i < to->rank || j < from->rank;) {
    if (made == used && i < to->rank && j < from->rank &&
        (to->dims[i] == 1) == (from->dims[j] == 1)) {
      relate(s, index, i, operand, j);
      made *= to->dims[i++], used *= from->dims[j++];
    } else if (i < to->rank && (made < used || to->dims[i] == 1)) {
      family_of(s, index, i)->mixed |= to->dims[i] > 1;
      made *= to->dims[i++];
    } else {
      family_of(s, operand, j)->mixed |= from->dims[j] > 1;
      used *= from->dims[j++];
    }
  }
}

static void relate_product(const study *s, int index, int a, int b) {
  int rank = node_in(s->x, index)->rank, a_rank = node_in(s->x, a)->rank;
  relate_alike(s, index, a, 1U << (rank - 1));
  relate_alike(s, index, b, 1U << (rank - 2));
  relate(s, a, a_rank - 1, b, node_in(s->x, b)->rank - 2);
  family_of(s, a, a_rank - 1)->summed = true;
}

static void relate_convolution(const study *s, int index) {
  const om_node *node = node_in(s->x, index);
  bool forward = om_node_is(node, "conv_fwd"), for_weights = om_node_is(node, "conv_wgrad");
  int x = forward || for_weights ? node->operands[0] : index,
      w = for_weights ? index : node->operands[1],
      y = forward ? index : node->operands[for_weights];
  int64_t groups = (int64_t)argument_of(&s->x->b, index, "groups").number;
  relate(s, x, 0, y, 0);
  relate(s, w, 0, y, 1);
  relate(s, x, 1, w, groups == 1);
  family_of(s, x, 0)->summed |= for_weights;
  if (groups > 1) {
    family_of(s, x, 1)->parts = common_divisor(family_of(s, x, 1)->parts, groups);
    family_of(s, w, 1)->mixed = true;
  } else if (!for_weights) {
    family_of(s, w, forward)->summed = true;
  }
  for (int d = 2; d < node->rank; d++)
    family_of(s, x, d)->mixed = family_of(s, w, d)->mixed = family_of(s, y, d)->mixed = true;
}

/* A step that works along one axis. */
static void relate_along(const study *s, int index, int axis) {
  const om_node *node = node_in(s->x, index);
  bool gathers = om_node_is(node, "gather");
  bool keeps_length = om_node_is(node, "cumsum") || om_node_is(node, "winners");
  FOR_EACH_SOURCE(source, node) {
    bool runs_on = keeps_length || (gathers && place_ == 1);
    relate_alike(s, index, source, runs_on ? 0 : 1U << axis);
    family_of(s, source, axis)->mixed |= !(gathers && place_ == 1);
  }
  family_of(s, index, axis)->mixed |= !gathers && node->dims[axis] > 1;
  if (om_node_is(node, "scatter"))
    relate(s, node->operands[0], axis, node->operands[1], axis);
}

static void relate_node(const study *s, int index) {
  const om_node *node = node_in(s->x, index);
  int first = source_of(node, 0);
  item axes = argument_of(&s->x->b, index, om_node_is(node, "permute") ? "axes" : "axis");
  if (node->same_as >= 0) {
    relate_alike(s, index, first, 0);
  } else if (om_node_is(node, "iota")) {
    family_of(s, index, 0)->counted = true;
  } else if (om_node_is(node, "reshape")) {
    relate_reshape(s, index, first);
  } else if (om_node_is(node, "permute")) {
    for (int d = 0; d < node->rank; d++)
      relate(s, index, d, first, (int)axes.list[d]);
  } else if (om_node_is(node, "product")) {
    relate_product(s, index, first, node->operands[1]);
  } else if (g_str_has_prefix(node->op, "conv_")) {
    relate_convolution(s, index);
  } else if (axes.kind == NUMBER) {
    relate_along(s, index, (int)axes.number);
  } else {
    unsigned summed = 0;
    for (int i = 0; i < axes.count; summed |= 1U << axes.list[i++])
      family_of(s, first, (int)axes.list[i])->summed = true;
    FOR_EACH_SOURCE(source, node)
    relate_alike(s, index, source, summed);
  }
}

static bool is_needed(const om_expansion *x, int index) {
  return x->facts[index].last_use || node_in(x, index)->tensor >= 0;
}

static void find_families(const study *s) {
  for (int i = 0; i < node_count(s->x); i++) {
    for (int d = 0; d < OM_MAX_RANK; d++)
      s->families[i * OM_MAX_RANK + d] = (family){i * OM_MAX_RANK + d, node_in(s->x, i)->dims[d]};
    if (is_needed(s->x, i))
      relate_node(s, i);
  }
  /* As in x @ x.T, whose tiles are not those of x. */
  for (int i = 0; i < node_count(s->x); i++)
    for (int d = 0; d < node_in(s->x, i)->rank; d++)
      for (int other = 0; other < d; other++)
        family_of(s, i, d)->mixed |= family_of(s, i, d) == family_of(s, i, other);
}

/* Once there are no more to be had, one that will not be cut may stand for any of its size.
 * Dimensions of size 1 can do without, so they leave half to the others. */
static int new_axis(om_case *c, int64_t extent, om_axis_set taken) {
  static const om_axis_rule unnamed[OM_MAX_AXES];
  if (c->axis_count < (extent > 1 ? OM_MAX_AXES : OM_MAX_AXES / 2)) {
    c->axes[c->axis_count] = (om_axis){&unnamed[c->axis_count], 0, extent};
    return c->axis_count++;
  }
  for (int axis = 0; axis < c->axis_count; axis++)
    if (c->axes[axis].extent == extent && !(taken >> axis & 1))
      return axis;
  return -1;
}

/* `known` is 1 + the axis that others of the family have, or 0. Axes that have stood in for others
 * are added to `borrowed`. */
static bool add_part(om_case *c, int tensor, int dimension, int64_t extent, int *known,
                     om_axis_set *borrowed) {
  om_tensor_axes *own = &c->axes_of[tensor];
  int axis = *known - 1, before = c->axis_count;
  if (axis < 0 || own->set >> axis & 1 || c->axes[axis].extent != extent) {
    axis = new_axis(c, extent, own->set);
    *known = *known || c->axis_count == before ? *known : axis + 1;
    *borrowed |= axis >= 0 && c->axis_count == before ? 1U << axis : 0;
  }
  if (axis >= 0) {
    own->set |= 1U << axis;
    own->parts[own->count].axis = axis;
    own->parts[own->count++].dimension = dimension;
  }
  return axis >= 0 || extent == 1;
}

/* Gives the axes that might be cut: an input has them, and no step mixes them. */
static bool name_axes(const study *s, om_axis_set *candidates, GError **error) {
  om_case *c = s->c;
  om_axis_set borrowed = 0;
  for (int t = 0; t < c->tensor_count; t++)
    for (int d = 0; d < c->tensors[t].rank; d++) {
      family *f = family_of(s, s->x->tensor_nodes[t], d);
      int64_t size = c->tensors[t].dims[d], parts = f->parts > 1 ? f->parts : size;
      f->mixed |= f->parts == 1 && size > 1;
      if (!add_part(c, t, d, parts, &f->axis, &borrowed) ||
          (parts < size && !add_part(c, t, d, size / parts, &f->remainder, &borrowed)))
        return om_fail(error, "its tensors have more than %d different sizes, which is the limit",
                       OM_MAX_AXES);
      if (f->axis && !f->mixed && c->tensors[t].access == OM_READ) {
        *candidates |= 1U << (f->axis - 1);
        s->x->gauges[f->axis - 1] = (typeof(*s->x->gauges)){t, d, size};
      }
    }
  for (int i = 0; i < node_count(s->x); i++)
    for (int d = 0; d < node_in(s->x, i)->rank; d++) {
      const family *f = family_of(s, i, d);
      s->x->facts[i].axes[d] = f->axis - 1;
      *candidates &= f->axis && f->mixed ? ~(1U << (f->axis - 1)) : ~0U;
      c->summed |= f->axis && f->summed ? 1U << (f->axis - 1) : 0;
      c->placed |= f->axis && f->counted ? 1U << (f->axis - 1) : 0;
    }
  *candidates &= ~borrowed;
  return true;
}

static om_axis_set axes_in(const om_expansion *x, int index) {
  om_axis_set axes = 0;
  for (int d = 0; d < node_in(x, index)->rank; d++)
    axes |= x->facts[index].axes[d] >= 0 ? 1U << x->facts[index].axes[d] : 0;
  return axes;
}

/* Sums can go on from tile to tile if each takes all of these axes at once, and nothing that comes
 * of one has any of them again. Marks the nodes that do. */
static bool sums_in_parts(const om_expansion *x, om_axis_set axes) {
  g_autofree bool *after = g_new0(bool, node_count(x));
  for (int i = 0; i < node_count(x); i++) {
    om_axis_set before = 0, kept = axes_in(x, i) & axes;
    FOR_EACH_SOURCE(source, node_in(x, i)) {
      before |= axes_in(x, source) & axes;
      after[i] |= after[source];
    }
    x->facts[i].goes_on = is_needed(x, i) && before & ~kept;
    if (x->facts[i].goes_on && (before != axes || after[i] || !om_node_contracts(node_in(x, i))))
      return false;
    after[i] |= x->facts[i].goes_on;
    if (after[i] && kept && is_needed(x, i))
      return false;
  }
  return true;
}

static int64_t size_along(const om_case *c, om_axis_set axes) {
  int64_t size = 1;
  for (int axis = 0; axis < c->axis_count; axis++)
    size *= axes >> axis & 1 ? c->axes[axis].extent : 1;
  return size;
}

/* The axes of one of the sums, whichever leaves the smallest tiles. */
static om_axis_set choose_summed(const om_case *c, om_axis_set among) {
  const om_expansion *x = c->expansion;
  om_axis_set best = 0;
  for (int i = 0; i < node_count(x); i++) {
    if (!x->facts[i].computed || !om_node_contracts(node_in(x, i)))
      continue;
    om_axis_set axes = axes_in(x, node_in(x, i)->operands[0]) & ~axes_in(x, i) & among;
    if (size_along(c, axes) > size_along(c, best) && sums_in_parts(x, axes))
      best = axes;
  }
  return best;
}

/* Whether the reference can take one place of the free axes in one go. */
static bool is_small_across(const om_case *c) {
  om_tensor least[OM_MAX_TENSORS];
  memcpy(least, c->tensors, sizeof least);
  for (int axis = 0; axis < c->axis_count; axis++)
    if (c->expansion->cut >> axis & 1)
      least[c->expansion->gauges[axis].tensor].dims[c->expansion->gauges[axis].dimension] /=
          c->axes[axis].extent;
  return om_expansion_load(c->expansion, least).flops <= OM_FLOPS_TO_AN_ELEMENT * OM_TILE_ELEMENTS;
}

bool find_axes(om_case *c, GError **error) {
  om_expansion *x = c->expansion;
  g_autofree family *families = g_new(family, (size_t)node_count(x) * OM_MAX_RANK);
  study s = {c, x, families};
  om_axis_set candidates = 0;
  find_families(&s);
  if (!name_axes(&s, &candidates, error))
    return false;
  om_axis_set summable = candidates & c->summed & ~c->placed;
  x->cut = candidates & ~c->summed;
  c->free = x->cut & ~c->placed;
  c->placed &= x->cut;
  c->summed = is_small_across(c) ? 0 : choose_summed(c, summable);
  sums_in_parts(x, c->summed);
  x->cut |= c->summed;
  return true;
}
