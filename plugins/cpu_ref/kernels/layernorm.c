/* Layer norm and RMS norm, with the variance taken in a second pass. */
#include <math.h>

#include "plugins/cpu_ref/kernels/kernels.h"
#include "plugins/cpu_ref/loops/lines.h"

/* The backward pass has the gradients of y and of the shift in their places. */
enum { X, Y, SCALE, SHIFT, MEAN, RSTD, DX, DSCALE };

VECTORIZED static void forward(const turn *t) {
  const float *x = t->at[X], *scale = t->at[SCALE], *shift = t->at[SHIFT];
  float *y = t->at[Y], count = (float)t->count, eps = *(const float *)t->constants;
  float mean = shift ? vectors->sum(x, t->count) / count : 0;
  float rstd = 1 / sqrtf(vectors->squares_around(x, mean, t->count) / count + eps);
  if (t->at[MEAN])
    *t->at[MEAN] = mean;
  if (t->at[RSTD])
    *t->at[RSTD] = rstd;
  if (shift)
    EACH (i, t)
      y[i] = (x[i] - mean) * rstd * scale[i] + shift[i];
  else
    EACH (i, t)
      y[i] = x[i] * rstd * scale[i];
}

VECTORIZED static void backward(const turn *t) {
  const float *x = t->at[X], *dy = t->at[Y], *scale = t->at[SCALE];
  float *dx = t->at[DX], *dscale = t->at[DSCALE], *dshift = t->at[SHIFT], *normal = t->scratch;
  float mean = dshift ? *t->at[MEAN] : 0, rstd = *t->at[RSTD], count = (float)t->count;
  EACH (i, t) {
    normal[i] = (x[i] - mean) * rstd;
    dx[i] = dy[i] * scale[i];
    dscale[i] += dy[i] * normal[i];
  }
  if (dshift)
    EACH (i, t)
      dshift[i] += dy[i];
  float plain = dshift ? vectors->sum(dx, t->count) / count : 0;
  float weighted = vectors->dot(dx, normal, t->count) / count;
  EACH (i, t)
    dx[i] = rstd * (dx[i] - plain - normal[i] * weighted);
}

bool normalize_lines(job *j) {
  const om_tensor *scale = tensor_named(j, "scale");
  lines l = {.along = ~0U << (tensor_named(j, "x")->rank - scale->rank),
             .kernel = forward,
             .constants = &(float){real_named(j, "eps")}};
  if (tensor_named(j, "dy")) {
    NAME_OPERANDS(&l.o, j, "x", "dy", "scale", "dshift", "mean", "rstd", "dx", "dscale");
    l.o.tensors[DSCALE].access = SUMMED;
    l.o.tensors[SHIFT].access = l.o.tensors[SHIFT].access ? SUMMED : 0;
    l.kernel = backward;
    l.scratch = om_element_count(scale);
  } else {
    NAME_OPERANDS(&l.o, j, "x", "y", "scale", "shift", "mean", "rstd");
  }
  run_lines(j, &l);
  return true;
}
