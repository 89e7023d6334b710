/* Element-wise arithmetic on two tensors, with broadcasting. */
#include <float.h>
#include <inttypes.h>

#include "core/ops/catalogue.h"
#include "core/reference/evaluation.h"

/* Of the axis so many from the end; 1 if the shape is too short to have it. */
static int64_t size_from_end(om_shape shape, int back) {
  return back <= shape.rank ? shape.dims[shape.rank - back] : 1;
}

static bool check(const om_case *c, GError **error) {
  om_shape a = om_case_shape(c, "a"), b = om_case_shape(c, "b");
  for (int back = 1; back <= OM_MAX_RANK; back++) {
    int64_t in_a = size_from_end(a, back), in_b = size_from_end(b, back);
    if (in_a != in_b && in_a != 1 && in_b != 1)
      return om_fail(error,
                     "a and b do not broadcast: axis -%d has %" PRId64 " in a and %" PRId64 " in b",
                     back, in_a, in_b);
  }
  return true;
}

static om_shape y_shape(const om_case *c) {
  om_shape a = om_case_shape(c, "a"), b = om_case_shape(c, "b"), y = {MAX(a.rank, b.rank)};
  for (int back = 1; back <= y.rank; back++)
    y.dims[y.rank - back] = MAX(size_from_end(a, back), size_from_end(b, back));
  return y;
}

static om_work work(const om_case *c) {
  return om_work_per_element(c, 1);
}

static bounded larger_of(const arithmetic *m, bounded a, bounded b) {
  (void)m;
  return maximum(a, b);
}

/* An input with y's shape, and a stride of 0 along each axis that it lacks. */
static om_tensor broadcast(const evaluation *e, const char *name) {
  om_tensor input = dense_tensor(e, name), wide = dense_tensor(e, "y");
  for (int axis = 0; axis < wide.rank; axis++) {
    int own = axis + input.rank - wide.rank;
    wide.strides[axis] = own >= 0 && input.dims[own] > 1 ? input.strides[own] : 0;
  }
  return wide;
}

static void evaluate_binary(const evaluation *e) {
  static const struct {
    const char *name;
    bounded (*apply)(const arithmetic *m, bounded a, bounded b);
  } functions[] = {
      {"add", add}, {"sub", subtract}, {"mul", multiply}, {"div", divide}, {"max", larger_of}};
  int f = 0;
  while (strcmp(functions[f].name, om_word(e->problem, "fn")) != 0)
    f++;
  const double *a = input_named(e, "a"), *b = input_named(e, "b");
  om_tensor a_view = broadcast(e, "a"), b_view = broadcast(e, "b");
  output y = output_named(e, "y");
  int64_t count = om_element_count(y.tensor);
  arithmetic one_step = e->arithmetic; /* which has no other order, so it overflows where y does */
  one_step.step.largest = DBL_MAX;
  FOR_SHARE (e, i, count)
    put(&y, i,
        functions[f].apply(&one_step, exact(a[om_element_offset(&a_view, i)]),
                           exact(b[om_element_offset(&b_view, i)])));
}

static bool has_the_range_of_f32(const om_case *c) {
  return !om_has_short_range(c->tensors[0].dtype) && !om_has_short_range(c->tensors[1].dtype);
}

static const om_probe_rule probes[] = {
    {"negative", {{"a", OM_UNIFORM(-2, -1)}, {"b", OM_UNIFORM(-2, -1)}}},
    {"overflow",
     {{"a", OM_MAGNITUDES(14, 118)}, {"b", OM_MAGNITUDES(14, 118)}},
     has_the_range_of_f32},
    {"zeros in b", {{"b", OM_INTEGERS(3, 0.5)}}, .nonfinite = true},
    {"infinities and zeros",
     {{"a", OM_CONSTANT(INFINITY)}, {"b", OM_INTEGERS(3, 0.5)}},
     .nonfinite = true},
    {0},
};

static const om_key_rule a = {"a", OM_SHAPE_KEY, NULL, "any shape"};
static const om_key_rule b = {"b", OM_SHAPE_KEY, NULL, "one that broadcasts with it"};
static const om_key_rule fn = {"fn", OM_CHOICE_KEY, NULL, "the function",
                               .choices =
                                   (const char *const[]){"add", "sub", "mul", "div", "max", NULL}};

const om_op om_binary = {
    .name = "binary",
    .summary = "element-wise arithmetic; dropout is mul with a mask",
    .example = "binary a=8x64x14x14 b=64x1x1 fn=add",
    .small_example = "binary a=3x5x16 b=3x5x16 fn=sub",
    .keys = OM_KEYS(&a, &b, &fn, &om_inplace_key),
    .tensors = OM_TENSORS({"a", OM_READ, "a"}, {"b", OM_READ, "b"},
                          {"y", OM_WRITE, .shape = y_shape, .in_place_with = "inplace"}),
    .check = check,
    .work = work,
    .axes = {&om_elements},
    .free = {&om_elements},
    .broadcasts = true,
    .probes = probes,
    .reference = {evaluate_binary},
};
