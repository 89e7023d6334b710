/* Max unpooling, which puts each value back in its place and leaves zeros between. */
#include "core/ops/catalogue.h"
#include "core/reference/pointers.h"

static om_index_rule distinct_places(const om_case *c) {
  return (om_index_rule){om_shape_count(om_case_shape(c, "y"), 2),
                         .distinct = om_shape_count(om_case_shape(c, "x"), 2)};
}

static bool check(const om_case *c, GError **error) {
  om_shape x = om_case_shape(c, "x"), y = om_case_shape(c, "y");
  if (x.rank != y.rank || x.dims[0] != y.dims[0] || x.dims[1] != y.dims[1])
    return om_fail(error, "x and y must have the same batch, channels and number of axes");
  return om_shape_count(x, 2) <= om_shape_count(y, 2) ||
         om_fail(error,
                 "y has fewer places than x has values; x is the pooled tensor, in both passes");
}

static om_work work(const om_case *c) {
  return om_work_per_element(c, 1);
}

static pointers within_plane(const evaluation *e, const char *name) {
  return pointers_into(e, name, 2, om_tensor_named(e->problem, name)->rank - 1);
}

static void evaluate_maxunpool_bwd(const evaluation *e) {
  pick(e, within_plane(e, "dy"), input_named(e, "dy"), output_named(e, "dx"));
}

static void evaluate_maxunpool_fwd(const evaluation *e) {
  if (!works_alone(e))
    return;
  pointers p = within_plane(e, "y");
  const double *x = input_named(e, "x");
  output y = output_named(e, "y");
  for (int64_t i = 0, count = om_element_count(y.tensor); i < count; i++)
    put(&y, i, exact(0));
  /* Only a view of the indices that overlaps itself can name a place twice. */
  for (int64_t i = 0; i < p.count; i++) {
    int64_t target = target_of(&p, i);
    put(&y, target,
        y.values[target] == 0 && y.errors[target] == 0 ? exact(x[i]) : unspecified(x[i]));
  }
}

static const om_key_rule x = {"x", OM_SHAPE_KEY, NULL,
                              "the pooled tensor: NxC and 1 to 3 spatial axes", .range = {3, 5}};
static const om_key_rule y = {"y", OM_SHAPE_KEY, NULL, "the unpooled one", .range = {3, 5}};

static const om_axis_rule windows = {"positions", OM_SPATIAL_AXES};

#define LIKE_Y .shaped_by = "y", .axes = {&om_batch, &om_channels, &om_positions}
#define PLACES                                                                                     \
  {"indices",                                                                                      \
   OM_READ,                                                                                        \
   "x",                                                                                            \
   .help = "flat places in y's plane, distinct within it",                                         \
   .type = OM_INDEX_TYPE,                                                                          \
   .valid = distinct_places}

const om_op om_maxunpool_fwd = {
    .name = "maxunpool.fwd",
    .summary = "max unpooling",
    .example = "maxunpool.fwd x=2x16x14x14 y=2x16x28x28",
    .small_example = "maxunpool.fwd x=3x8x2x4 y=3x8x5x8",
    .axes = {&om_batch, &om_channels, &windows},
    .free = {&om_batch, &om_channels},
    .keys = OM_KEYS(&x, &y),
    .tensors = OM_TENSORS({"x", OM_READ, "x"}, PLACES, {"y", OM_WRITE, LIKE_Y}),
    .check = check,
    .work = work,
    .exact = true,
    .reference = {evaluate_maxunpool_fwd},
};

const om_op om_maxunpool_bwd = {
    .name = "maxunpool.bwd",
    .summary = "max unpooling's gradient",
    .example = "maxunpool.bwd x=2x16x14x14 y=2x16x28x28",
    .small_example = "maxunpool.bwd x=3x8x2x4 y=3x8x5x8",
    .axes = {&om_batch, &om_channels, &windows},
    .free = {&om_batch, &om_channels},
    .keys = OM_KEYS(&x, &y),
    .tensors =
        OM_TENSORS({"dy", OM_READ, LIKE_Y, .picked_by = "indices"}, PLACES, {"dx", OM_WRITE, "x"}),
    .check = check,
    .work = work,
    .exact = true,
    .reference = {evaluate_maxunpool_bwd},
};
