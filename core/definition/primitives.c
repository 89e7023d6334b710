/* The shape and the type of each primitive's result. */
#include "core/base/text.h"
#include "core/definition/builder.h"
#include "core/graph/formulas.h"
#include "core/tensor/types.h"

om_node broadcast(builder *b, om_node a, om_node other) {
  om_node both = a.rank >= other.rank ? a : other;
  const om_node *shorter = a.rank >= other.rank ? &other : &a;
  for (int axis = 0; axis < shorter->rank; axis++) {
    int64_t size = shorter->dims[axis], *own = &both.dims[both.rank - shorter->rank + axis];
    if (size != *own && size != 1 && *own != 1)
      builder_fail(b, "%s and %s do not broadcast", spell_shape(&a).text, spell_shape(&other).text);
    *own = MAX(*own, size);
  }
  both.dtype = a.dtype == other.dtype ? a.dtype : OM_F32;
  return both;
}

/* A kernel may work it out in floats, so the result keeps the errors of doing so. */
static item fold(builder *b, const om_formula *formula, const item *a, bool whole) {
  rounding single = {0x1p-24, 0, INFINITY}, none = {0, 0, INFINITY};
  arithmetic m = {.step = whole ? none : single};
  estimate operands[3];
  for (int i = 0; i < formula->operands; i++)
    operands[i] =
        (estimate){a[i].number, 0,
                   formula->kind == OM_GIVES_TRUTH || !isfinite(a[i].number)
                       ? 0
                       : fmax(constant(&m, a[i].number).error, a[i].roundings * m.step.unit)};
  estimate result = om_formula_apply(formula, &m, operands);
  if (is_unknown(result) || isnan(result.value))
    return builder_fail(b, "%s of these keys and numbers is no number", formula->name);
  bool divides = om_same(formula->name, "div") || om_same(formula->name, "pow");
  whole |= divides && a[0].whole && a[1].whole && result.value == rint(result.value);
  whole |= formula->kind == OM_KEEPS_INTEGERS &&
           (formula->operands == 1 || om_same(formula->name, "floordiv"));
  whole &= fabs(result.value) <= 0x1p53;
  return (item){NUMBER, whole, result.value, whole ? 0 : error_of(result) / single.unit};
}

static item build_formula(builder *b, const om_function *f, const item *a) {
  const om_formula *formula = om_formula_named(f->name);
  bool tests = om_same(f->name, "eq") || om_same(f->name, "ne");
  if (tests && (a[0].kind == WORD || a[1].kind == WORD || !a[0].kind || !a[1].kind))
    return whole_number((a[0].kind == a[1].kind && om_same(a[0].word, a[1].word)) ==
                        om_same(f->name, "eq"));
  om_node node = blank_node("", OM_I64, 0, NULL);
  bool numbers = true;
  for (int i = 0; i < formula->operands; i++) {
    om_node operand = shape_of(b, a[i]);
    operand.dtype = !i && om_same(f->name, "where") ? OM_I64 : operand.dtype;
    node = broadcast(b, node, operand);
    numbers &= a[i].kind == NUMBER;
  }
  node.dtype = formula->kind == OM_GIVES_REALS   ? OM_F32
               : formula->kind == OM_GIVES_TRUTH ? OM_I64
                                                 : node.dtype;
  return numbers ? fold(b, formula, a, node.dtype == OM_I64) : add_call(b, node, f, a);
}

static item build_cast(builder *b, const om_function *f G_GNUC_UNUSED, item *a) {
  return stored_in(b, a[0],
                   om_same(a[1].word, "dtype") ? OM_THE_CASES_TYPE : om_type_named(a[1].word));
}

static int64_t one_size(builder *b, item a) {
  if (a.kind != NUMBER)
    builder_fail(b, "%s takes one size", b->calling);
  return (int64_t)a.number;
}

static item build_iota(builder *b, const om_function *f, item *a) {
  return add_call(b, blank_node("", OM_I64, 1, &(int64_t){one_size(b, *a)}), f, a);
}

