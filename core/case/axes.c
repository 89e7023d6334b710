#include "core/case/axes.h"

#include "core/case/value.h"
#include "core/definition/expansion.h"

G_STATIC_ASSERT((int)OM_MAX_AXES + 2 <= (int)OM_VIEW_RANK);

/* What one of a tensor's dimensions is named. `outer` is NULL unless two axes share it. */
typedef struct {
  const om_axis_rule *outer, *rule;
  int from_end;
} name;

/* Gives the list's entries with each om_times worked in, and returns their number. */
static int read_list(const om_axis_list list, name *entries) {
  int count = 0;
  for (int i = 0; i < OM_LONGEST_AXIS_LIST && list[i]; i++)
    if (list[i] == &om_times)
      entries[count - 1] = (name){entries[count - 1].rule, list[++i]};
    else
      entries[count++] = (name){NULL, list[i]};
  return count;
}

static void name_dimensions(const om_case *c, int index, name *names) {
  if (om_is_grid(c->rules[index]))
    return;
  name entries[OM_LONGEST_AXIS_LIST];
  int count = read_list(c->rules[index]->axes[0] ? c->rules[index]->axes : c->op->axes, entries);
  int rank = c->tensors[index].rank, runs = 0;
  for (int i = 0; i < count; i++)
    runs += entries[i].rule->kind != OM_ONE_AXIS;
  int first_run = runs > 1 ? (int)om_case_number(c, "axis", rank - 1) : 0;
  int last_run = rank - first_run - (count - runs);
  for (int i = count - 1, dimension = rank; dimension > 0 && i >= 0; i--) {
    bool is_run = entries[i].rule->kind != OM_ONE_AXIS;
    int length = !is_run ? 1 : i == 0 && runs > 1 ? first_run : last_run;
    for (; entries[i].from_end < length; entries[i].from_end++)
      names[--dimension] = entries[i];
  }
}

int om_axis_like(const om_case *c, const om_axis *axis) {
  for (int i = 0; i < c->axis_count; i++)
    if (c->axes[i].rule == axis->rule && c->axes[i].from_end == axis->from_end)
      return i;
  return -1;
}

static int add_axis(om_case *c, om_axis axis) {
  g_assert(c->axis_count < OM_MAX_AXES);
  c->axes[c->axis_count] = axis;
  return c->axis_count++;
}

static int axis_named(om_case *c, const om_axis_rule *rule, int from_end) {
  om_axis axis = {rule, from_end};
  int found = om_axis_like(c, &axis);
  return found >= 0 ? found : add_axis(c, axis);
}

/* An axis that has a dimension to itself is as long as its longest. One that shares a dimension has
 * what the other leaves, once that is known. */
static void learn_extents(om_case *c, name n, int64_t size, int64_t least_shared) {
  int64_t *inner = &c->axes[axis_named(c, n.rule, n.from_end)].extent;
  int64_t *outer = n.outer ? &c->axes[axis_named(c, n.outer, 0)].extent : NULL;
  if (!outer)
    *inner = MAX(*inner, size);
  else if (size < least_shared)
    return;
  else if (*inner && !*outer)
    *outer = size / *inner;
  else if (*outer && !*inner)
    *inner = size / *outer;
}

static void add_part(om_tensor_axes *axes, int axis, int dimension) {
  axes->set |= 1U << axis;
  axes->parts[axes->count].axis = axis;
  axes->parts[axes->count++].dimension = dimension;
}

/* Returns the axes on whose size the tensor disagrees with the others. */
static om_axis_set place_axes(om_case *c, int index, const name *names) {
  om_axis_set disputed = 0;
  for (int dimension = 0; dimension < c->tensors[index].rank; dimension++) {
    name n = names[dimension];
    int axis = axis_named(c, n.rule, n.from_end);
    int64_t size = c->tensors[index].dims[dimension];
    if (n.outer && size == 1 && c->op->broadcasts &&
        c->axes[axis].extent * c->axes[axis_named(c, n.outer, 0)].extent > 1)
      continue;
    if (n.outer) {
      add_part(&c->axes_of[index], axis_named(c, n.outer, 0), dimension);
    } else if (size != c->axes[axis].extent) {
      disputed |= c->op->broadcasts ? 0 : 1U << axis;
      if (size == 1)
        continue;
      /* It gets an axis of its own, which other tensors of its size share. */
      om_axis own = {n.rule, n.from_end + OM_MAX_RANK, size};
      axis = om_axis_like(c, &own) >= 0 ? om_axis_like(c, &own) : add_axis(c, own);
      disputed |= 1U << axis;
    }
    add_part(&c->axes_of[index], axis, dimension);
  }
  return disputed;
}

