/* The element-wise primitives of docs/graphs.md. */
#include <math.h>

#include "plugins/cpu_ref/fused/program.h"

#define FORMULA_OF(name, arity, expression)                                                        \
  VECTORIZED static void name##_of(float *y, const float *const *x, int64_t count) {               \
    const float *firsts = x[0], *seconds = x[(arity) > 1], *thirds = x[(arity) - 1];               \
    _Pragma("omp simd") for (int64_t i = 0; i < count; i++) {                                      \
      __attribute__((unused)) float a = firsts[i], b = seconds[i], c = thirds[i];                  \
      y[i] = expression;                                                                           \
    }                                                                                              \
  }

#define FUNCTION_OF(name, function)                                                                \
  static void name##_of(float *y, const float *const *x, int64_t count) {                          \
    vectors->apply(function, y, x[0], count);                                                      \
  }

#define FORMULAS(F)                                                                                \
  F(neg, 1, -a)                                                                                    \
  F(abs, 1, fabsf(a))                                                                              \
  F(sqrt, 1, sqrtf(a))                                                                             \
  F(rsqrt, 1, 1 / sqrtf(a))                                                                        \
  F(floor, 1, floorf(a))                                                                           \
  F(round, 1, rintf(a))                                                                            \
  F(trunc, 1, truncf(a))                                                                           \
  F(add, 2, a + b)                                                                                 \
  F(sub, 2, a - b)                                                                                 \
  F(mul, 2, (a * b))                                                                               \
  F(div, 2, a / b)                                                                                 \
  F(maximum, 2, a >= b || isnan(a) ? a : b)                                                        \
  F(minimum, 2, a <= b || isnan(a) ? a : b)                                                        \
  F(lt, 2, a < b)                                                                                  \
  F(le, 2, a <= b)                                                                                 \
  F(eq, 2, a == b)                                                                                 \
  F(ne, 2, a != b)                                                                                 \
  F(wins, 2, a > b ? 1 : a == b ? 0.5f : 0)                                                        \
  F(where, 3, a != 0 ? b : c)

#define FUNCTIONS(F)                                                                               \
  F(exp, EXP)                                                                                      \
  F(expm1, EXPM1) F(log, LOG) F(log1p, LOG1P) F(tanh, TANH) F(erf, ERF) F(sin, SIN) F(cos, COS)

FORMULAS(FORMULA_OF)
FUNCTIONS(FUNCTION_OF)

static void sigmoid_of(float *y, const float *const *x, int64_t count) {
  vectors->sigmoids(y, x[0], count);
}

static void pow_of(float *y, const float *const *x, int64_t count) {
  vectors->power(y, x[0], x[1], count);
}

formula *formula_named(const char *name) {
#define ENTRY(op, ...) {#op, op##_of},
  static const struct {
    const char *name;
    formula *formula;
  } all[] = {FORMULAS(ENTRY) FUNCTIONS(ENTRY) ENTRY(sigmoid) ENTRY(pow)};
  for (size_t i = 0; i < sizeof all / sizeof *all; i++)
    if (strcmp(name, all[i].name) == 0)
      return all[i].formula;
  return NULL;
}
