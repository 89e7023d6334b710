#include "core/tensor/view.h"

#include "core/base/bytes.h"
#include "core/base/parallel.h"
#include "core/base/text.h"
#include "core/tensor/walk.h"

void om_tensor_lay_out(om_tensor *tensor, om_layout layout) {
  int64_t stride = 1;
  for (int place = tensor->rank - 1; place >= 0; place--) {
    int axis = om_stored_axis(layout, tensor->rank, place);
    tensor->strides[axis] = stride;
    stride *= MAX(tensor->dims[axis], 1);
  }
}

double om_tensor_span(const om_tensor *tensor) {
  double span = 1;
  for (int axis = 0; axis < tensor->rank; axis++)
    span += (double)(tensor->dims[axis] - 1) * (double)tensor->strides[axis];
  return om_element_count(tensor) ? span : 0;
}

size_t om_tensor_bytes(const om_tensor *tensor) {
  return om_bytes_of(tensor->dtype, (int64_t)om_tensor_span(tensor));
}

bool om_tensor_nests(const om_tensor *tensor) {
  for (int axis = 0; axis < tensor->rank; axis++) {
    int64_t reach = 0;
    for (int other = 0; other < tensor->rank; other++)
      if (other != axis && tensor->strides[other] <= tensor->strides[axis])
        reach += (tensor->dims[other] - 1) * tensor->strides[other];
    if (tensor->dims[axis] > 1 && tensor->strides[axis] <= reach)
      return false;
  }
  return true;
}

bool om_tensor_overlaps(const om_tensor *tensor) {
  enum { LARGEST_TRIED = 1 << 24 };
  if (om_tensor_nests(tensor))
    return false;
  int64_t count = om_element_count(tensor), span = (int64_t)om_tensor_span(tensor);
  if (count > span || span > LARGEST_TRIED)
    return true;
  g_autofree bool *taken = g_new0(bool, span);
  for (int64_t i = 0; i < count; i++) {
    int64_t offset = om_element_offset(tensor, i);
    if (taken[offset])
      return true;
    taken[offset] = true;
  }
  return false;
}

char *om_element_name(const om_tensor *tensor, const int64_t *coordinates) {
  GString *name = g_string_append_c(g_string_new(tensor->name), '[');
  om_append_integers(name, coordinates, tensor->rank, ",");
  return g_string_free(g_string_append_c(name, ']'), FALSE);
}

void om_element_coordinates(const om_tensor *tensor, int64_t index, int64_t *coordinates) {
  for (int axis = tensor->rank - 1; axis >= 0; axis--) {
    coordinates[axis] = index % tensor->dims[axis];
    index /= tensor->dims[axis];
  }
}

char *om_format_element(int32_t dtype, double value) {
  int precision = om_format_of(dtype)->precision;
  int digits = om_is_small(dtype) ? 6 : precision ? (int)ceil(precision * log10(2)) + 1 : 17;
  return isnan(value) ? g_strdup("NaN") : g_strdup_printf("%.*g", digits, value);
}

om_view om_view_of(const om_tensor *tensor, const void *data) {
  om_view view = {(char *)data, tensor->dtype, tensor->rank};
  memcpy(view.dims, tensor->dims, sizeof tensor->dims);
  memcpy(view.strides, tensor->strides, sizeof tensor->strides);
  return view;
}

om_view om_view_dense(const om_tensor *tensor, int32_t dtype, const void *data) {
  om_tensor dense = *tensor;
  dense.dtype = dtype;
  om_tensor_lay_out(&dense, OM_NCHW);
  return om_view_of(&dense, data);
}

om_view om_view_narrow(om_view view, int axis, int64_t first, int64_t count) {
  int64_t bits = om_format_of(view.dtype)->bits, start = view.skips + first * view.strides[axis];
  view.data += start * bits / 8;
  view.skips = start * bits % 8 != 0;
  view.dims[axis] = count;
  return view;
}

bool om_view_overlaps(const om_view *view) {
  om_tensor tensor = {0};
  for (int axis = 0; axis < view->rank; axis++)
    if (view->dims[axis] > 1) {
      tensor.dims[tensor.rank] = view->dims[axis];
      tensor.strides[tensor.rank++] = view->strides[axis];
    }
  return om_tensor_overlaps(&tensor);
}