static om_axis_set axes_of_uneven_lists(const om_case *c) {
  om_axis_set axes = 0;
  for (int i = 0; c->op->keys[i]; i++)
    if (c->op->keys[i]->along && !om_value_is_uniform(&c->values[i]))
      axes |= om_axes_named(c, (om_axis_list){c->op->keys[i]->along});
  return axes;
}

void om_resolve_axes(om_case *c) {
  name names[OM_MAX_TENSORS][OM_MAX_RANK] = {0};
  for (int i = 0; i < c->tensor_count; i++)
    name_dimensions(c, i, names[i]);
  /* Convolution's input channels give its groups, and those its output channels. A size of 1 is
   * heard last, since it may only be broadcast. */
  for (int pass = 0; pass < 6; pass++)
    for (int i = 0; i < c->tensor_count; i++)
      for (int dimension = 0; dimension < c->tensors[i].rank && !om_is_grid(c->rules[i]);
           dimension++)
        learn_extents(c, names[i][dimension], c->tensors[i].dims[dimension], pass < 3 ? 2 : 1);
  om_axis_set disputed = 0;
  for (int i = 0; i < c->tensor_count; i++)
    disputed |= om_is_grid(c->rules[i]) ? 0 : place_axes(c, i, names[i]);
  c->placed = om_axes_named(c, c->op->placed) | axes_of_uneven_lists(c);
  c->free = om_axes_named(c, c->op->free) & ~disputed & ~c->placed;
  om_axis_set summed = om_axes_named(c, c->op->summed) & ~c->free;
  double elements = 0; /* at one place of the free axes */
  for (int i = 0; i < c->tensor_count; i++)
    elements += (double)om_axes_size(c, c->axes_of[i].set & ~c->free);
  c->summed = elements > OM_TILE_ELEMENTS ? summed : 0;
}

om_axis_set om_axes_named(const om_case *c, const om_axis_list names) {
  om_axis_set axes = 0;
  for (int i = 0; i < OM_LONGEST_AXIS_LIST && names[i]; i++)
    for (int axis = 0; axis < c->axis_count; axis++)
      axes |= c->axes[axis].rule == names[i] ? 1U << axis : 0;
  return axes;
}

int64_t om_axes_size(const om_case *c, om_axis_set axes) {
  int64_t size = 1;
  for (int axis = 0; axis < c->axis_count; axis++)
    size *= axes >> axis & 1 ? c->axes[axis].extent : 1;
  return size;
}

om_view om_view_by_axes(const om_case *c, int index, const om_view *view) {
  om_view out = {view->data, view->dtype, c->axis_count, .skips = view->skips};
  for (int axis = 0; axis < c->axis_count; axis++)
    out.dims[axis] = 1;
  const om_tensor_axes *own = &c->axes_of[index];
  int64_t strides[OM_MAX_RANK];
  memcpy(strides, view->strides, sizeof strides);
  for (int i = own->count - 1; i >= 0; i--) {
    int axis = own->parts[i].axis, dimension = own->parts[i].dimension;
    out.dims[axis] = c->axes[axis].extent;
    out.strides[axis] = strides[dimension];
    strides[dimension] *= out.dims[axis];
  }
  return out;
}

int om_case_reductions(const om_case *c, om_reduction reductions[static OM_MAX_REDUCTIONS]) {
  if (c->expansion)
    return om_expansion_reductions(c->expansion, reductions);
  int count = 0;
  for (const om_reduction_rule *rule = c->op->reductions; rule && rule->tensor; rule++)
    if (!rule->suits || rule->suits(c)) {
      int tensor = om_case_tensor(c, rule->tensor);
      reductions[count++] = (om_reduction){
          rule, tensor, om_axes_named(c, rule->along) & c->axes_of[tensor].set & ~c->free};
    }
  return count;
}
