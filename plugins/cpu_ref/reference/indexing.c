/* Ops that move values by index: gather, scatter_add and unpooling. */
#include <stdlib.h>

#include "plugins/cpu_ref/reference/evaluation.h"

/* Where each index points in the tensor that it indexes. */
typedef struct {
  const double *indices;
  om_tensor
      others; /* the indices' shape with that tensor's strides, but none along the indexed axes */
  int64_t count, step;
} pointers;

static pointers pointers_into(const evaluation *e, const char *name, int first_axis,
                              int last_axis) {
  om_tensor indexed = dense_tensor(e, name);
  pointers p = {input_named(e, "indices"), dense_tensor(e, "indices"),
                .step = indexed.strides[last_axis]};
  p.count = om_element_count(&p.others);
  for (int axis = 0; axis < indexed.rank; axis++)
    p.others.strides[axis] = axis >= first_axis && axis <= last_axis ? 0 : indexed.strides[axis];
  return p;
}

static pointers along_axis(const evaluation *e, const char *name) {
  int axis = (int)om_integer(e->problem, "axis");
  return pointers_into(e, name, axis, axis);
}

static pointers within_plane(const evaluation *e, const char *name) {
  return pointers_into(e, name, 2, om_tensor_named(e->problem, name)->rank - 1);
}

static int64_t target_of(const pointers *p, int64_t i) {
  return om_element_offset(&p->others, i) + (int64_t)p->indices[i] * p->step;
}

static void pick(pointers p, const double *from, output to) {
#pragma omp parallel for
  for (int64_t i = 0; i < p.count; i++)
    put(&to, i, exact(from[target_of(&p, i)]));
}

void evaluate_gather(const evaluation *e) {
  pick(along_axis(e, "x"), input_named(e, "x"), output_named(e, "y"));
}

void evaluate_maxunpool_bwd(const evaluation *e) {
  pick(within_plane(e, "dy"), input_named(e, "dy"), output_named(e, "dx"));
}

void evaluate_maxunpool_fwd(const evaluation *e) {
  pointers p = within_plane(e, "y");
  const double *x = input_named(e, "x");
  output y = output_named(e, "y");
  for (int64_t i = 0, count = om_element_count(y.tensor); i < count; i++)
    put(&y, i, exact(0));
  /* Only a view of the indices that overlaps itself can name a place twice. */
  for (int64_t i = 0; i < p.count; i++) {
    int64_t target = target_of(&p, i);
    put(&y, target,
        y.values[target] == 0 && y.errors[target] == 0 ? exact(x[i]) : unspecified(x[i]));
  }
}

void evaluate_scatter_add(const evaluation *e) {
  pointers p = along_axis(e, "y");
  const double *x = input_named(e, "x");
  output y = output_named(e, "y");
  int64_t count = om_element_count(y.tensor);
  bool integers = all_integers(x, p.count) && all_integers(y.old, count);
  sum *sums = zeroed(count, sizeof *sums);
  for (int64_t i = 0; i < count; i++)
    accumulate(&sums[i], exact(y.old[i]));
  for (int64_t i = 0; i < p.count; i++)
    accumulate(&sums[target_of(&p, i)], exact(x[i]));
  for (int64_t i = 0; i < count; i++)
    put(&y, i,
        sums[i].count == 1 ? exact(y.old[i]) : total_of_exact(&e->arithmetic, &sums[i], integers));
  free(sums);
}
