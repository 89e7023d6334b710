/* One step of each optimizer, as PyTorch writes it. */
#include "plugins/cpu_ref/reference/evaluation.h"

typedef struct {
  const arithmetic *a;
  output p, m, v;
  const double *g;
  bounded lr, weight_decay, eps;
  int64_t count;
} state;

static state state_of(const evaluation *e) {
  return (state){&e->arithmetic,
                 output_named(e, "p"),
                 output_named(e, "m"),
                 output_named(e, "v"),
                 input_named(e, "g"),
                 key_named(e, "lr"),
                 key_named(e, "weight_decay"),
                 key_named(e, "eps"),
                 om_element_count(om_tensor_named(e->problem, "p"))};
}

static bounded decayed_gradient(const state *s, int64_t i) {
  if (s->weight_decay.value == 0)
    return exact(s->g[i]);
  return add(s->a, exact(s->g[i]), multiply(s->a, s->weight_decay, exact(s->p.old[i])));
}

/* A kernel that stores steps in a half type is handed this, and only then rounds it. */
static bounded complement(const arithmetic *a, bounded share) {
  return a->worst_step ? constant(a, 1 - share.value) : subtract(a, exact(1), share);
}

/* kept * old + (1 - dropped) * new, which it also stores. */
static bounded update(const state *s, const output *moment, int64_t i, bounded kept,
                      bounded dropped, bounded new) {
  bounded value = add(s->a, multiply(s->a, kept, exact(moment->old[i])),
                      multiply(s->a, complement(s->a, dropped), new));
  put(moment, i, value);
  return value;
}

static void descend(const state *s, int64_t i, bounded from, bounded direction) {
  put(&s->p, i, subtract(s->a, from, multiply(s->a, s->lr, direction)));
}

void evaluate_sgd(const evaluation *e) {
  state s = state_of(e);
  bounded momentum = key_named(e, "momentum"), dampening = key_named(e, "dampening");
  bool first = om_integer(e->problem, "step") == 1, nesterov = om_integer(e->problem, "nesterov");
#pragma omp parallel for
  for (int64_t i = 0; i < s.count; i++) {
    bounded g = decayed_gradient(&s, i), m = g;
    if (s.m.tensor && first)
      put(&s.m, i, g);
    else if (s.m.tensor)
      m = update(&s, &s.m, i, momentum, dampening, g);
    descend(&s, i, exact(s.p.old[i]), nesterov ? add(s.a, g, multiply(s.a, momentum, m)) : m);
  }
}

void evaluate_rmsprop(const evaluation *e) {
  state s = state_of(e);
  bounded alpha = key_named(e, "alpha");
  bool inside = om_integer(e->problem, "eps_inside");
#pragma omp parallel for
  for (int64_t i = 0; i < s.count; i++) {
    bounded g = decayed_gradient(&s, i), v = update(&s, &s.v, i, alpha, alpha, multiply(s.a, g, g));
    bounded root =
        inside ? square_root(s.a, add(s.a, v, s.eps)) : add(s.a, square_root(s.a, v), s.eps);
    descend(&s, i, exact(s.p.old[i]), divide(s.a, g, root));
  }
}

/* 1 - beta^steps */
static bounded bias_correction(const arithmetic *a, bounded beta, double steps) {
  double power = pow(beta.value, steps);
  return complement(a,
                    step(a, power, 0, steps * pow(beta.value, steps - 1) * beta.error, 2 * power));
}

void evaluate_adam(const evaluation *e) {
  state s = state_of(e);
  bounded beta1 = key_named(e, "beta1"), beta2 = key_named(e, "beta2");
  double steps = (double)om_integer(e->problem, "step");
  bounded first = bias_correction(s.a, beta1, steps), second = bias_correction(s.a, beta2, steps);
  bounded shrink = complement(s.a, multiply(s.a, s.lr, s.weight_decay));
  bool decoupled = om_integer(e->problem, "decoupled");
#pragma omp parallel for
  for (int64_t i = 0; i < s.count; i++) {
    bounded g = decoupled ? exact(s.g[i]) : decayed_gradient(&s, i);
    bounded p = decoupled ? multiply(s.a, exact(s.p.old[i]), shrink) : exact(s.p.old[i]);
    bounded m = update(&s, &s.m, i, beta1, beta1, g),
            v = update(&s, &s.v, i, beta2, beta2, multiply(s.a, g, g));
    bounded root = add(s.a, square_root(s.a, divide(s.a, v, second)), s.eps);
    descend(&s, i, p, divide(s.a, divide(s.a, m, first), root));
  }
}