/* Makes a list of the argument too. */
static om_node shaped_as(builder *b, om_node x, item *sizes) {
  *sizes = for_each_of(b, *sizes, sizes->kind == INTEGERS ? sizes->count : 1, "size");
  if (sizes->count > OM_MAX_RANK)
    builder_fail(b, "a value may have at most %d axes", OM_MAX_RANK);
  return blank_node("", x.dtype, MIN(sizes->count, OM_MAX_RANK), sizes->list);
}

static bool same_shape(const om_node *a, const om_node *b) {
  return a->rank == b->rank && memcmp(a->dims, b->dims, sizeof a->dims) == 0;
}

/* The shape is the node's own, and no key. */
static item add_reshaped(builder *b, const om_function *f, item x, om_node node) {
  om_node before = shape_of(b, x);
  return same_shape(&before, &node) ? x : add_call(b, node, f, (item[]){x, {NOTHING}});
}

static item build_reshape(builder *b, const om_function *f, item *a) {
  om_node x = shape_of(b, a[0]), asked = shaped_as(b, x, &a[1]), node = asked;
  double rest = (double)om_node_element_count(&x);
  int open = -1;
  for (int axis = 0; axis < node.rank; axis++)
    if (node.dims[axis] == -1 && open < 0)
      open = axis;
    else
      rest = node.dims[axis] > 0 && fmod(rest, (double)node.dims[axis]) == 0
                 ? rest / (double)node.dims[axis]
                 : NAN;
  if (open < 0 ? rest != 1 : isnan(rest))
    return builder_fail(b, "%s cannot take the shape %s", spell_shape(&x).text,
                        spell_shape(&asked).text);
  if (open >= 0)
    node.dims[open] = (int64_t)rest;
  return add_reshaped(b, f, a[0], node);
}

static item build_expand(builder *b, const om_function *f, item *a) {
  om_node x = shape_of(b, a[0]), node = shaped_as(b, x, &a[1]), both = broadcast(b, x, node);
  if (!same_shape(&both, &node))
    builder_fail(b, "%s does not broadcast to %s", spell_shape(&x).text, spell_shape(&node).text);
  return add_reshaped(b, f, a[0], node);
}

/* Leaves a list of distinct axes, none negative, and gives a bit for each. */
static unsigned settle_axes(builder *b, const om_node *x, item *axes) {
  *axes = axes->kind == NOTHING
              ? (item){INTEGERS, .count = x->rank, .list = {0, 1, 2, 3, 4, 5, 6, 7}}
              : for_each_of(b, *axes, axes->kind == NUMBER ? 1 : axes->count, "");
  unsigned set = 0;
  for (int i = 0; i < axes->count; i++) {
    int axis = axis_of(b, x, whole_number(axes->list[i]));
    if (set >> axis & 1)
      builder_fail(b, "axis %d is given twice", axis);
    set |= 1U << axis;
    axes->list[i] = axis;
  }
  return set;
}

static item build_permute(builder *b, const om_function *f, item *a) {
  om_node x = shape_of(b, a[0]), node = x;
  if (settle_axes(b, &x, &a[1]) != (1U << x.rank) - 1 || b->error)
    return builder_fail(b, "permute needs each of the axes of %s once", spell_shape(&x).text);
  for (int axis = 0; axis < x.rank; axis++)
    node.dims[axis] = x.dims[a[1].list[axis]];
  return add_call(b, node, f, a);
}

static int settle_axis(builder *b, const om_node *x, item *axis) {
  *axis = whole_number(axis_of(b, x, *axis));
  return (int)axis->number;
}

static item build_slice(builder *b, const om_function *f, item *a) {
  om_node node = shape_of(b, a[0]);
  int axis = settle_axis(b, &node, &a[1]);
  if (a[3].number == (double)node.dims[axis] && a[4].number == 1)
    return a[0];
  node.dims[axis] = (int64_t)a[3].number;
  return add_call(b, node, f, a);
}

