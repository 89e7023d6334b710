/* Reductions over any set of axes. */
#include "core/base/text.h"
#include "core/ops/catalogue.h"
#include "core/reference/evaluation.h"

static om_value every_axis(const om_case *c) {
  om_value all = {om_case_value(c, "x")->count, g_new(int64_t, OM_MAX_RANK)};
  for (int axis = 0; axis < all.count; axis++)
    all.integers[axis] = axis;
  return all;
}

static om_shape y_shape(const om_case *c) {
  om_shape y = om_case_shape(c, "x");
  for (int i = 0; i < om_case_value(c, "axes")->count; i++)
    y.dims[om_case_list(c, "axes")[i]] = 1;
  return y;
}

static om_work work(const om_case *c) {
  return om_work_per_element(c, 1);
}

/* Takes out the last axis that is longer than 1, and gives it as a run. */
static lines split_off_run(om_tensor *tensor) {
  int axis = tensor->rank - 1;
  while (axis > 0 && tensor->dims[axis] == 1)
    axis--;
  lines runs = {om_element_count(tensor) / tensor->dims[axis], tensor->dims[axis],
                tensor->strides[axis]};
  tensor->dims[axis] = 1;
  return runs;
}

/* As carried_on does for a sum. */
static bounded peak_so_far(const output *y, int64_t index, bounded peak) {
  sum *kept = y->running ? &y->running[index] : &(sum){0};
  *kept = (sum){kept->count > 0 ? maximum(exact(kept->value), peak).value : peak.value, 1};
  return exact(kept->value);
}

static void evaluate_reduce(const evaluation *e) {
  const arithmetic *m = &e->arithmetic;
  const double *x = input_named(e, "x");
  output y = output_named(e, "y");
  /* Two views of x: the first element of each result, and the way from there to the others. */
  om_tensor kept = dense_tensor(e, "x"), reduced = kept;
  bool integers = all_integers(x, om_element_count(&kept));
  for (int axis = 0; axis < kept.rank; axis++) {
    kept.dims[axis] = y.tensor->dims[axis];
    reduced.dims[axis] /= kept.dims[axis];
  }
  const char *fn = om_word(e->problem, "fn");
  bool sums = strcmp(fn, "sum") == 0, averages = strcmp(fn, "mean") == 0;
  double sign = strcmp(fn, "min") == 0 ? -1 : 1;
  lines runs = split_off_run(&reduced);
  FOR_SHARE (e, i, om_element_count(&kept)) {
    sum s = {.has_fractions = !integers};
    bounded peak = exact(-INFINITY);
    for (int64_t run = 0; run < runs.count; run++) {
      const double *first = x + om_element_offset(&kept, i) + om_element_offset(&reduced, run);
      for (int64_t j = 0; j < runs.length; j++) {
        accumulate(&s, exact(first[j * runs.step]));
        peak = maximum(peak, exact(sign * first[j * runs.step]));
      }
    }
    put(&y, i,
        sums       ? total_of_exact(m, carried_on(&y, i, &s))
        : averages ? average(m, carried_on(&y, i, &s))
                   : exact(sign * peak_so_far(&y, i, peak).value));
  }
}

static bool takes_maximum(const om_case *c) {
  return om_same(om_case_word(c, "fn"), "max");
}

static bool takes_minimum(const om_case *c) {
  return om_same(om_case_word(c, "fn"), "min");
}

static bool sums(const om_case *c) {
  return !takes_maximum(c) && !takes_minimum(c);
}

static const om_key_rule fn = {"fn", OM_CHOICE_KEY, NULL, "the function",
                               .choices = (const char *const[]){"sum", "mean", "max", "min", NULL}};
static const om_key_rule axes = {"axes", OM_AXES_KEY, "all", "those to reduce",
                                 .derive = every_axis};

const om_op om_reduce = {
    .name = "reduce",
    .also_called = "reduction",
    .summary = "a reduction",
    .example = "reduce x=8x64x14x14 fn=mean axes=2,3",
    .small_example = "reduce x=3x5x16 fn=sum axes=2",
    .keys = OM_KEYS(&om_x_key, &fn, &axes),
    .tensors = OM_TENSORS({"x", OM_READ, "x"},
                          {"y", OM_WRITE, .shape = y_shape, .help = "x's shape with those axes 1"}),
    .work = work,
    .axes = {&om_elements},
    .free = {&om_elements}, /* those that y has too */
    .summed = {&om_elements},
    .reductions = OM_REDUCTIONS({"x", OM_SUMMED, {&om_elements}, sums},
                                {"x", OM_MAXIMISED, {&om_elements}, takes_maximum},
                                {"x", OM_MINIMISED, {&om_elements}, takes_minimum}),
    .reference = {evaluate_reduce},
};
