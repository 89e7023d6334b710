/* A change of layout or type, or one part of a concatenation. */
#include "core/ops/catalogue.h"
#include "core/reference/evaluation.h"

static om_work work(const om_case *c) {
  return om_work_per_element(c, 1);
}

static void evaluate_copy(const evaluation *e) {
  const double *x = input_named(e, "x");
  output y = output_named(e, "y");
  FOR_SHARE (e, i, om_element_count(y.tensor))
    put(&y, i, exact(x[i]));
}

static const om_probe_rule probes[] = {
    {"ties in f16", {{"x", {OM_DRAW_LATTICE, 1, 0x1p-11, .choices = 2048, .density = 1}}}},
    {"ties in bf16", {{"x", {OM_DRAW_LATTICE, 1, 0x1p-8, .choices = 256, .density = 1}}}},
    {"subnormal in f16", {{"x", OM_NORMAL(0, 1e-5)}}},
    {"near the largest f16", {{"x", OM_UNIFORM(65400, 65600)}}},
    {0},
};

const om_op om_copy = {
    .name = "copy",
    .also_called = "cast reorder transpose permute",
    .summary = "a change of layout or type, rounding to nearest even",
    .example = "copy x=8x64x14x14 y.layout=nhwc y.dtype=bf16",
    .small_example = "copy x=3x5x16",
    .keys = OM_KEYS(&om_x_key),
    .tensors = OM_TENSORS({"x", OM_READ, "x"}, {"y", OM_WRITE, "x"}),
    .work = work,
    .axes = {&om_elements},
    .free = {&om_elements},
    .exact = true,
    .probes = probes,
    .reference = {evaluate_copy},
};