static item build_join(builder *b, const om_function *f, item *a) {
  om_node first = shape_of(b, a[0]), second = shape_of(b, a[1]), node = first;
  int axis = settle_axis(b, &first, &a[2]);
  node.dims[axis] = second.dims[axis];
  if (!same_shape(&node, &second))
    return builder_fail(b, "%s and %s cannot be joined along axis %d", spell_shape(&first).text,
                        spell_shape(&second).text, axis);
  node.dims[axis] += first.dims[axis];
  node.dtype = first.dtype == second.dtype ? first.dtype : OM_F32;
  return add_call(b, node, f, a);
}

static item build_indexed(builder *b, const om_function *f, item *a) {
  om_node x = shape_of(b, a[0]), indices = shape_of(b, a[1]), lines = x;
  bool gathers = om_same(f->name, "gather");
  int axis = settle_axis(b, &x, &a[2]);
  if (indices.dtype != OM_I64)
    return builder_fail(b,
                        "indices must be whole numbers; an input of them is declared NAME: index");
  if (indices.rank != x.rank || (!gathers && indices.dims[axis] != x.dims[axis]))
    return builder_fail(b, "indices of shape %s do not fit %s", spell_shape(&indices).text,
                        spell_shape(&x).text);
  lines.dims[axis] = indices.dims[axis];
  om_node node = broadcast(b, lines, indices);
  node.dims[axis] = gathers ? node.dims[axis] : one_size(b, a[3]);
  return add_call(b, node, f, a);
}

static item build_sum(builder *b, const om_function *f, item *a) {
  om_node node = shape_of(b, a[0]);
  unsigned axes = settle_axes(b, &node, &a[1]);
  for (int axis = 0; axis < node.rank; axis++)
    node.dims[axis] = axes >> axis & 1 ? 1 : node.dims[axis];
  return axes ? add_call(b, node, f, a) : a[0];
}

/* One axis at a time. */
static item build_max(builder *b, const om_function *f, item *a) {
  om_node node = shape_of(b, a[0]);
  unsigned axes = settle_axes(b, &node, &a[1]);
  item most = a[0];
  for (int axis = OM_MAX_RANK - 1; axis >= 0; axis--)
    if (axes >> axis & 1) {
      node.dims[axis] = 1;
      most = add_call(b, node, f, (item[]){most, whole_number(axis)});
    }
  return most;
}

static item build_along(builder *b, const om_function *f, item *a) {
  om_node node = shape_of(b, a[0]);
  settle_axis(b, &node, &a[1]);
  node.dtype = om_same(f->name, "winners") ? OM_F32 : node.dtype;
  return add_call(b, node, f, a);
}

static item build_largest(builder *b, const om_function *f, item *a) {
  om_node node = shape_of(b, a[0]);
  int axis = settle_axis(b, &node, &a[2]);
  if (one_size(b, a[1]) > node.dims[axis])
    return builder_fail(b, "%s has fewer than %.0f along axis %d", spell_shape(&node).text,
                        a[1].number, axis);
  node.dims[axis] = one_size(b, a[1]);
  node.dtype = om_same(f->name, "argtopk") ? OM_I64 : node.dtype;
  return add_call(b, node, f, a);
}

item run_primitive(builder *b, const om_function *f, item *arguments) {
  static const struct {
    const char *name;
    item (*build)(builder *b, const om_function *f, item *arguments);
  } primitives[] = {{"cast", build_cast},
                    {"round_to", build_cast},
                    {"iota", build_iota},
                    {"reshape", build_reshape},
                    {"expand", build_expand},
                    {"permute", build_permute},
                    {"slice", build_slice},
                    {"join", build_join},
                    {"gather", build_indexed},
                    {"scatter", build_indexed},
                    {"sum", build_sum},
                    {"max", build_max},
                    {"winners", build_along},
                    {"cumsum", build_along},
                    {"largest", build_largest},
                    {"argtopk", build_largest},
                    {"product", build_product},
                    {"conv_fwd", build_convolution},
                    {"conv_dgrad", build_convolution},
                    {"conv_wgrad", build_convolution},
                    {"_left_over", find_left_over}};
  for (size_t i = 0; i < G_N_ELEMENTS(primitives); i++)
    if (om_same(primitives[i].name, f->name))
      return primitives[i].build(b, f, arguments);
  return build_formula(b, f, arguments);
}
