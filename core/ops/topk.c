/* The k largest or smallest values along an axis, in order. */
#include <inttypes.h>

#include "core/ops/catalogue.h"
#include "core/reference/evaluation.h"

static int64_t axis_size(const om_case *c) {
  return om_case_list(c, "x")[om_case_integer(c, "axis")];
}

static bool check(const om_case *c, GError **error) {
  return om_case_integer(c, "k") <= axis_size(c) ||
         om_fail(error, "k=%" PRId64 " is more than the %" PRId64 " values along x's axis %" PRId64,
                 om_case_integer(c, "k"), axis_size(c), om_case_integer(c, "axis"));
}

static om_shape y_shape(const om_case *c) {
  om_shape y = om_case_shape(c, "x");
  y.dims[om_case_integer(c, "axis")] = om_case_integer(c, "k");
  return y;
}

static om_work work(const om_case *c) {
  return om_work_per_element(c, 1);
}

static int64_t select_distinct(const om_selection *s) {
  int64_t size = axis_size(s->c), k = om_case_integer(s->c, "k");
  int64_t inner = s->c->tensors[0].strides[om_case_integer(s->c, "axis")];
  g_autofree int64_t *last_row = g_new0(int64_t, size); /* in which each index came, plus 1 */
  for (int64_t row = 0; row < om_element_count(&s->c->tensors[0]) / size; row++)
    for (int64_t j = 0; j < k; j++) {
      int64_t i = (row / inner * k + j) * inner + row % inner;
      if (s->indices[i] < 0 || s->indices[i] >= (double)size ||
          last_row[(int64_t)s->indices[i]] == row + 1)
        return i;
      last_row[(int64_t)s->indices[i]] = row + 1;
      s->indices[i] = s->x[(row / inner * size + (int64_t)s->indices[i]) * inner + row % inner];
    }
  return -1;
}

typedef struct {
  double value;
  int64_t index;
} entry;

/* NaN is larger than everything. */
static int ascending(const void *left, const void *right) {
  const entry *a = left, *b = right;
  int order = isnan(a->value) || isnan(b->value) ? !isnan(b->value) - !isnan(a->value)
                                                 : (a->value > b->value) - (a->value < b->value);
  return order ? order : (a->index > b->index) - (a->index < b->index);
}

static void evaluate_topk(const evaluation *e) {
  const double *x = input_named(e, "x");
  output y = output_named(e, "y"), indices = output_named(e, "indices");
  lines in = lines_along(e, "x", om_integer(e->problem, "axis")),
        out = lines_along(e, "y", om_integer(e->problem, "axis"));
  bool largest = om_integer(e->problem, "largest");
  FOR_SHARE (e, line, in.count) {
    entry *entries = zeroed(in.length, sizeof *entries);
    for (int64_t i = 0; i < in.length; i++)
      entries[i] = (entry){x[line_start(in, line) + i * in.step], i};
    qsort(entries, in.length, sizeof *entries, ascending);
    for (int64_t i = 0; i < out.length; i++) {
      entry chosen = entries[largest ? in.length - 1 - i : i];
      put(&y, line_start(out, line) + i * out.step, exact(chosen.value));
      put(&indices, line_start(out, line) + i * out.step, exact((double)chosen.index));
    }
    g_free(entries);
  }
}

static bool takes_largest(const om_case *c) {
  return om_case_integer(c, "largest");
}

static bool takes_smallest(const om_case *c) {
  return !takes_largest(c);
}

static const om_axis_rule values = {"values"}, ranks = {"ranks"};

static const om_key_rule k = {"k", OM_INTEGER_KEY, NULL, "how many", .range = {1, 0x1p48}};
static const om_key_rule axis = {"axis", OM_AXIS_KEY, "-1", "the one to choose along"};
static const om_key_rule largest = {"largest", OM_SWITCH_KEY, "1",
                                    "or else the smallest; NaN counts as largest"};

const om_op om_topk = {
    .name = "topk",
    .summary = "the k largest values along an axis, sorted",
    .example = "topk x=2x64x1024 k=20",
    .small_example = "topk x=3x5x16 k=4",
    .keys = OM_KEYS(&om_x_key, &k, &axis, &largest),
    .tensors =
        OM_TENSORS({"x", OM_READ, "x", .axes = {&om_outer, &values, &om_inner}},
                   {"y", OM_WRITE, .shape = y_shape},
                   {"indices", OM_WRITE, .shape = y_shape, .help = "any choice among ties is right",
                    .type = OM_INDEX_TYPE, .select = select_distinct}),
    .check = check,
    .work = work,
    .axes = {&om_outer, &ranks, &om_inner},
    .free = {&om_outer, &om_inner},
    .reductions = OM_REDUCTIONS({"x", OM_MAXIMISED, {&values}, takes_largest},
                                {"x", OM_MINIMISED, {&values}, takes_smallest}),
    .exact = true,
    .reference = {evaluate_topk},
};
