/* Layer norm, and RMS norm, which is layer norm over the last axis with no mean and no shift. */
#include "core/ops/catalogue.h"
#include "core/reference/norm.h"

static int first_axis(const om_case *c) {
  return (int)om_case_number(c, "axis", om_case_value(c, "x")->count - 1);
}

static om_shape row_shape(const om_case *c) {
  om_shape x = om_case_shape(c, "x"), row = {x.rank - first_axis(c)};
  memcpy(row.dims, x.dims + first_axis(c), row.rank * sizeof *row.dims);
  return row;
}

static om_shape statistic_shape(const om_case *c) {
  om_shape shape = om_case_shape(c, "x");
  for (int axis = first_axis(c); axis < shape.rank; axis++)
    shape.dims[axis] = 1;
  return shape;
}

static om_work forward_work(const om_case *c) {
  return om_work_per_element(c, 8);
}

static om_work backward_work(const om_case *c) {
  return om_work_per_element(c, 12);
}

static int64_t count_of(const evaluation *e, const char *name) {
  return om_element_count(om_tensor_named(e->problem, name));
}

static void evaluate_layernorm_fwd(const evaluation *e) {
  const arithmetic *m = &e->arithmetic;
  const double *x = input_named(e, "x"), *scale = input_named(e, "scale"),
               *shift = input_named(e, "shift");
  output y = output_named(e, "y"), means = output_named(e, "mean"), rstds = output_named(e, "rstd");
  int64_t length = count_of(e, "scale"), rows = count_of(e, "x") / length;
  FOR_SHARE (e, row, rows) {
    const double *in = x + row * length;
    moments of = moments_of(e, (population){in, 1, 0, length}, shift);
    if (means.tensor)
      put(&means, row, of.mean);
    if (rstds.tensor)
      put(&rstds, row, of.rstd);
    for (int64_t i = 0; i < length; i++) {
      bounded gain = multiply(m, of.rstd, exact(scale[i])),
              scaled = scaled_deviation(m, in[i], of.mean, gain);
      put(&y, row * length + i,
          shift ? add(m, scaled, folded_shift(m, shift[i], of.mean, gain)) : scaled);
    }
  }
}

typedef struct {
  const arithmetic *m;
  const double *x, *dy, *scale, *mean, *rstd;
  int64_t length;
} gradients;

static bounded normalized(const gradients *g, int64_t row, int64_t i) {
  bounded x = exact(g->x[row * g->length + i]);
  bounded rstd = exact(g->rstd[row]);
  if (!g->mean) /* an rstd of 0 is that of a row with an infinity, and may be found anew as NaN */
    return multiply(g->m, x, rstd.value == 0 && isfinite(x.value) ? unspecified(0) : rstd);
  bounded mean = exact(g->mean[row]), h = multiply(g->m, subtract(g->m, x, mean), rstd);
  h.error += folded_shift(g->m, 0, mean, rstd).error;
  return h;
}

static bounded scaled_dy(const gradients *g, int64_t row, int64_t i) {
  return multiply(g->m, exact(g->dy[row * g->length + i]), exact(g->scale[i]));
}

/* With h the normalised x and g = dy * scale:  dx = rstd * (g - mean(g) - h * mean(g * h)). */
static void evaluate_layernorm_bwd(const evaluation *e) {
  const arithmetic *m = &e->arithmetic;
  gradients g = {.m = m,
                 .x = input_named(e, "x"),
                 .dy = input_named(e, "dy"),
                 .scale = input_named(e, "scale"),
                 .mean = input_named(e, "mean"),
                 .rstd = input_named(e, "rstd"),
                 .length = count_of(e, "scale")};
  output dx = output_named(e, "dx"), dscale = output_named(e, "dscale"),
         dshift = output_named(e, "dshift");
  int64_t rows = count_of(e, "rstd");
  FOR_SHARE (e, row, dx.values ? rows : 0) {
    sum plain = {0}, weighted = {0};
    for (int64_t i = 0; i < g.length; i++) {
      accumulate(&plain, scaled_dy(&g, row, i));
      accumulate(&weighted, multiply(m, scaled_dy(&g, row, i), normalized(&g, row, i)));
    }
    bounded mean_plain = g.mean ? average(m, &plain) : exact(0),
            mean_weighted = average(m, &weighted);
    for (int64_t i = 0; i < g.length; i++) {
      bounded rest = subtract(m, subtract(m, scaled_dy(&g, row, i), mean_plain),
                              multiply(m, normalized(&g, row, i), mean_weighted));
      put(&dx, row * g.length + i, multiply(m, exact(g.rstd[row]), rest));
    }
  }
  enum { BLOCK = 64 }; /* of columns, so that rows are read in order */
  FOR_SHARE (e, block, dscale.values ? (g.length + BLOCK - 1) / BLOCK : 0) {
    int64_t first = block * BLOCK, count = MIN(BLOCK, g.length - first);
    sum plain[BLOCK] = {0}, weighted[BLOCK] = {0};
    for (int64_t row = 0; row < rows; row++)
      for (int64_t i = 0; i < count; i++) {
        bounded dy = exact(g.dy[row * g.length + first + i]);
        accumulate(&plain[i], dy);
        accumulate(&weighted[i], multiply(m, dy, normalized(&g, row, first + i)));
      }
    for (int64_t i = 0; i < count; i++) {
      put(&dscale, first + i, total(m, carried_on(&dscale, first + i, &weighted[i])));
      if (dshift.tensor)
        put(&dshift, first + i, total(m, carried_on(&dshift, first + i, &plain[i])));
    }
  }
}

