/* One step of an optimizer: p is the parameter, g its gradient, and m and v its moments. */
#include "core/ops/catalogue.h"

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
static const om_key_rule lr = {"lr", OM_REAL_KEY, "0.01", "the learning rate", RATE};
static const om_key_rule adam_lr = {"lr", OM_REAL_KEY, "0.001", "the learning rate", RATE};
static const om_key_rule weight_decay = {"weight_decay", OM_REAL_KEY, "0", "times p, added to g",
                                         RATE};
static const om_key_rule eps = {"eps", OM_REAL_KEY, "1e-8", "added to sqrt(v)", RATE};

static const om_key_rule momentum = {"momentum", OM_REAL_KEY, "0",
                                     "m = momentum * m + (1 - dampening) * g", RATE};
static const om_key_rule dampening = {"dampening",    OM_REAL_KEY, "0",
                                      "see momentum", SHARE,       .matters = dampens};
static const om_key_rule nesterov = {"nesterov", OM_SWITCH_KEY, "0", "step by g + momentum * m",
                                     .matters = has_momentum};
static const om_key_rule sgd_step = {
    "step", OM_INTEGER_KEY, "2", "at step 1, m becomes g", {1, 0x1p48}, .matters = is_first_step};

static const om_key_rule alpha = {"alpha", OM_REAL_KEY, "0.99", "v = alpha * v + (1 - alpha) * g^2",
                                  SHARE};
static const om_key_rule eps_inside = {"eps_inside", OM_SWITCH_KEY, "0",
                                       "divide by sqrt(v + eps) instead"};

static const om_key_rule beta1 = {"beta1", OM_REAL_KEY, "0.9", "the decay of m", UNDER_1};
static const om_key_rule beta2 = {"beta2", OM_REAL_KEY, "0.999", "the decay of v", UNDER_1};
static const om_key_rule decoupled = {"decoupled", OM_SWITCH_KEY, "0",
                                      "decay p itself, as AdamW does", .matters = decays};
static const om_key_rule step = {
    "step", OM_INTEGER_KEY, "1", "for the bias correction; it counts from 1", {1, 0x1p48}};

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
};

const om_op om_adam = {
    .name = "adam",
    .also_called = "adamw",
    .summary = "a step of Adam or AdamW",
    .example = "adam x=64x576 weight_decay=0.01 decoupled=1 step=100",
    .small_example = "adam x=5x16",
    .keys = OM_KEYS(&x, &adam_lr, &beta1, &beta2, &eps, &weight_decay, &decoupled, &step),
    .tensors = OM_TENSORS(P_AND_G, {"m", UPDATED}, V),
    .work = work,
    .axes = {&om_elements},
    .free = {&om_elements},
    .probes = probes,
};
