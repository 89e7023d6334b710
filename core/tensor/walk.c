#include "core/tensor/walk.h"

#include <glib.h>

#include "core/base/parallel.h"

enum { ELEMENTS_WORTH_A_THREAD = 1 << 16 };

typedef struct {
  int64_t size, strides[OM_WALK_SETS];
} axis;

/* Axes run from the innermost outward. */
typedef struct {
  const om_walk *walk;
  int rank;
  axis axes[OM_VIEW_RANK];
} route;

static int by_first_stride(const void *a, const void *b) {
  int64_t left = ((const axis *)a)->strides[0], right = ((const axis *)b)->strides[0];
  return (left > right) - (left < right);
}

static bool continues(const axis *inner, const axis *outer) {
  for (int set = 0; set < OM_WALK_SETS; set++)
    if (outer->strides[set] != inner->strides[set] * inner->size)
      return false;
  return true;
}

static route plan_route(const om_walk *walk) {
  axis axes[OM_VIEW_RANK] = {{.size = 1}};
  int count = 0;
  for (int i = 0; i < walk->view->rank; i++) {
    if (walk->view->dims[i] == 1)
      continue;
    axes[count] = (axis){walk->view->dims[i], {walk->view->strides[i]}};
    for (int set = 1; set < OM_WALK_SETS && walk->other_strides[set - 1]; set++)
      axes[count].strides[set] = walk->other_strides[set - 1][i];
    count++;
  }
  qsort(axes, count, sizeof *axes, by_first_stride);

  route plan = {walk, 1, {axes[0]}};
  for (int i = 1; i < count; i++)
    if (continues(&plan.axes[plan.rank - 1], &axes[i]))
      plan.axes[plan.rank - 1].size *= axes[i].size;
    else
      plan.axes[plan.rank++] = axes[i];
  return plan;
}

static void move(const route *plan, int64_t *position, om_run *run, int64_t distance) {
  for (int i = 0; distance && i < plan->rank; i++) {
    int64_t size = plan->axes[i].size, to = position[i] + distance;
    distance = to < size ? 0 : to == size ? 1 : to / size;
    to -= distance * size;
    for (int set = 0; set < OM_WALK_SETS; set++)
      run->offsets[set] += (to - position[i]) * plan->axes[i].strides[set];
    position[i] = to;
  }
}

static void follow(int64_t first, int64_t end, void *data) {
  const route *plan = data;
  int64_t position[OM_VIEW_RANK] = {0};
  om_run run = {0};
  memcpy(run.steps, plan->axes[0].strides, sizeof run.steps);
  move(plan, position, &run, first);
  for (; first < end; first += run.count) {
    run.count = MIN(plan->axes[0].size - position[0], end - first);
    run.count = plan->walk->long_runs ? run.count : MIN(run.count, OM_RUN_LENGTH);
    plan->walk->visit(&run, plan->walk->data);
    move(plan, position, &run, run.count);
  }
}

void om_walk_runs(const om_walk *walk) {
  route plan = plan_route(walk);
  int64_t count = 1;
  for (int i = 0; i < plan.rank; i++)
    count *= plan.axes[i].size;
  if (count > 0)
    om_parallel(count, walk->parallel ? ELEMENTS_WORTH_A_THREAD : count, follow, &plan);
}

#define INLINED static inline __attribute__((always_inline))

INLINED void transfer(bool storing, int32_t dtype, char *data, int64_t offset, int64_t step,
                      int64_t count, double *values) {
  for (int64_t i = 0; i < count; i++)
    if (storing)
      om_store(dtype, data, offset + i * step, values[i]);
    else
      values[i] = om_load(dtype, data, offset + i * step);
}

/* A neighbour in the same byte may be another thread's, unless it is in this run too. */
INLINED void store_packed(int32_t dtype, char *data, int64_t offset, int64_t step, int64_t count,
                          const double *values) {
  uint8_t codes[OM_RUN_LENGTH];
  for (int64_t i = 0; i < count; i++)
    codes[i] = (uint8_t)om_code_of_value(om_format_of(dtype), values[i]);
  for (int64_t i = 0; i < count; i++) {
    int64_t at = offset + i * step, shift = at % 2 * 4;
    if (step == 1 && !shift && i + 1 < count) {
      data[at / 2] = (char)(codes[i] | codes[i + 1] << 4);
      i++;
    } else {
      __atomic_fetch_and((uint8_t *)&data[at / 2], 0xf0 >> shift, __ATOMIC_RELAXED);
      __atomic_fetch_or((uint8_t *)&data[at / 2], codes[i] << shift, __ATOMIC_RELAXED);
    }
  }
}

INLINED void load_packed(int32_t dtype, const char *data, int64_t offset, int64_t step,
                         int64_t count, double *values) {
  double meanings[16];
  for (int code = 0; code < 16; code++)
    meanings[code] = om_value_of_code(om_format_of(dtype), code);
  for (int64_t i = 0, at = offset; i < count; i++, at += step)
    values[i] = meanings[data[at >> 1] >> (at & 1) * 4 & 15];
}

/* Runs with no gaps are nearly all of the work. With their type and step as constants, the compiler
 * can vectorise them. */
INLINED void transfer_run(bool storing, const om_run *run, int set, const om_view *view,
                          double *values) {
  int64_t count = run->count, offset = view->skips + run->offsets[set], step = run->steps[set];
  if (step == 1 && view->dtype == OM_F64)
    transfer(storing, OM_F64, view->data, offset, 1, count, values);
  else if (step == 1 && view->dtype == OM_F32)
    transfer(storing, OM_F32, view->data, offset, 1, count, values);
  else if (step == 1 && view->dtype == OM_F16)
    transfer(storing, OM_F16, view->data, offset, 1, count, values);
  else if (step == 1 && view->dtype == OM_BF16)
    transfer(storing, OM_BF16, view->data, offset, 1, count, values);
  else if (step == 1 && view->dtype == OM_E4M3)
    transfer(storing, OM_E4M3, view->data, offset, 1, count, values);
  else if (step == 1 && view->dtype == OM_I8)
    transfer(storing, OM_I8, view->data, offset, 1, count, values);
  else if (storing && view->dtype == OM_U4)
    store_packed(OM_U4, view->data, offset, step, count, values);
  else if (storing && om_is_packed(view->dtype))
    store_packed(view->dtype, view->data, offset, step, count, values);
  else if (om_is_packed(view->dtype))
    load_packed(view->dtype, view->data, offset, step, count, values);
  else
    transfer(storing, view->dtype, view->data, offset, step, count, values);
}

OM_VECTORIZED void om_run_load(const om_run *run, int set, const om_view *view, double *values) {
  transfer_run(false, run, set, view, values);
}

OM_VECTORIZED void om_run_store(const om_run *run, int set, const om_view *view,
                                const double *values) {
  transfer_run(true, run, set, view, (double *)values);
}

OM_VECTORIZED void om_run_clamp(const om_run *run, const om_view *view, double *values) {
  if (!om_is_small(view->dtype))
    return;
  double lowest = om_lowest(om_format_of(view->dtype)),
         largest = om_largest(om_format_of(view->dtype));
  for (int64_t i = 0; i < run->count; i++)
    values[i] = isfinite(values[i]) ? CLAMP(values[i], lowest, largest) : values[i];
}
