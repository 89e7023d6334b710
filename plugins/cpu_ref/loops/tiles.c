#include "plugins/cpu_ref/loops/tiles.h"

void add_operand(operands *o, const om_tensor *tensor, int access, void *data) {
  o->tensors[o->count] = *tensor;
  o->tensors[o->count].access = access;
  o->data[o->count++] = data;
}

void name_operands(operands *o, const job *j, const char *const *names) {
  static const om_tensor absent = {.dtype = OM_F32, .rank = 1, .dims = {1}};
  for (; *names; names++) {
    const om_tensor *tensor = tensor_named(j, *names);
    add_operand(o, tensor ? tensor : &absent, tensor ? tensor->access : 0, data_named(j, *names));
  }
}

om_tensor dense_like(om_tensor tensor, int32_t dtype) {
  tensor.dtype = dtype;
  int64_t stride = 1;
  for (int axis = tensor.rank - 1; axis >= 0; stride *= tensor.dims[axis--])
    tensor.strides[axis] = stride;
  return tensor;
}

/* The axis along which some operand is dense, if that is not the last. */
static int transposed_axis(const operands *o) {
  int last = o->tensors->rank - 1;
  for (const om_tensor *t = o->tensors; t < o->tensors + o->count; t++)
    for (int axis = 0; t->strides[last] > 1 && axis < last; axis++)
      if (t->strides[axis] == 1)
        return axis;
  return -1;
}

void line_up(operands *o) {
  om_tensor *const first = o->tensors, *const end = first + o->count;
  for (om_tensor *t = first; t < end; t++) {
    while (t->rank < first->rank)
      insert_axis(t, 0, 1, 0);
    for (int axis = 0; axis < t->rank; axis++) {
      t->strides[axis] = t->dims[axis] > 1 ? t->strides[axis] : 0;
      t->dims[axis] = first->dims[axis];
    }
  }
  simplify_axes(first, o->count);
  int across = transposed_axis(o);
  for (om_tensor *t = first; t < end; t++)
    if (t->rank == 1)
      insert_axis(t, 0, 1, 0);
    else if (across >= 0)
      move_axis(t, across, t->rank - 2);
}

int threads_for(int64_t elements, int most) {
  enum { ELEMENTS_WORTH_A_THREAD = 8192 };
  return (int)larger(1, smaller(most, elements / ELEMENTS_WORTH_A_THREAD));
}

int axis_to_share(const operands *o, int operand, int threads) {
  const om_tensor *t = &o->tensors[operand];
  int longest = -1;
  for (int axis = 0; axis < t->rank; axis++) {
    int64_t size = t->dims[axis];
    if (!t->strides[axis])
      continue;
    if (size % threads == 0 || size >= 8 * threads)
      return axis;
    longest = longest < 0 || size > t->dims[longest] ? axis : longest;
  }
  return longest;
}

cursor cursor_over(const operands *o, int axis, int part, int parts) {
  enum { LONG_ROW = 256, SIDE = 64, LINE = 16 };
  const om_tensor *shape = o->tensors;
  int last = shape->rank - 1;
  cursor c = {o};
  memcpy(c.end, shape->dims, sizeof c.end);
  if (axis >= 0) { /* two threads should not write to one cache line */
    int64_t size = shape->dims[axis], unit = axis == last ? LINE : 1;
    c.first[axis] = share(size / unit, part, parts) * unit;
    c.end[axis] = part + 1 == parts ? size : share(size / unit, part + 1, parts) * unit;
  }
  memcpy(c.at, c.first, sizeof c.at);
  bool transposes = transposed_axis(o) >= 0;
  c.most_columns = larger(1, smaller(c.end[last] - c.first[last], transposes ? SIDE : TILE_SIZE));
  c.most_rows = c.most_columns >= LONG_ROW ? 1 : TILE_SIZE / c.most_columns;
  c.most_rows -= transposes ? c.most_rows % LINE : 0;
  return c;
}

bool next_tile(cursor *c) {
  int last = c->o->tensors->rank - 1;
  for (int axis = 0; !c->rows && axis <= last; axis++)
    if (c->first[axis] == c->end[axis])
      return false;
  for (int axis = last; c->rows; axis--) {
    if (axis < 0)
      return false;
    c->at[axis] += axis == last ? c->columns : axis == last - 1 ? c->rows : 1;
    if (c->at[axis] < c->end[axis])
      break;
    c->at[axis] = c->first[axis];
  }
  c->columns = smaller(c->most_columns, c->end[last] - c->at[last]);
  c->rows = smaller(c->most_rows, c->end[last - 1] - c->at[last - 1]);
  return true;
}

tile tile_of(const cursor *c, int operand) {
  const om_tensor *t = &c->o->tensors[operand];
  int64_t start = 0;
  for (int axis = 0; axis < t->rank; axis++)
    start += c->at[axis] * t->strides[axis];
  return (tile){t->dtype,   c->o->data[operand],     start,  t->strides[t->rank - 1],
                c->columns, t->strides[t->rank - 2], c->rows};
}
