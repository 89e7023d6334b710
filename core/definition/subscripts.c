/* x[...], as NumPy has it. */
#include <inttypes.h>

#include "core/definition/builder.h"

typedef struct {
  int64_t start, count, step;
} span;

static int64_t integer_in(builder *b, item a) {
  if (a.kind != NUMBER || a.number != rint(a.number) || fabs(a.number) > OM_MOST_ELEMENTS)
    builder_fail(b, "a subscript takes whole numbers; // divides to one");
  return b->error ? 1 : (int64_t)a.number;
}

static span span_of(builder *b, const expression *range, const item *slots, int64_t length) {
  int64_t step = range->parts[2] ? integer_in(b, evaluate(b, range->parts[2], slots)) : 1;
  if (!step)
    step = integer_in(b, builder_fail(b, "a slice's step cannot be 0"));
  int64_t least = step > 0 ? 0 : -1, most = step > 0 ? length : length - 1;
  int64_t ends[] = {step > 0 ? least : most, step > 0 ? most : least};
  for (int i = 0; i < 2; i++)
    if (range->parts[i]) {
      int64_t given = integer_in(b, evaluate(b, range->parts[i], slots));
      ends[i] = CLAMP(given + (given < 0 ? length : 0), least, most);
    }
  return (span){ends[0], MAX(0, (ends[1] - ends[0] + step - (step > 0 ? 1 : -1)) / step), step};
}

static int64_t place_in(builder *b, item index, int64_t length) {
  int64_t place = integer_in(b, index);
  if (place < -length || place >= length)
    builder_fail(b, "index %" PRId64 " is outside a length of %" PRId64, place, length);
  return b->error ? 0 : place + (place < 0 ? length : 0);
}

static item index_list(builder *b, item list, const expression *e, const item *slots) {
  if (e->count > 2 || e->parts[1]->kind == ELLIPSIS)
    return builder_fail(b, "a list takes one subscript");
  if (e->parts[1]->kind != RANGE)
    return whole_number(list.list[place_in(b, evaluate(b, e->parts[1], slots), list.count)]);
  span s = span_of(b, e->parts[1], slots, list.count);
  item part = {INTEGERS, .count = (int)s.count};
  for (int i = 0; i < part.count; i++)
    part.list[i] = list.list[s.start + i * s.step];
  return part;
}

static item sliced(builder *b, item x, int axis, span s) {
  return CALL_BUILT_IN(b, "slice", x, whole_number(axis), whole_number(s.start),
                       whole_number(s.count), whole_number(s.step));
}

item evaluate_subscript(builder *b, const expression *e, const item *slots) {
  item x = evaluate(b, e->parts[0], slots);
  if (x.kind == INTEGERS)
    return index_list(b, x, e, slots);
  om_node whole = shape_of(b, x);
  int spare = whole.rank, axis = 0, tensors = 0, first_pick = 0, picks = 0;
  for (int i = 1; i < e->count; i++)
    spare -= e->parts[i]->kind != ELLIPSIS && e->parts[i]->kind != NONE_LITERAL;
  if (spare < 0)
    return builder_fail(b, "%s has too few axes for its subscript", spell_shape(&whole).text);
  for (int i = 1; i < e->count && !b->error; i++) {
    const expression *part = e->parts[i];
    int64_t length = shape_of(b, x).dims[MIN(axis, OM_MAX_RANK - 1)];
    if (part->kind == ELLIPSIS) {
      axis += spare;
      spare = 0;
    } else if (part->kind == NONE_LITERAL) {
      item dims = CALL_BUILT_IN(b, "shape", x);
      memmove(dims.list + axis + 1, dims.list + axis, (dims.count++ - axis) * sizeof *dims.list);
      dims.list[axis++] = 1;
      x = CALL_BUILT_IN(b, "reshape", x, dims);
    } else if (part->kind == RANGE) {
      x = sliced(b, x, axis++, span_of(b, part, slots, length));
    } else {
      item index = evaluate(b, part, slots);
      first_pick = picks++ ? first_pick : i;
      tensors += index.kind == TENSOR;
      if (tensors > 1)
        return builder_fail(b, "a subscript takes one tensor of indices; see gather");
      if (tensors && i - first_pick >= picks)
        return builder_fail(b, "NumPy and PyTorch differ on the axes of this subscript; write "
                               "x[0][:, i] for x[0, :, i]");
      x = index.kind == TENSOR
              ? CALL_BUILT_IN(b, "take", x, index, whole_number(axis))
              : CALL_BUILT_IN(b, "squeeze",
                              sliced(b, x, axis, (span){place_in(b, index, length), 1, 1}),
                              whole_number(axis));
      axis += shape_of(b, index).rank;
    }
  }
  return x;
}
