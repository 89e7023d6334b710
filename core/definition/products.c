/* The shapes of matrix products and convolutions. */
#include <inttypes.h>

#include "core/base/text.h"
#include "core/definition/builder.h"

item build_product(builder *b, const om_function *f, item *a) {
  om_node left = shape_of(b, a[0]), right = shape_of(b, a[1]);
  if (left.rank < 2 || right.rank < 2)
    return builder_fail(b, "@ multiplies matrices; one number is multiplied with *");
  if (left.dims[left.rank - 1] != right.dims[right.rank - 2])
    return builder_fail(b, "%s has %" PRId64 " columns but %s has %" PRId64 " rows",
                        spell_shape(&left).text, left.dims[left.rank - 1], spell_shape(&right).text,
                        right.dims[right.rank - 2]);
  for (int back = 3; back <= MIN(left.rank, right.rank); back++) {
    int64_t one = left.dims[left.rank - back], other = right.dims[right.rank - back];
    if (one != other && one != 1 && other != 1)
      return builder_fail(b, "the batches of %s and %s do not broadcast", spell_shape(&left).text,
                          spell_shape(&right).text);
  }
  left.dims[left.rank - 1] = right.dims[right.rank - 2] = 1;
  om_node node = broadcast(b, left, right);
  node.dtype = OM_F32;
  return add_call(b, node, f, a);
}

/* The arguments of all three passes. The last is conv_wgrad's kernel, or what conv_dgrad's result
 * has past its last window. */
enum { STRIDE = 2, PAD, PAD_END, DILATION, GROUPS, LAST };

static void settle_lists(builder *b, const om_function *f, item *a, int axes) {
  for (int i = STRIDE; i < f->parameter_count; i++) {
    a[i] = i == GROUPS ? a[i] : for_each_of(b, a[i], axes, f->parameters[i].name);
    for (int axis = 0; axis < MAX(a[i].count, 1); axis++) {
      double value = i == GROUPS ? a[i].number : (double)a[i].list[axis];
      if (value < (i == STRIDE || i == DILATION || i == GROUPS) || value > INT32_MAX)
        builder_fail(b, "%s cannot have %s=%.0f", b->calling, f->parameters[i].name, value);
    }
  }
}

/* A double, since it may overflow. */
static double span_of(const item *a, const om_node *w, int axis) {
  return (double)(w->dims[2 + axis] - 1) * (double)a[DILATION].list[axis] + 1;
}

static int64_t padding_of(const item *a, int axis) {
  return a[PAD].list[axis] + a[PAD_END].list[axis];
}

static om_node forward_shape(builder *b, const item *a, om_node x, om_node w) {
  om_node y = x;
  if ((double)x.dims[1] != a[GROUPS].number * (double)w.dims[1] ||
      w.dims[0] % (int64_t)a[GROUPS].number)
    builder_fail(b, "the channels of %s do not fit filters of %s in %.0f group%s",
                 spell_shape(&x).text, spell_shape(&w).text, a[GROUPS].number,
                 om_plural(a[GROUPS].number));
  y.dims[1] = w.dims[0];
  for (int axis = 0; axis < x.rank - 2; axis++) {
    double room = (double)(x.dims[2 + axis] + padding_of(a, axis)) - span_of(a, &w, axis);
    if (room < 0)
      builder_fail(b, "filters of %s are larger than %s with its padding", spell_shape(&w).text,
                   spell_shape(&x).text);
    y.dims[2 + axis] = (int64_t)fmax(room, 0) / a[STRIDE].list[axis] + 1;
  }
  return y;
}

static om_node transposed_shape(builder *b, const item *a, om_node y, om_node w) {
  om_node x = y;
  if (y.dims[1] != w.dims[0] || w.dims[0] % (int64_t)a[GROUPS].number)
    builder_fail(b, "the channels of %s do not fit transposed filters of %s in %.0f group%s",
                 spell_shape(&y).text, spell_shape(&w).text, a[GROUPS].number,
                 om_plural(a[GROUPS].number));
  x.dims[1] = b->error ? 1 : w.dims[1] * (int64_t)a[GROUPS].number;
  for (int axis = 0; axis < y.rank - 2; axis++) {
    if (a[LAST].list[axis] >= a[STRIDE].list[axis])
      builder_fail(b, "output_pad must be less than the stride");
    double size = (double)(y.dims[2 + axis] - 1) * (double)a[STRIDE].list[axis] +
                  span_of(a, &w, axis) + (double)(a[LAST].list[axis] - padding_of(a, axis));
    x.dims[2 + axis] = (int64_t)fmin(size, 2 * OM_MOST_ELEMENTS);
  }
  return x;
}

item build_convolution(builder *b, const om_function *f, item *a) {
  om_node image = shape_of(b, a[0]), other = shape_of(b, a[1]), node = image;
  if (image.rank != other.rank || image.rank < 3 || image.rank > 5)
    return builder_fail(b, "a convolution takes two tensors of 3, 4 or 5 axes each, not %s and %s",
                        spell_shape(&image).text, spell_shape(&other).text);
  settle_lists(b, f, a, image.rank - 2);
  if (b->error)
    return (item){NOTHING};
  if (om_same(f->name, "conv_wgrad")) {
    node.dims[0] = other.dims[1];
    node.dims[1] = image.dims[1] / (int64_t)a[GROUPS].number;
    memcpy(node.dims + 2, a[LAST].list, (node.rank - 2) * sizeof *node.dims);
  } else {
    node = (om_same(f->name, "conv_fwd") ? forward_shape : transposed_shape)(b, a, image, other);
  }
  node.dtype = OM_F32;
  return add_call(b, node, f, a);
}

item find_left_over(builder *b, const om_function *f G_GNUC_UNUSED, item *a) {
  om_node x = shape_of(b, a[0]), w = shape_of(b, a[1]);
  item left = a[STRIDE];
  for (int axis = 0; axis < left.count; axis++)
    left.list[axis] = (x.dims[2 + axis] + padding_of(a, axis) - (int64_t)span_of(a, &w, axis)) %
                      a[STRIDE].list[axis];
  return left;
}
