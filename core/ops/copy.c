/* A change of layout or type, or one part of a concatenation. */
#include "core/ops/catalogue.h"
#include "core/reference/evaluation.h"

static om_work work(const om_case *c) {
  return om_work_per_element(c, 1);
}

static bool check_types(const om_case *c, GError **error) {
  return om_is_float(c->tensors[1].dtype) || c->tensors[0].dtype == c->tensors[1].dtype ||
         om_fail(error, "y.dtype=%s needs x of that type too; quantize rounds to integers",
                 om_format_of(c->tensors[1].dtype)->name);
}

/* Libraries differ on a number that y's type has nothing like. */
static bool has_no_counterpart(const om_format *format, double value) {
  if (format->encoding == OM_POWERS)
    return value < 2 * om_lowest(format) && value != om_lowest(format);
  return format->encoding == OM_ALL_FINITE && isnan(value);
}

static void evaluate_copy(const evaluation *e) {
  const double *x = input_named(e, "x");
  output y = output_named(e, "y");
  const om_format *format = om_format_of(y.tensor->dtype);
  FOR_SHARE (e, i, om_element_count(y.tensor))
    put(&y, i, has_no_counterpart(format, x[i]) ? unspecified(x[i]) : exact(x[i]));
}

static bool gives_small_type(const om_case *c) {
  return om_is_small(c->tensors[1].dtype);
}

static const om_probe_rule probes[] = {
    {"ties in f16", {{"x", {OM_DRAW_LATTICE, 1, 0x1p-11, .choices = 2048, .density = 1}}}},
    {"ties in bf16", {{"x", {OM_DRAW_LATTICE, 1, 0x1p-8, .choices = 256, .density = 1}}}},
    {"subnormal in f16", {{"x", OM_NORMAL(0, 1e-5)}}},
    {"near the largest f16", {{"x", OM_UNIFORM(65400, 65600)}}},
    {"ties in eight bits",
     {{"x", {OM_DRAW_LATTICE, 0, 0x1p-4, .choices = 128, .density = 1}}},
     gives_small_type},
    {"subnormal in eight bits", {{"x", OM_MAGNITUDES(-19, -5)}}, gives_small_type},
    {"near the largest of eight bits", {{"x", OM_MAGNITUDES(8, 17)}}, gives_small_type},
    {0},
};

enum { SMALL_TYPES = OM_CODE_TYPES | OM_SCALE_TYPES };

const om_op om_copy = {
    .name = "copy",
    .also_called = "cast reorder transpose permute",
    .summary = "a change of layout or type, rounding to nearest even",
    .example = "copy x=8x64x14x14 y.layout=nhwc y.dtype=bf16",
    .small_example = "copy x=3x5x16",
    .keys = OM_KEYS(&om_x_key),
    .tensors = OM_TENSORS({"x", OM_READ, "x", .other_types = SMALL_TYPES},
                          {"y", OM_WRITE, "x", .other_types = SMALL_TYPES}),
    .check_types = check_types,
    .work = work,
    .axes = {&om_elements},
    .free = {&om_elements},
    .exact = true,
    .probes = probes,
    .reference = {evaluate_copy},
};