typedef struct {
  const om_view *to, *from;
  const double *const *weights;
  double grid;
  int byte;
  int *differ;
  bool streams;
} pass;

static bool is_beyond_caches(const om_view *view) {
  double bytes = om_format_of(view->dtype)->size;
  for (int axis = 0; axis < view->rank; axis++)
    bytes *= (double)view->dims[axis];
  return bytes >= OM_BEYOND_CACHES;
}

static void copy_run(const om_run *run, const void *data) {
  const pass *copy = data;
  double values[OM_RUN_LENGTH];
  bool direct = copy->to->dtype == OM_F64 && run->steps[0] == 1;
  om_run_load(run, 1, copy->from, direct ? (double *)copy->to->data + run->offsets[0] : values);
  if (!direct)
    om_run_store(run, 0, copy->to, values);
}

static char *element_of(const om_view *view, const om_run *run, int set, int64_t i) {
  return view->data + (run->offsets[set] + i * run->steps[set]) * om_format_of(view->dtype)->size;
}

/* How many of the run's elements lie side by side in both of its views. */
static int64_t adjacent(const om_run *run) {
  return run->steps[0] == 1 && run->steps[1] == 1 ? run->count : 1;
}

static void copy_bits_of_run(const om_run *run, const void *data) {
  const pass *copy = data;
  size_t size = adjacent(run) * om_format_of(copy->to->dtype)->size;
  for (int64_t i = 0; i < run->count; i += adjacent(run))
    if (copy->streams)
      om_stream_copy(element_of(copy->to, run, 0, i), element_of(copy->from, run, 1, i), size);
    else
      memcpy(element_of(copy->to, run, 0, i), element_of(copy->from, run, 1, i), size);
}

void om_view_copy(const om_view *to, const om_view *from) {
  bool alike = to->dtype == from->dtype && !om_is_packed(to->dtype);
  om_walk_runs(&(om_walk){to,
                          {from->strides},
                          alike ? copy_bits_of_run : copy_run,
                          &(pass){to, from, .streams = is_beyond_caches(to)},
                          .parallel = true,
                          .long_runs = alike});
}

static void compare_bits_of_run(const om_run *run, const void *data) {
  const pass *both = data;
  size_t size = adjacent(run) * om_format_of(both->to->dtype)->size;
  if (om_is_packed(both->to->dtype)) {
    double one[OM_RUN_LENGTH], other[OM_RUN_LENGTH];
    om_run_load(run, 0, both->to, one);
    om_run_load(run, 1, both->from, other);
    g_atomic_int_or(both->differ, memcmp(one, other, run->count * sizeof *one) != 0);
    return;
  }
  for (int64_t i = 0; i < run->count && !g_atomic_int_get(both->differ); i += adjacent(run))
    if (memcmp(element_of(both->to, run, 0, i), element_of(both->from, run, 1, i), size) != 0)
      g_atomic_int_set(both->differ, 1);
}

bool om_view_same_bits(const om_view *a, const om_view *b) {
  int differ = 0;
  om_walk_runs(&(om_walk){a,
                          {b->strides},
                          compare_bits_of_run,
                          &(pass){a, b, .differ = &differ},
                          .parallel = true,
                          .long_runs = !om_is_packed(a->dtype)});
  return !differ;
}

/* Cuts what follows the view's first period along an axis into the whole periods and the rest. Each
 * is paired with the part of the first period that it repeats. */
static void pair_repeats(const om_view *view, int axis, int64_t period, om_view later[2],
                         om_view first[2]) {
  int64_t times = view->dims[axis] / period, rest = view->dims[axis] % period;
  later[0] = om_view_narrow(*view, axis, period, period);
  first[0] = om_view_narrow(*view, axis, 0, period);
  later[0].rank = first[0].rank = view->rank + 1;
  later[0].dims[view->rank] = first[0].dims[view->rank] = times - 1;
  later[0].strides[view->rank] = period * view->strides[axis];
  first[0].strides[view->rank] = 0;
  later[1] = om_view_narrow(*view, axis, rest ? times * period : 0, rest);
  first[1] = om_view_narrow(*view, axis, 0, rest);
}

