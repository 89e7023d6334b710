/* Binary and categorical cross-entropy, each with its gradient. */
#include <math.h>
#include <opmatch/elements.h>

#include "plugins/cpu_ref/kernels/kernels.h"
#include "plugins/cpu_ref/loops/lines.h"
#include "plugins/cpu_ref/loops/map.h"

enum { X, DX, TARGET, LOSS };

VECTORIZED static void of_logits(const turn *t) {
  const float *x = t->at[X], *target = t->at[TARGET], share = *(const float *)t->constants;
  float *dx = t->at[DX], *loss = t->at[LOSS];
  EACH (i, t)
    loss[i] = -fabsf(x[i]);
  vectors->apply(EXP, loss, loss, t->count);
  EACH (i, t) {
    dx[i] = ((x[i] < 0 ? loss[i] : 1) / (1 + loss[i]) - target[i]) * share;
    loss[i] += 1;
  }
  vectors->apply(LOG, loss, loss, t->count);
  EACH (i, t)
    loss[i] += (1 - target[i]) * x[i] + (x[i] < 0 ? -x[i] : 0);
}

VECTORIZED static void of_probabilities(const turn *t) {
  const float *x = t->at[X], *target = t->at[TARGET], share = *(const float *)t->constants;
  float *dx = t->at[DX], *hits = t->at[LOSS], *misses = t->scratch;
  EACH (i, t) {
    misses[i] = 1 - x[i];
    float spread = x[i] * misses[i];
    dx[i] = (x[i] - target[i]) / (spread < 1e-12f ? 1e-12f : spread) * share;
  }
  vectors->apply(LOG, hits, x, t->count);
  vectors->apply(LOG, misses, misses, t->count);
  EACH (i, t)
    hits[i] = -(target[i] * (hits[i] < -100 ? -100 : hits[i]) +
                (1 - target[i]) * (misses[i] < -100 ? -100 : misses[i]));
}

static void store_mean(const job *j, double sum, int64_t count) {
  om_store(tensor_named(j, "loss")->dtype, data_named(j, "loss"), 0, sum / (double)count);
}

bool binary_cross_entropy(job *j) {
  int64_t count = om_element_count(tensor_named(j, "x"));
  map m = {.kernel = om_integer(j->problem, "logits") ? of_logits : of_probabilities,
           .constants = &(float){1 / (float)count},
           .scratch = TILE_SIZE};
  NAME_OPERANDS(&m.o, j, "x", "dx", "target");
  add_operand(&m.o, &(om_tensor){.dtype = OM_F64, .rank = 1, .dims = {1}}, SUMMED, NULL);
  run_map(j, &m);
  if (!is_rehearsal(j))
    store_mean(j, *(double *)m.o.data[LOSS], count);
  return true;
}

/* The target has the bits of an int32_t, which is -1 in a row that does not count. */
VECTORIZED static void of_row(const turn *t) {
  const float *x = t->at[X], share = *(const float *)t->constants;
  float *dx = t->at[DX];
  int32_t target;
  memcpy(&target, t->at[TARGET], sizeof target);
  if (target < 0) {
    memset(dx, 0, t->count * sizeof *dx);
    return;
  }
  float peak = vectors->largest(x, 1, t->count);
  float total = vectors->exponentials(dx, x, peak, t->count), inverse = 1 / total;
  float hit = dx[target] * inverse - 1;
  EACH (i, t)
    dx[i] = dx[i] * inverse * share;
  dx[target] = hit * share;
  *t->at[LOSS] += logf(total) - (x[target] - peak);
}

bool cross_entropy(job *j) {
  const om_tensor *x = tensor_named(j, "x");
  const int64_t *given = data_named(j, "target"), ignored = om_integer(j->problem, "ignore_index");
  int64_t rows = x->dims[0], step = tensor_named(j, "target")->strides[0], counted = 0;
  int32_t *targets = take_piece(&j->workspace, rows, sizeof *targets);
  for (int64_t row = 0; given && row < rows; row++) {
    targets[row] = given[row * step] == ignored ? -1 : (int32_t)given[row * step];
    counted += targets[row] >= 0;
  }
  lines l = {.along = 2, .kernel = of_row, .constants = &(float){1 / (float)counted}};
  double sum = 0;
  NAME_OPERANDS(&l.o, j, "x", "dx");
  add_operand(&l.o, &(om_tensor){.dtype = OM_F32, .rank = 2, .dims = {rows, 1}, .strides = {1}},
              OM_READ, targets);
  add_operand(&l.o, &(om_tensor){.dtype = OM_F64, .rank = 1, .dims = {1}}, SUMMED, &sum);
  if (x->dims[1] > INT32_MAX)
    return false;
  run_lines(j, &l);
  if (!is_rehearsal(j))
    store_mean(j, sum, counted);
  return true;
}
