/* Activation functions and their gradients. */
#include <math.h>

#include "plugins/cpu_ref/kernels/kernels.h"
#include "plugins/cpu_ref/loops/map.h"

/* The gradient's input is x or y, whichever its formula takes. */
enum { OUT, IN, DY };

#define ROOT_OF_2_BY_PI ((float)(M_2_SQRTPI * M_SQRT1_2))
#define CUBIC 0.044715f

#define OPERANDS(t)                                                                                \
  float *out = (t)->at[OUT];                                                                       \
  const float *x = (t)->at[IN], *dy = (t)->at[DY]

VECTORIZED static void relu(const turn *t) {
  OPERANDS(t);
  if (dy)
    EACH (i, t)
      out[i] = x[i] > 0 ? dy[i] : 0;
  else
    EACH (i, t)
      out[i] = x[i] < 0 ? 0 : x[i];
}

VECTORIZED static void leaky_relu(const turn *t) {
  OPERANDS(t);
  const float slope = *(const float *)t->constants, *value = dy ? dy : x;
  EACH (i, t)
    out[i] = value[i] * (x[i] > 0 ? 1 : slope);
}

VECTORIZED static void sigmoid(const turn *t) {
  OPERANDS(t);
  if (dy)
    EACH (i, t)
      out[i] = dy[i] * (x[i] * (1 - x[i]));
  else
    vectors->sigmoids(out, x, t->count);
}

VECTORIZED static void hyperbolic(const turn *t) {
  OPERANDS(t);
  if (dy)
    EACH (i, t)
      out[i] = dy[i] * (1 - x[i] * x[i]);
  else
    vectors->apply(TANH, out, x, t->count);
}

/* The normal distribution's tail is its bell times a polynomial, to within 1e-7 (Abramowitz and
 * Stegun, 26.2.17). That takes a third of the time of erf, and the gradient needs the bell too. */
static inline float normal_below(float x, float bell) {
  float t = 1 / (1 + 0.2316419f * fabsf(x));
  float series = 0.319381530f +
                 t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f)));
  float tail = bell * t * series;
  return x < 0 ? tail : 1 - tail;
}

VECTORIZED static void gelu(const turn *t) {
  OPERANDS(t);
  float *bells = t->scratch;
  EACH (i, t)
    bells[i] = -0.5f * x[i] * x[i];
  vectors->apply(EXP, bells, bells, t->count);
  if (dy)
    EACH (i, t) {
      float bell = ROOT_OF_2_BY_PI / 2 * bells[i];
      out[i] = dy[i] * (normal_below(x[i], bell) + x[i] * bell);
    }
  else
    EACH (i, t)
      out[i] = x[i] * normal_below(x[i], ROOT_OF_2_BY_PI / 2 * bells[i]);
}

/* (1 + tanh(u)) / 2 is the sigmoid of 2u. */
VECTORIZED static void gelu_tanh(const turn *t) {
  OPERANDS(t);
  float *gates = t->scratch;
  EACH (i, t)
    gates[i] = x[i] * (2 * ROOT_OF_2_BY_PI * (1 + CUBIC * x[i] * x[i]));
  vectors->sigmoids(gates, gates, t->count);
  if (dy)
    EACH (i, t) {
      float rise = 2 * ROOT_OF_2_BY_PI * (1 + 3 * CUBIC * x[i] * x[i]);
      out[i] = dy[i] * (gates[i] + x[i] * (gates[i] * (1 - gates[i]) * rise));
    }
  else
    EACH (i, t)
      out[i] = x[i] * gates[i];
}

VECTORIZED static void silu(const turn *t) {
  OPERANDS(t);
  float *gates = t->scratch;
  vectors->sigmoids(gates, x, t->count);
  if (dy)
    EACH (i, t)
      out[i] = dy[i] * (gates[i] * (1 + x[i] * (1 - gates[i])));
  else
    EACH (i, t)
      out[i] = x[i] * gates[i];
}

bool activate(job *j) {
  static const struct {
    const char *name;
    kernel *kernel;
    const char *gradient_takes;
    bool needs_scratch;
  } functions[] = {{"relu", relu, "x"},       {"leaky_relu", leaky_relu, "x"},
                   {"sigmoid", sigmoid, "y"}, {"tanh", hyperbolic, "y"},
                   {"gelu", gelu, "x", true}, {"gelu_tanh", gelu_tanh, "x", true},
                   {"silu", silu, "x", true}};
  int f = 0;
  while (!word_is(j, "fn", functions[f].name))
    f++;
  map m = {.kernel = functions[f].kernel,
           .constants = &(float){real_named(j, "slope")},
           .scratch = functions[f].needs_scratch ? TILE_SIZE : 0};
  if (tensor_named(j, "dy"))
    NAME_OPERANDS(&m.o, j, "dx", functions[f].gradient_takes, "dy");
  else
    NAME_OPERANDS(&m.o, j, "y", "x");
  run_map(j, &m);
  return true;
}
