/* A step of each optimizer. */
#include <math.h>

#include "plugins/cpu_ref/kernels/kernels.h"
#include "plugins/cpu_ref/loops/map.h"

enum { P, G, M, V };

/* Complements are taken before they are rounded to floats. */
typedef struct {
  float lr, eps, decay, shrink;
  float kept[2], gained[2]; /* of m and of v */
  float corrections[2];
  bool first, nesterov, eps_inside;
} settings;

VECTORIZED static void sgd(const turn *t) {
  const settings s = *(const settings *)t->constants;
  float *p = t->at[P], *m = t->at[M];
  const float *gradients = t->at[G];
  if (!m)
    EACH (i, t)
      p[i] -= s.lr * (gradients[i] + s.decay * p[i]);
  else
    EACH (i, t) {
      float g = gradients[i] + (s.decay != 0 ? s.decay * p[i] : 0);
      m[i] = s.first ? g : s.kept[0] * m[i] + s.gained[0] * g;
      p[i] -= s.lr * (s.nesterov ? g + s.kept[0] * m[i] : m[i]);
    }
}

VECTORIZED static void rmsprop(const turn *t) {
  const settings s = *(const settings *)t->constants;
  float *p = t->at[P], *v = t->at[V];
  const float *gradients = t->at[G], inside = s.eps_inside ? s.eps : 0, outside = s.eps - inside;
  EACH (i, t) {
    float g = gradients[i] + (s.decay != 0 ? s.decay * p[i] : 0);
    v[i] = s.kept[1] * v[i] + s.gained[1] * (g * g);
    p[i] -= s.lr * (g / (sqrtf(v[i] + inside) + outside));
  }
}

VECTORIZED static void adam(const turn *t) {
  const settings s = *(const settings *)t->constants;
  float *p = t->at[P], *m = t->at[M], *v = t->at[V];
  const float *gradients = t->at[G];
  EACH (i, t) {
    float g = gradients[i] + (s.decay != 0 ? s.decay * p[i] : 0);
    m[i] = s.kept[0] * m[i] + s.gained[0] * g;
    v[i] = s.kept[1] * v[i] + s.gained[1] * (g * g);
    float root = sqrtf(v[i]) * s.corrections[1] + s.eps;
    p[i] = p[i] * s.shrink - s.lr * (m[i] * s.corrections[0] / root);
  }
}

bool update_parameters(job *j) {
  const om_problem *p = j->problem;
  bool is_sgd = om_is_op(p, "sgd"), is_adam = om_is_op(p, "adam");
  double steps = (double)om_integer(p, "step"), decay = om_real(p, "weight_decay");
  double first = om_real(p, is_sgd ? "momentum" : "beta1"),
         second = om_real(p, is_adam ? "beta2" : "alpha");
  double decoupled = om_integer(p, "decoupled") ? decay : 0;
  settings s = {
      .lr = real_named(j, "lr"),
      .eps = real_named(j, "eps"),
      .decay = (float)(decay - decoupled),
      .shrink = (float)(1 - om_real(p, "lr") * decoupled),
      .kept = {(float)first, (float)second},
      .gained = {(float)(1 - (is_sgd ? om_real(p, "dampening") : first)), (float)(1 - second)},
      .corrections = {(float)(1 / (1 - pow(first, steps))),
                      (float)(1 / sqrt(1 - pow(second, steps)))},
      .first = steps == 1,
      .nesterov = om_integer(p, "nesterov"),
      .eps_inside = om_integer(p, "eps_inside")};
  map m = {.kernel = is_sgd ? sgd : is_adam ? adam : rmsprop, .constants = &s};
  NAME_OPERANDS(&m.o, j, "p", "g", "m", "v");
  run_map(j, &m);
  return true;
}
