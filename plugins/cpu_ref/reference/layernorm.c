/* Layer norm, with the variance taken in a second pass. RMS norm is the same with no mean or shift.
 */
#include "plugins/cpu_ref/reference/norm.h"

static int64_t count_of(const evaluation *e, const char *name) {
  return om_element_count(om_tensor_named(e->problem, name));
}

void evaluate_layernorm_fwd(const evaluation *e) {
  const arithmetic *m = &e->arithmetic;
  const double *x = input_named(e, "x"), *scale = input_named(e, "scale"),
               *shift = input_named(e, "shift");
  output y = output_named(e, "y"), means = output_named(e, "mean"), rstds = output_named(e, "rstd");
  int64_t length = count_of(e, "scale"), rows = count_of(e, "x") / length;
#pragma omp parallel for
  for (int64_t row = 0; row < rows; row++) {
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
void evaluate_layernorm_bwd(const evaluation *e) {
  const arithmetic *m = &e->arithmetic;
  gradients g = {m,
                 input_named(e, "x"),
                 input_named(e, "dy"),
                 input_named(e, "scale"),
                 input_named(e, "mean"),
                 input_named(e, "rstd"),
                 count_of(e, "scale")};
  output dx = output_named(e, "dx"), dscale = output_named(e, "dscale"),
         dshift = output_named(e, "dshift");
  int64_t rows = count_of(e, "rstd");
#pragma omp parallel for
  for (int64_t row = 0; row < rows; row++) {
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
#pragma omp parallel for
  for (int64_t i = 0; i < g.length; i++) {
    sum plain = {0}, weighted = {0};
    for (int64_t row = 0; row < rows; row++) {
      bounded dy = exact(g.dy[row * g.length + i]);
      accumulate(&plain, dy);
      accumulate(&weighted, multiply(m, dy, normalized(&g, row, i)));
    }
    put(&dscale, i, total(m, &weighted));
    if (dshift.tensor)
      put(&dshift, i, total(m, &plain));
  }
}
