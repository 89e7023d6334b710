/* The built-in functions of shapes and lists, which need no node of their own. */
#include "core/base/text.h"
#include "core/definition/builder.h"

int axis_of(builder *b, const om_node *node, item axis) {
  if (axis.kind != NUMBER)
    builder_fail(b, "%s takes one axis", b->calling);
  else if (axis.number < -node->rank || axis.number >= node->rank)
    builder_fail(b, "%s has no axis %.0f", spell_shape(node).text, axis.number);
  return b->error ? 0 : (int)axis.number + (axis.number < 0 ? node->rank : 0);
}

item for_each_of(builder *b, item values, int count, const char *what) {
  if (values.kind == INTEGERS && values.count == count)
    return values;
  if (values.kind != NUMBER)
    builder_fail(b, "%s needs one %s, or %d", b->calling, what, count);
  item all = {INTEGERS, .count = count};
  for (int i = 0; i < count; i++)
    all.list[i] = (int64_t)values.number;
  return all;
}

static item shape(builder *b, item *a) {
  om_node x = shape_of(b, a[0]);
  return integers_item(x.dims, x.rank);
}

static item ndim(builder *b, item *a) {
  return whole_number(shape_of(b, a[0]).rank);
}

static item size(builder *b, item *a) {
  om_node x = shape_of(b, a[0]);
  if (a[1].kind != INTEGERS)
    return whole_number(a[1].kind == NUMBER ? x.dims[axis_of(b, &x, a[1])]
                                            : om_node_element_count(&x));
  item product = whole_number(1);
  for (int i = 0; i < a[1].count; i++)
    product.number *= (double)x.dims[axis_of(b, &x, whole_number(a[1].list[i]))];
  return product;
}

static item axis(builder *b, item *a) {
  om_node x = shape_of(b, a[0]);
  return whole_number(axis_of(b, &x, a[1]));
}

static item axes_from(builder *b, item *a) {
  om_node x = shape_of(b, a[0]);
  item axes = {INTEGERS};
  for (int at = axis_of(b, &x, a[1]); at < x.rank; at++)
    axes.list[axes.count++] = at;
  return axes;
}

static item ones(builder *b, item *a) {
  return for_each_of(b, whole_number(1), (int)CLAMP(a[0].number, 0, OM_MAX_RANK), "");
}

static item at(builder *b, item *a) {
  return whole_number(
      for_each_of(b, a[0], (int)a[2].number, "size for its windows").list[(int)a[1].number]);
}

static item count_of(builder *b G_GNUC_UNUSED, item *a) {
  item product = a->kind == NUMBER ? *a : whole_number(1);
  for (int i = 0; i < a->count; i++)
    product.number *= (double)a->list[i];
  return product;
}

static item inverse(builder *b G_GNUC_UNUSED, item *a) {
  item back = *a;
  for (int i = 0; i < a->count; i++)
    back.list[a->list[i]] = i;
  return back;
}

static item swapped(builder *b, item *a) {
  om_node x = shape_of(b, a[0]);
  item axes = axes_from(b, (item[]){a[0], whole_number(0)});
  int first = axis_of(b, &x, a[1]), second = axis_of(b, &x, a[2]);
  axes.list[first] = second;
  axes.list[second] = first;
  return axes;
}

static item is(builder *b G_GNUC_UNUSED, item *a) {
  return whole_number(a[0].kind == NUMBER && a[0].number == a[1].number);
}

/* The third argument is the tensor that it speaks of. */
static item require(builder *b, item *a) {
  static const char *const causes[][2] = {
      {"kernel", "needs a stride above 0, padding of at most half its kernel, and a window within"},
      {"groups", "needs groups that divide the channels of"},
      {"rank", "needs 3 to 5 axes, not"},
      {"heads", "needs q, k and v of 4 axes, and k's heads to divide those of"},
      {"each", "needs a tensor with a value for each channel of"},
      {"one", "needs an axis of size 1 in"}};
  om_node x = shape_of(b, a[2]);
  for (size_t i = 0; a[0].number == 0 && i < G_N_ELEMENTS(causes); i++)
    if (om_same(a[1].word, causes[i][0]))
      builder_fail(b, "%s %s %s", b->calling, causes[i][1], spell_shape(&x).text);
  return a[0];
}

static item cat(builder *b, item *a) {
  if (a[0].kind != TENSORS)
    return builder_fail(b, "%s takes a list of tensors, as in %s([a, b], -1)", b->calling,
                        b->calling);
  item all = tensor_item((int)a[0].list[0]);
  for (int i = 1; i < a[0].count; i++)
    all = CALL_BUILT_IN(b, "join", all, tensor_item((int)a[0].list[i]), a[1]);
  return all;
}

static item stack(builder *b, item *a) {
  for (int i = 0; a[0].kind == TENSORS && i < a[0].count; i++)
    a[0].list[i] = CALL_BUILT_IN(b, "unsqueeze", tensor_item((int)a[0].list[i]), a[1]).node;
  return cat(b, a);
}

bool run_list_function(builder *b, const char *name, item *arguments, item *result) {
  static const struct {
    const char *name;
    item (*run)(builder *b, item *arguments);
  } functions[] = {{"shape", shape}, {"ndim", ndim},        {"size", size},
                   {"_axis", axis},  {"_axes", axes_from},  {"_ones", ones},
                   {"_at", at},      {"_count", count_of},  {"_inverse", inverse},
                   {"_is", is},      {"_swapped", swapped}, {"_require", require},
                   {"cat", cat},     {"stack", stack}};
  for (size_t i = 0; i < G_N_ELEMENTS(functions); i++)
    if (om_same(functions[i].name, name)) {
      *result = functions[i].run(b, arguments);
      return true;
    }
  return false;
}