bool om_view_repeats(const om_view *view, int axis, int64_t period) {
  if (period >= view->dims[axis])
    return true;
  om_view later[2], first[2];
  pair_repeats(view, axis, period, later, first);
  return om_view_same_bits(&later[0], &first[0]) && om_view_same_bits(&later[1], &first[1]);
}

void om_view_repeat(const om_view *view, const int64_t *period) {
  enum { LONG_RUN = 1024 };
  om_view done = *view;
  for (int axis = 0; axis < view->rank; axis++)
    done.dims[axis] = view->strides[axis] ? MIN(period[axis], view->dims[axis]) : 1;
  for (;;) {
    /* The innermost axis first, so that most of the copying is of long runs. */
    int axis = -1;
    for (int i = 0; i < view->rank; i++)
      if (view->strides[i] && done.dims[i] < view->dims[i] &&
          (axis < 0 || view->strides[i] < view->strides[axis]))
        axis = i;
    if (axis < 0)
      return;
    int64_t length = done.dims[axis];
    bool is_short = length * view->strides[axis] < LONG_RUN;
    done.dims[axis] = is_short ? MIN(2 * length, view->dims[axis]) : view->dims[axis];
    om_view later[2], first[2];
    pair_repeats(&done, axis, length, later, first);
    om_view_copy(&later[0], &first[0]);
    om_view_copy(&later[1], &first[1]);
  }
}

double *om_view_gather(const om_tensor *tensor, const om_view *view) {
  double *values = g_new(double, om_element_count(tensor));
  om_view dense = om_view_dense(tensor, OM_F64, values);
  om_view_copy(&dense, view);
  return values;
}

static void set_run(const om_run *run, const void *data) {
  const pass *set = data;
  size_t size = om_format_of(set->to->dtype)->size;
  int64_t together = run->steps[0] == 1 ? run->count : 1;
  for (int64_t i = 0; i < run->count; i += together)
    if (set->streams)
      om_stream_set(element_of(set->to, run, 0, i), set->byte, together * size);
    else
      memset(element_of(set->to, run, 0, i), set->byte, together * size);
}

/* A whole packed tensor, as its bytes. */
static om_view as_bytes(om_view view) {
  for (int axis = 0; axis < view.rank; axis++)
    *(view.strides[axis] == 1 && view.dims[axis] > 1 ? &view.dims[axis] : &view.strides[axis]) /= 2;
  view.dtype = OM_U8;
  return view;
}

void om_view_set_bytes(const om_view *view, int byte) {
  view = om_is_packed(view->dtype) ? (om_view[]){as_bytes(*view)} : view;
  om_walk_runs(&(om_walk){view,
                          {0},
                          set_run,
                          &(pass){view, .byte = byte, .streams = is_beyond_caches(view)},
                          .parallel = true,
                          .long_runs = true});
}

static void swap_run(const om_run *run, const void *data) {
  const pass *swap = data;
  size_t size = om_format_of(swap->to->dtype)->size;
  int64_t together = run->steps[0] == 1 ? run->count : 1;
  for (int64_t i = 0; i < run->count; i += together) {
    char *one = element_of(swap->to, run, 0, i), *other = element_of(swap->from, run, 0, i);
    for (size_t byte = 0; byte < together * size; byte++) {
      char kept = one[byte];
      one[byte] = other[byte], other[byte] = kept;
    }
  }
}

void om_view_swap(const om_view *view, int axis, int64_t one, int64_t other) {
  om_view a = om_view_narrow(*view, axis, one, 1), b = om_view_narrow(*view, axis, other, 1);
  om_walk_runs(&(om_walk){&a, {0}, swap_run, &(pass){&a, &b}, .long_runs = true});
}

enum { FROM, TO, ROW, COLUMN };

