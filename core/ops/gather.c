/* Gathering along an axis, and its gradient, the scattered sum. Both pair a tensor that is indexed
 * with one that has the indices' shape. */
#include <inttypes.h>

#include "core/ops/catalogue.h"
#include "core/reference/pointers.h"

static const char *indexed_key(const om_case *c) {
  return c->op == &om_gather ? "x" : "y";
}

static const char *indices_key(const om_case *c) {
  return c->op == &om_gather ? "indices" : "x";
}

static bool check(const om_case *c, GError **error) {
  om_shape indexed = om_case_shape(c, indexed_key(c)), indices = om_case_shape(c, indices_key(c));
  if (indexed.rank != indices.rank)
    return om_fail(error, "%s has %d axes but %s has %d", indexed_key(c), indexed.rank,
                   indices_key(c), indices.rank);
  for (int axis = 0; axis < indexed.rank; axis++)
    if (axis != om_case_integer(c, "axis") && indices.dims[axis] > indexed.dims[axis])
      return om_fail(error, "%s is larger than %s along axis %d, and only axis=%" PRId64 " may be",
                     indices_key(c), indexed_key(c), axis, om_case_integer(c, "axis"));
  return true;
}

static om_work work(const om_case *c) {
  return om_work_per_element(c, 1);
}

static om_index_rule along_axis(const om_case *c) {
  return (om_index_rule){om_case_list(c, indexed_key(c))[om_case_integer(c, "axis")]};
}

static pointers pointers_along(const evaluation *e, const char *name) {
  int axis = (int)om_integer(e->problem, "axis");
  return pointers_into(e, name, axis, axis);
}

static void evaluate_gather(const evaluation *e) {
  pick(e, pointers_along(e, "x"), input_named(e, "x"), output_named(e, "y"));
}

static void evaluate_scatter_add(const evaluation *e) {
  if (!works_alone(e))
    return;
  pointers p = pointers_along(e, "y");
  const double *x = input_named(e, "x");
  output y = output_named(e, "y");
  int64_t count = om_element_count(y.tensor);
  bool integers = all_integers(x, p.count) && all_integers(y.old, count);
  sum *sums = zeroed(count, sizeof *sums);
  for (int64_t i = 0; i < count; i++)
    accumulate(&sums[i], exact(y.old[i]));
  for (int64_t i = 0; i < p.count; i++)
    accumulate(&sums[target_of(&p, i)], exact(x[i]));
  for (int64_t i = 0; i < count; i++) {
    sums[i].has_fractions = !integers;
    put(&y, i, sums[i].count == 1 ? exact(y.old[i]) : total_of_exact(&e->arithmetic, &sums[i]));
  }
  g_free(sums);
}

static const om_probe_rule probes[] = {
    {"integers", {{"x", OM_INTEGERS(1, 1)}, {"y", OM_INTEGERS(3, 1)}}},
    {"one index", {{"x", OM_UNIFORM(0, 1)}, {"indices", OM_FEW_INDICES(1)}}},
    {0},
};

static const om_axis_rule places = {"places"}, picks = {"indices"};

#define INDEXED .picked_by = "indices", .axes = {&om_outer, &places, &om_inner}

static const om_key_rule indices = {"indices", OM_SHAPE_KEY, NULL,
                                    "no larger than x, except along the axis"};
static const om_key_rule y = {"y", OM_SHAPE_KEY, NULL, "no smaller than x, except along the axis"};
static const om_key_rule axis = {"axis", OM_AXIS_KEY, NULL, "the one that the indices run along"};

const om_op om_gather = {
    .name = "gather",
    .also_called = "embedding index_select",
    .summary = "values picked by index along an axis",
    .example = "gather x=2x128x16 indices=2x640x16 axis=1",
    .small_example = "gather x=3x5x8 indices=3x7x8 axis=1",
    .keys = OM_KEYS(&om_x_key, &indices, &axis),
    .tensors =
        OM_TENSORS({"x", OM_READ, "x", INDEXED},
                   {"indices", OM_READ, "indices", .type = OM_INDEX_TYPE, .valid = along_axis},
                   {"y", OM_WRITE, "indices"}),
    .axes = {&om_outer, &picks, &om_inner},
    .free = {&om_outer, &om_inner},
    .check = check,
    .work = work,
    .exact = true,
    .probes = probes,
    .reference = {evaluate_gather},
};

const om_op om_scatter_add = {
    .name = "scatter_add",
    .also_called = "scatter index_add",
    .summary = "values added into y by index along an axis",
    .example = "scatter_add x=2x640x16 y=2x128x16 axis=1",
    .small_example = "scatter_add x=3x7x8 y=3x5x8 axis=1",
    .keys = OM_KEYS(&om_x_key, &y, &axis),
    .tensors = OM_TENSORS({"x", OM_READ, "x"},
                          {"indices", OM_READ, "x", .type = OM_INDEX_TYPE, .valid = along_axis},
                          {"y", OM_READ | OM_WRITE, "y", INDEXED}),
    .reductions = OM_REDUCTIONS({"x", OM_SUMMED, {&picks}}),
    .axes = {&om_outer, &picks, &om_inner},
    .free = {&om_outer, &om_inner},
    .check = check,
    .work = work,
    .probes = probes,
    .reference = {evaluate_scatter_add},
};