static const om_key_rule axis = {"axis", OM_AXIS_KEY, "-1",
                                 "it normalises over the axes from this one on"};
static const om_key_rule eps = {"eps", OM_REAL_KEY, "1e-5", "added to the variance",
                                .range = {0, 1e30}};
static const om_key_rule rms_eps = {"eps", OM_REAL_KEY, "1e-6", "added to the mean square",
                                    .range = {0, 1e30}};

static const om_key_rule stats = {"stats", OM_SWITCH_KEY, "1",
                                  "whether it gives its statistics, as for training", .since = 2};

static const om_axis_rule features = {"features", OM_RUN_OF_AXES};

static const om_reduction_rule forward_reductions[] = {{"x", OM_NORMALISED, {&features}}, {0}};

static const om_reduction_rule backward_reductions[] = {
    {"dy", OM_SUMMED, {&features}}, {"dy", OM_SUMMED, {&om_outer}}, {0}};

#define PARAMETER                                                                                  \
  .shape = row_shape, .help = "the normalised axes' shape", .axes = {&features},                   \
  .ignores_layout = true, .finite = true
#define STATISTIC                                                                                  \
  .shape = statistic_shape, .help = "x's shape with those axes 1", .type = OM_WIDE_TYPE,           \
  .ignores_layout = true

const om_op om_layernorm_fwd = {
    .name = "layernorm.fwd",
    .also_called = "ln lnorm layer_normalization",
    .summary = "layer norm; rstd is 1/sqrt(var + eps)",
    .example = "layernorm.fwd x=4x32x768",
    .small_example = "layernorm.fwd x=3x5x16",
    .keys = OM_KEYS(&om_x_key, &axis, &eps, &stats),
    .tensors = OM_TENSORS({"x", OM_READ, "x"}, {"scale", OM_READ, PARAMETER},
                          {"shift", OM_READ, PARAMETER}, {"y", OM_WRITE, "x"},
                          {"mean", OM_WRITE, STATISTIC, .only_with = "stats"},
                          {"rstd", OM_WRITE, STATISTIC, .only_with = "stats"}),
    .work = forward_work,
    .axes = {&om_outer, &features},
    .free = {&om_outer},
    .reductions = forward_reductions,
    .reference = {evaluate_layernorm_fwd, .regroups = true},
};

const om_op om_layernorm_bwd = {
    .name = "layernorm.bwd",
    .summary = "layer norm's gradients, taking the mean and rstd that it is given as exact",
    .example = "layernorm.bwd x=4x32x768",
    .small_example = "layernorm.bwd x=3x5x16",
    .keys = OM_KEYS(&om_x_key, &axis, &eps),
    .tensors = OM_TENSORS({"x", OM_READ, "x"}, {"dy", OM_READ, "x"}, {"scale", OM_READ, PARAMETER},
                          {"mean", OM_READ, STATISTIC}, {"rstd", OM_READ, STATISTIC},
                          {"dx", OM_WRITE, "x", .cancels = true},
                          {"dscale", OM_WRITE, PARAMETER, .cancels = true},
                          {"dshift", OM_WRITE, PARAMETER}),
    .work = backward_work,
    .axes = {&om_outer, &features},
    .summed = {&om_outer},
    .reductions = backward_reductions,
    .forward = &om_layernorm_fwd,
    .reference = {evaluate_layernorm_bwd, .regroups = true},
};

const om_op om_rmsnorm_fwd = {
    .name = "rmsnorm.fwd",
    .summary = "RMS norm over the last axis; rstd is 1/sqrt(mean(x^2) + eps)",
    .example = "rmsnorm.fwd x=1x16x4096 dtype=bf16",
    .small_example = "rmsnorm.fwd x=3x5x16",
    .keys = OM_KEYS(&om_x_key, &rms_eps, &stats),
    .tensors = OM_TENSORS({"x", OM_READ, "x"}, {"scale", OM_READ, PARAMETER}, {"y", OM_WRITE, "x"},
                          {"rstd", OM_WRITE, STATISTIC, .only_with = "stats"}),
    .work = forward_work,
    .axes = {&om_outer, &features},
    .free = {&om_outer},
    .reductions = forward_reductions,
    .reference = {evaluate_layernorm_fwd, .regroups = true},
};

const om_op om_rmsnorm_bwd = {
    .name = "rmsnorm.bwd",
    .summary = "RMS norm's gradients, taking the rstd that it is given as exact",
    .example = "rmsnorm.bwd x=1x16x4096",
    .small_example = "rmsnorm.bwd x=3x5x16",
    .keys = OM_KEYS(&om_x_key, &rms_eps),
    .tensors = OM_TENSORS({"x", OM_READ, "x"}, {"dy", OM_READ, "x"}, {"scale", OM_READ, PARAMETER},
                          {"rstd", OM_READ, STATISTIC}, {"dx", OM_WRITE, "x"},
                          {"dscale", OM_WRITE, PARAMETER}),
    .work = backward_work,
    .axes = {&om_outer, &features},
    .summed = {&om_outer},
    .reductions = backward_reductions,
    .forward = &om_rmsnorm_fwd,
    .reference = {evaluate_layernorm_bwd, .regroups = true},
};
