/* One step of an optimizer: p is the parameter, g its gradient, and m and v its moments. */
#include "core/ops/catalogue.h"
#include "core/reference/evaluation.h"

static om_work work(const om_case *c) {
  return om_work_per_element(c, 2 * c->tensor_count);
}

static bool has_momentum(const om_case *c) {
  return om_case_number(c, "momentum", 0) != 0;
}

static bool is_first_step(const om_case *c) {
  return has_momentum(c) && om_case_integer(c, "step") == 1;
}

static bool dampens(const om_case *c) {
  return has_momentum(c) && !is_first_step(c);
}

static bool decays(const om_case *c) {
  return om_case_number(c, "weight_decay", 0) != 0;
}

typedef struct {
  const arithmetic *a;
  output p, m, v;
  const double *g;
  bounded lr, weight_decay, eps;
  int64_t count;
} state;

static state state_of(const evaluation *e) {
  return (state){.a = &e->arithmetic,
                 .p = output_named(e, "p"),
                 .m = output_named(e, "m"),
                 .v = output_named(e, "v"),
                 .g = input_named(e, "g"),
                 .lr = key_named(e, "lr"),
                 .weight_decay = key_named(e, "weight_decay"),
                 .eps = key_named(e, "eps"),
                 .count = om_element_count(om_tensor_named(e->problem, "p"))};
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

static void evaluate_sgd(const evaluation *e) {
  state s = state_of(e);
  bounded momentum = key_named(e, "momentum"), dampening = key_named(e, "dampening");
  bool first = om_integer(e->problem, "step") == 1, nesterov = om_integer(e->problem, "nesterov");
  FOR_SHARE (e, i, s.count) {
    bounded g = decayed_gradient(&s, i), m = g;
    if (s.m.tensor && first)
      put(&s.m, i, g);
    else if (s.m.tensor)
      m = update(&s, &s.m, i, momentum, dampening, g);
    descend(&s, i, exact(s.p.old[i]), nesterov ? add(s.a, g, multiply(s.a, momentum, m)) : m);
  }
}

static void evaluate_rmsprop(const evaluation *e) {
  state s = state_of(e);
  bounded alpha = key_named(e, "alpha");
  bool inside = om_integer(e->problem, "eps_inside");
  FOR_SHARE (e, i, s.count) {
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

static void evaluate_adam(const evaluation *e) {
  state s = state_of(e);
  bounded beta1 = key_named(e, "beta1"), beta2 = key_named(e, "beta2");
  double steps = (double)om_integer(e->problem, "step");
  bounded first = bias_correction(s.a, beta1, steps), second = bias_correction(s.a, beta2, steps);
  bounded shrink = complement(s.a, multiply(s.a, s.lr, s.weight_decay));
  bool decoupled = om_integer(e->problem, "decoupled");
  FOR_SHARE (e, i, s.count) {
    bounded g = decoupled ? exact(s.g[i]) : decayed_gradient(&s, i);
    bounded p = decoupled ? multiply(s.a, exact(s.p.old[i]), shrink) : exact(s.p.old[i]);
    bounded m = update(&s, &s.m, i, beta1, beta1, g),
            v = update(&s, &s.v, i, beta2, beta2, multiply(s.a, g, g));
    bounded root = add(s.a, square_root(s.a, divide(s.a, v, second)), s.eps);
    descend(&s, i, p, divide(s.a, divide(s.a, m, first), root));
  }
}

/* With parameters at 0, rounding cannot hide the update. Small moments show where eps stands. */
static const om_probe_rule probes[] = {
    {"from zero", {{"p", OM_CONSTANT(0)}}},
    {"small gradients",
     {{"p", OM_CONSTANT(0)},
      {"g", OM_NORMAL(0, 1e-4)},
      {"m", OM_NORMAL(0, 1e-4)},
      {"v", OM_UNIFORM(0, 2e-8)}}},
    {"tiny gradients",
     {{"p", OM_CONSTANT(0)},
      {"g", OM_NORMAL(0, 1e-8)},
      {"m", OM_CONSTANT(0)},
      {"v", OM_CONSTANT(0)}}},
    {"fresh state", {{"g", OM_INTEGERS(3, 0.7)}, {"m", OM_CONSTANT(0)}, {"v", OM_CONSTANT(0)}}},
    {0},
};

#define RATE {0, 1e30}
#define SHARE {0, 1}
#define UNDER_1 {0, 0.9999999}

static const om_key_rule x = {"x", OM_SHAPE_KEY, NULL, "the shape of every tensor"};
static const om_key_rule lr = {"lr", OM_REAL_KEY, "0.01", "the learning rate", .range = RATE};
static const om_key_rule adam_lr = {"lr", OM_REAL_KEY, "0.001", "the learning rate", .range = RATE};
static const om_key_rule weight_decay = {"weight_decay", OM_REAL_KEY, "0", "times p, added to g",
                                         .range = RATE};
static const om_key_rule eps = {"eps", OM_REAL_KEY, "1e-8", "added to sqrt(v)", .range = RATE};

static const om_key_rule momentum = {"momentum", OM_REAL_KEY, "0",
                                     "m = momentum * m + (1 - dampening) * g", .range = RATE};
static const om_key_rule dampening = {"dampening",    OM_REAL_KEY,    "0",
                                      "see momentum", .range = SHARE, .matters = dampens};
static const om_key_rule nesterov = {"nesterov", OM_SWITCH_KEY, "0", "step by g + momentum * m",
                                     .matters = has_momentum};
static const om_key_rule sgd_step = {"step",
                                     OM_INTEGER_KEY,
                                     "2",
                                     "at step 1, m becomes g",
                                     .range = {1, 0x1p48},
                                     .matters = is_first_step};

static const om_key_rule alpha = {"alpha", OM_REAL_KEY, "0.99", "v = alpha * v + (1 - alpha) * g^2",
                                  .range = SHARE};
static const om_key_rule eps_inside = {"eps_inside", OM_SWITCH_KEY, "0",
                                       "divide by sqrt(v + eps) instead"};

static const om_key_rule beta1 = {"beta1", OM_REAL_KEY, "0.9", "the decay of m", .range = UNDER_1};
static const om_key_rule beta2 = {"beta2", OM_REAL_KEY, "0.999", "the decay of v",
                                  .range = UNDER_1};
static const om_key_rule decoupled = {"decoupled", OM_SWITCH_KEY, "0",
                                      "decay p itself, as AdamW does", .matters = decays};
static const om_key_rule adam_step = {
    "step", OM_INTEGER_KEY, "1", "for the bias correction; it counts from 1", .range = {1, 0x1p48}};

#define UPDATED OM_READ | OM_WRITE, "x", .finite = true
#define P_AND_G {"p", UPDATED}, {"g", OM_READ, "x"}
#define V {"v", UPDATED, .usual = OM_UNIFORM(0.1, 2)}

const om_op om_sgd = {
    .name = "sgd",
    .summary = "a step of stochastic gradient descent",
    .example = "sgd x=64x576 lr=0.1 momentum=0.9 weight_decay=0.0001",
    .small_example = "sgd x=5x16 momentum=0.9",
    .keys = OM_KEYS(&x, &lr, &momentum, &dampening, &weight_decay, &nesterov, &sgd_step),
    .tensors = OM_TENSORS(P_AND_G, {"m", UPDATED, .only_with = "momentum"}),
    .work = work,
    .axes = {&om_elements},
    .free = {&om_elements},
    .probes = probes,
    .reference = {evaluate_sgd, .regroups = true},
};

const om_op om_rmsprop = {
    .name = "rmsprop",
    .summary = "a step of RMSprop",
    .example = "rmsprop x=64x576 lr=0.001",
    .small_example = "rmsprop x=5x16",
    .keys = OM_KEYS(&x, &lr, &alpha, &eps, &eps_inside, &weight_decay),
    .tensors = OM_TENSORS(P_AND_G, V),
    .work = work,
    .axes = {&om_elements},
    .free = {&om_elements},
    .probes = probes,
    .reference = {evaluate_rmsprop, .regroups = true},
};

const om_op om_adam = {
    .name = "adam",
    .also_called = "adamw",
    .summary = "a step of Adam or AdamW",
    .example = "adam x=64x576 weight_decay=0.01 decoupled=1 step=100",
    .small_example = "adam x=5x16",
    .keys = OM_KEYS(&x, &adam_lr, &beta1, &beta2, &eps, &weight_decay, &decoupled, &adam_step),
    .tensors = OM_TENSORS(P_AND_G, {"m", UPDATED}, V),
    .work = work,
    .axes = {&om_elements},
    .free = {&om_elements},
    .probes = probes,
    .reference = {evaluate_adam, .regroups = true},
};
