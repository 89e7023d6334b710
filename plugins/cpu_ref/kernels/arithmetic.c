/* Element-wise arithmetic, copies and reductions. */
#include <math.h>

#include "plugins/cpu_ref/kernels/kernels.h"
#include "plugins/cpu_ref/loops/map.h"

#define BINARY(name, formula)                                                                      \
  VECTORIZED static void name(const turn *t) {                                                     \
    float *out = t->at[0];                                                                         \
    const float *lefts = t->at[1], *rights = t->at[2];                                             \
    EACH (i, t) {                                                                                  \
      float a = lefts[i], b = rights[i];                                                           \
      out[i] = formula;                                                                            \
    }                                                                                              \
  }

BINARY(add, a + b)
BINARY(subtract, a - b)
BINARY(multiply, (a * b))
BINARY(divide, a / b)
BINARY(maximum, a >= b || isnan(a) ? a : b)

bool combine(job *j) {
  map m = {.kernel = word_is(j, "fn", "add")   ? add
                     : word_is(j, "fn", "sub") ? subtract
                     : word_is(j, "fn", "mul") ? multiply
                     : word_is(j, "fn", "div") ? divide
                                               : maximum};
  NAME_OPERANDS(&m.o, j, "y", "a", "b");
  run_map(j, &m);
  return true;
}

bool convert_tensor(job *j) {
  copy_tensor(j, tensor_named(j, "y"), data_named(j, "y"), tensor_named(j, "x"),
              data_named(j, "x"));
  return true;
}

bool reduce(job *j) {
  const om_tensor *y = tensor_named(j, "y"), results = dense_like(*y, OM_F64);
  map m = {.extreme = word_is(j, "fn", "max") - word_is(j, "fn", "min")};
  NAME_OPERANDS(&m.o, j, "x");
  int64_t count = om_element_count(y), terms = om_element_count(m.o.tensors) / count;
  add_operand(&m.o, &results, SUMMED, NULL);
  run_map(j, &m);
  double *sums = m.o.data[1], divisor = word_is(j, "fn", "mean") ? (double)terms : m.extreme;
  for (int64_t i = 0; sums && divisor != 0 && i < count; i++)
    sums[i] /= divisor;
  copy_tensor(j, y, data_named(j, "y"), &results, sums);
  return true;
}
