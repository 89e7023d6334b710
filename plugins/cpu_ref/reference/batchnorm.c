/* Batch normalisation, with the variance taken in a second pass. */
#include "plugins/cpu_ref/reference/norm.h"

typedef struct {
  int64_t batch, channels, area;
} extent;

static extent extent_of(const evaluation *e) {
  const om_tensor *x = om_tensor_named(e->problem, "x");
  return (extent){x->dims[0], x->dims[1], om_element_count(x) / x->dims[0] / x->dims[1]};
}

#define FOR_CHANNEL(i, size, channel)                                                              \
  for (int64_t n_ = 0; n_ < (size).batch; n_++)                                                    \
    for (int64_t i = (n_ * (size).channels + (channel)) * (size).area, end_ = (i) + (size).area;   \
         (i) < end_; (i)++)

static void normalize(const evaluation *e, int64_t channel, bounded mean, bounded rstd) {
  const arithmetic *m = &e->arithmetic;
  const double *x = input_named(e, "x");
  output y = output_named(e, "y");
  bounded gain = multiply(m, rstd, exact(input_named(e, "scale")[channel]));
  bounded shift = folded_shift(m, input_named(e, "shift")[channel], mean, gain);
  extent size = extent_of(e);
  FOR_CHANNEL (i, size, channel)
    put(&y, i, add(m, scaled_deviation(m, x[i], mean, gain), shift));
}

static void put_statistic(const evaluation *e, const char *name, int64_t channel, bounded value) {
  output out = output_named(e, name);
  put(&out, channel, value);
}

static void update_running(const evaluation *e, const char *name, int64_t channel, bounded value) {
  const arithmetic *m = &e->arithmetic;
  bounded momentum = key_named(e, "momentum");
  bounded kept = multiply(m, subtract(m, exact(1), momentum), exact(input_named(e, name)[channel]));
  put_statistic(e, name, channel, add(m, kept, multiply(m, momentum, value)));
}

void evaluate_batchnorm_fwd(const evaluation *e) {
  const arithmetic *m = &e->arithmetic;
  const double *x = input_named(e, "x");
  extent size = extent_of(e);
#pragma omp parallel for
  for (int64_t channel = 0; channel < size.channels; channel++) {
    moments of = moments_of(
        e, (population){x + channel * size.area, size.batch, size.channels * size.area, size.area},
        true);
    normalize(e, channel, of.mean, of.rstd);
    put_statistic(e, "mean", channel, of.mean);
    put_statistic(e, "rstd", channel, of.rstd);
    update_running(e, "running_mean", channel, of.mean);
    update_running(e, "running_var", channel,
                   divide(m, of.squares, exact((double)(size.batch * size.area - 1))));
  }
}

void evaluate_batchnorm_infer(const evaluation *e) {
  const double *mean = input_named(e, "running_mean"), *variance = input_named(e, "running_var");
  extent size = extent_of(e);
#pragma omp parallel for
  for (int64_t channel = 0; channel < size.channels; channel++)
    normalize(e, channel, exact(mean[channel]), reciprocal_root(e, exact(variance[channel])));
}

/* With h = (x - mean) * rstd:  dx = scale * rstd * (dy - mean(dy) - h * mean(dy * h)). */
void evaluate_batchnorm_bwd(const evaluation *e) {
  const arithmetic *m = &e->arithmetic;
  const double *x = input_named(e, "x"), *dy = input_named(e, "dy");
  output dx = output_named(e, "dx");
  bounded beta = key_named(e, "beta");
  extent size = extent_of(e);
#pragma omp parallel for
  for (int64_t channel = 0; channel < size.channels; channel++) {
    bounded mean = exact(input_named(e, "mean")[channel]),
            rstd = exact(input_named(e, "rstd")[channel]);
    sum plain = {0}, weighted = {0};
    FOR_CHANNEL (i, size, channel) {
      bounded h = multiply(m, subtract(m, exact(x[i]), mean), rstd);
      accumulate(&plain, exact(dy[i]));
      accumulate(&weighted, multiply(m, exact(dy[i]), h));
    }
    put_statistic(e, "dshift", channel, total(m, &plain));
    put_statistic(e, "dscale", channel, total(m, &weighted));

    bounded gain = multiply(m, exact(input_named(e, "scale")[channel]), rstd);
    bounded mean_plain = average(m, &plain), mean_weighted = average(m, &weighted);
    FOR_CHANNEL (i, size, channel) {
      bounded h = multiply(m, subtract(m, exact(x[i]), mean), rstd);
      bounded rest =
          subtract(m, subtract(m, exact(dy[i]), mean_plain), multiply(m, h, mean_weighted));
      put(&dx, i, blend(e, &dx, i, beta, multiply(m, gain, rest)));
    }
  }
}
