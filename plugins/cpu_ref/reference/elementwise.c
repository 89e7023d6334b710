/* Arithmetic on two tensors that broadcast, and copying. */
#include <float.h>

#include "plugins/cpu_ref/reference/evaluation.h"

static bounded larger_of(const arithmetic *m, bounded a, bounded b) {
  (void)m;
  return maximum(a, b);
}

/* An input with y's shape, and a stride of 0 along each axis that it lacks. */
static om_tensor broadcast(const evaluation *e, const char *name) {
  om_tensor input = dense_tensor(e, name), wide = dense_tensor(e, "y");
  for (int axis = 0; axis < wide.rank; axis++) {
    int own = axis + input.rank - wide.rank;
    wide.strides[axis] = own >= 0 && input.dims[own] > 1 ? input.strides[own] : 0;
  }
  return wide;
}

void evaluate_binary(const evaluation *e) {
  static const struct {
    const char *name;
    bounded (*apply)(const arithmetic *m, bounded a, bounded b);
  } functions[] = {
      {"add", add}, {"sub", subtract}, {"mul", multiply}, {"div", divide}, {"max", larger_of}};
  int f = 0;
  while (strcmp(functions[f].name, om_word(e->problem, "fn")) != 0)
    f++;
  const double *a = input_named(e, "a"), *b = input_named(e, "b");
  om_tensor a_view = broadcast(e, "a"), b_view = broadcast(e, "b");
  output y = output_named(e, "y");
  int64_t count = om_element_count(y.tensor);
  arithmetic one_step = e->arithmetic; /* which has no other order, so it overflows where y does */
  one_step.step.largest = DBL_MAX;
#pragma omp parallel for
  for (int64_t i = 0; i < count; i++)
    put(&y, i,
        functions[f].apply(&one_step, exact(a[om_element_offset(&a_view, i)]),
                           exact(b[om_element_offset(&b_view, i)])));
}

void evaluate_copy(const evaluation *e) {
  const double *x = input_named(e, "x");
  output y = output_named(e, "y");
  for (int64_t i = 0, count = om_element_count(y.tensor); i < count; i++)
    put(&y, i, exact(x[i]));
}
