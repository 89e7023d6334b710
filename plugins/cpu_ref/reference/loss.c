/* Binary and categorical cross-entropy, with their gradients. */
#include <stdlib.h>

#include "plugins/cpu_ref/reference/softmax.h"

typedef struct {
  bounded loss, slope;
} cost;

static cost cost_of_probability(const arithmetic *m, bounded x, bounded target) {
  bounded rest = subtract(m, exact(1), x), floor = exact(-100);
  bounded hit = multiply(m, target, maximum(logarithm(m, x), floor));
  bounded miss = multiply(m, subtract(m, exact(1), target), maximum(logarithm(m, rest), floor));
  /* PyTorch holds this floor as a float in every type. */
  bounded divisor =
      maximum(multiply(m, x, rest), (bounded){1e-12, 1e-12 * fmax(m->step.unit, 0x1p-24)});
  return (cost){negate(add(m, hit, miss)), divide(m, subtract(m, x, target), divisor)};
}

/* (1 - target) * x + max(-x, 0) + log(1 + exp(-|x|)) */
static cost cost_of_logit(const arithmetic *m, bounded x, bounded target) {
  bounded tail = logarithm(m, add(m, exact(1), exponential(m, exact(-fabs(x.value)))));
  bounded linear =
      add(m, multiply(m, subtract(m, exact(1), target), x), maximum(negate(x), exact(0)));
  return (cost){add(m, linear, tail), subtract(m, sigmoid(m, x), target)};
}

static void put_mean(const evaluation *e, const bounded *losses, int64_t count) {
  sum s = {0};
  for (int64_t i = 0; i < count; i++)
    accumulate(&s, losses[i]);
  output loss = output_named(e, "loss");
  put(&loss, 0, count ? average(&e->arithmetic, &s) : exact(NAN));
}

void evaluate_bce(const evaluation *e) {
  const arithmetic *m = &e->arithmetic;
  const double *x = input_named(e, "x"), *target = input_named(e, "target");
  output dx = output_named(e, "dx");
  int64_t count = om_element_count(dx.tensor);
  bool logits = om_integer(e->problem, "logits");
  bounded *losses = zeroed(count, sizeof *losses);
#pragma omp parallel for
  for (int64_t i = 0; i < count; i++) {
    cost c = (logits ? cost_of_logit : cost_of_probability)(m, exact(x[i]), exact(target[i]));
    losses[i] = c.loss;
    put(&dx, i, divide(m, c.slope, exact((double)count)));
  }
  put_mean(e, losses, count);
  free(losses);
}

void evaluate_cross_entropy(const evaluation *e) {
  const arithmetic *m = &e->arithmetic;
  const double *x = input_named(e, "x"), *target = input_named(e, "target");
  output dx = output_named(e, "dx");
  int64_t rows = dx.tensor->dims[0], classes = dx.tensor->dims[1], counted = 0;
  double ignored = (double)om_integer(e->problem, "ignore_index");
  for (int64_t row = 0; row < rows; row++)
    counted += target[row] != ignored;
  bounded *losses = zeroed(rows, sizeof *losses);
#pragma omp parallel for
  for (int64_t row = 0; row < rows; row++) {
    const double *logits = x + row * classes;
    partition p = partition_of(m, logits, classes, 1);
    /* A kernel may skip an ignored row, or multiply its NaN by 0. */
    bounded nothing = isnan(p.total.value) ? unspecified(0) : exact(0);
    for (int64_t i = 0; i < classes; i++) {
      bounded slope =
          subtract(m, probability_by_logarithm(m, &p, logits[i]), exact((double)i == target[row]));
      put(&dx, row * classes + i,
          target[row] == ignored ? nothing : divide(m, slope, exact((double)counted)));
    }
    if (target[row] != ignored)
      losses[row] = negate(log_probability(m, &p, logits[(int64_t)target[row]]));
  }
  for (int64_t row = 0, kept = 0; row < rows; row++)
    if (target[row] != ignored)
      losses[kept++] = losses[row];
  put_mean(e, losses, counted);
  free(losses);
}