static inline __attribute__((always_inline)) void fold_values(const om_run *run, const pass *fold,
                                                              int32_t dtype, const void *values) {
  const double *row = fold->weights[0] + run->offsets[ROW];
  const double *column = fold->weights[1] + run->offsets[COLUMN];
  double *sum = (double *)fold->to->data + run->offsets[TO];
  if (run->steps[ROW] || run->steps[COLUMN]) {
    const double *along = run->steps[ROW] ? row : column, *across = run->steps[ROW] ? column : row;
    double dot = 0;
#pragma omp simd reduction(+ : dot)
    for (int64_t i = 0; i < run->count; i++)
      dot += along[i] * om_load(dtype, values, i);
    *sum += *across * dot;
  } else {
    double weight = *row * *column;
    for (int64_t i = 0, count = run->count, step = run->steps[TO]; i < count; i++)
      sum[i * step] += weight * om_load(dtype, values, i);
  }
}

OM_VECTORIZED static void fold_run(const om_run *run, const void *data) {
  const pass *fold = data;
  if (fold->from->dtype == OM_F32 && run->steps[FROM] == 1 && fold->grid == 0) {
    fold_values(run, fold, OM_F32, element_of(fold->from, run, FROM, 0));
    return;
  }
  double values[OM_RUN_LENGTH];
  om_run_load(run, FROM, fold->from, values);
  if (fold->grid != 0)
    for (int64_t i = 0; i < run->count; i++)
      values[i] = rint(values[i] / fold->grid);
  fold_values(run, fold, OM_F64, values);
}

typedef struct {
  pass whole;
  int axis; /* along which the threads share the work */
  GMutex lock;
} folding;

static void add_run(const om_run *run, const void *data) {
  const pass *add = data;
  for (int64_t i = 0; i < run->count; i++)
    ((double *)add->to->data)[run->offsets[0] + i * run->steps[0]] +=
        ((const double *)add->from->data)[run->offsets[1] + i * run->steps[1]];
}

/* Each thread has sums of its own. They are exact, so the order in which they join is no matter. */
static void fold_range(int64_t first, int64_t end, void *data) {
  static const int64_t row[OM_VIEW_RANK] = {1, 0}, column[OM_VIEW_RANK] = {0, 1};
  folding *fold = data;
  int axis = fold->axis;
  om_view from = om_view_narrow(*fold->whole.from, axis, first, end - first), to = *fold->whole.to;
  const double *weights[] = {fold->whole.weights[0], fold->whole.weights[1]};
  if (axis < 2)
    weights[axis] += first;
  else
    to = om_view_narrow(to, axis, first, end - first);
  om_view own = to;
  int64_t count = 1;
  for (int i = own.rank - 1; i >= 0; count *= own.dims[i--])
    own.strides[i] = i < 2 ? 0 : count;
  g_autofree double *sums = g_new0(double, count);
  own.data = (char *)sums;
  om_walk_runs(&(om_walk){&from,
                          {own.strides, row, column},
                          fold_run,
                          &(pass){&own, &from, weights, fold->whole.grid}});
  g_mutex_lock(&fold->lock);
  om_walk_runs(&(om_walk){&to, {own.strides}, add_run, &(pass){&to, &own}});
  g_mutex_unlock(&fold->lock);
}

void om_view_fold(const om_view *to, const om_view *from, const double *const weights[2],
                  double grid) {
  enum { SLICES_WORTH_A_THREAD = 4, ELEMENTS_WORTH_A_THREAD = 1 << 16 };
  folding fold = {{to, from, weights, grid}};
  /* The outermost axis that is long enough to share. */
  int64_t count = 1, best = -1;
  for (int axis = 0; axis < from->rank; count *= from->dims[axis++])
    if (from->dims[axis] >= 4 * SLICES_WORTH_A_THREAD && from->strides[axis] > best)
      best = from->strides[fold.axis = axis];
  int64_t slices = from->dims[fold.axis];
  om_view_set_bytes(to, 0);
  g_mutex_init(&fold.lock);
  om_parallel(slices, MAX(SLICES_WORTH_A_THREAD, ELEMENTS_WORTH_A_THREAD * slices / MAX(count, 1)),
              fold_range, &fold);
  g_mutex_clear(&fold.lock);
}
