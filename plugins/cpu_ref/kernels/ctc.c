/* CTC's recursions in log space. A thread takes an item, and its states lie along the vectors. */
#include <math.h>
#include <omp.h>
#include <opmatch/elements.h>

#include "plugins/cpu_ref/kernels/kernels.h"
#include "plugins/cpu_ref/loops/tiles.h"

enum { FRAMES, BATCH, CLASSES };
enum { MARGIN = 2 }; /* states of no chance, on both sides of a row */

typedef struct {
  int64_t frames, states, classes;
  float *logs;   /* of each frame's probabilities */
  float *alphas; /* a row for each frame */
  float *betas;  /* two rows, which take turns */
  float *skips;  /* a row: 0 where a state may be reached from two before it, and else -Inf */
  float *terms;  /* three for each state */
  float *shares; /* of each class */
  int32_t *class_of;
} item;

static int64_t row_size(const item *it) {
  return it->states + 2 * MARGIN;
}

static void make_room(item *it, pieces *memory) {
  it->logs = take_piece(memory, it->frames * it->classes, sizeof(float));
  it->alphas = take_piece(memory, (it->frames + 3) * row_size(it), sizeof(float));
  it->terms = take_piece(memory, 3 * it->states, sizeof(float));
  it->shares = take_piece(memory, it->classes, sizeof(float));
  it->class_of = take_piece(memory, it->states, sizeof(int32_t));
}

/* The chance of coming to each state from those before it (direction 1), or after it (-1). */
VECTORIZED static void arrive(const item *it, const float *from, int direction, float *to) {
  int64_t count = it->states;
  const float *skips = it->skips + (direction < 0 ? MARGIN : 0);
  float *middles = it->terms, *lows = middles + count;
#pragma omp simd
  for (int64_t s = 0; s < count; s++) {
    float a = from[s], b = from[s - direction], c = from[s - 2 * direction] + skips[s];
    float high = a > b ? a : b, low = a > b ? b : a, peak = c > high ? c : high;
    float shift = peak == -INFINITY ? 0 : peak;
    middles[s] = (c > high ? high : c) - shift, lows[s] = low - shift;
    to[s] = peak;
  }
  vectors->apply(EXP, middles, middles, 2 * count);
#pragma omp simd
  for (int64_t s = 0; s < count; s++)
    middles[s] += lows[s] + 1;
  vectors->apply(LOG, middles, middles, count);
#pragma omp simd
  for (int64_t s = 0; s < count; s++)
    to[s] += middles[s];
}

VECTORIZED static void emit(const item *it, int64_t frame, float *row) {
  const float *logs = it->logs + frame * it->classes;
#pragma omp simd
  for (int64_t s = 0; s < it->states; s++)
    row[s] += logs[it->class_of[s]];
}

static float forward(const item *it) {
  if (!it->frames)
    return it->states > 1 ? -INFINITY : 0;
  float *row = it->alphas;
  row[0] = 0, row[it->states > 1] = 0;
  emit(it, 0, row);
  for (int64_t frame = 1; frame < it->frames; frame++, row += row_size(it)) {
    arrive(it, row, 1, row + row_size(it));
    emit(it, frame, row + row_size(it));
  }
  float a = row[it->states - 1], b = row[it->states - 2], peak = a > b ? a : b;
  return peak == -INFINITY && !isnan(a) ? peak : peak + logf(expf(a - peak) + expf(b - peak));
}

/* Replaces each frame's logarithms by its gradient. */
VECTORIZED static void backward(const item *it, float likelihood) {
  float *beta = it->betas, *spare = beta + row_size(it), *through = it->terms + 2 * it->states;
  beta[it->states - 1] = 0, beta[larger(it->states - 2, 0)] = 0;
  for (int64_t frame = it->frames - 1; frame >= 0; frame--) {
    const float *alpha = it->alphas + frame * row_size(it);
    float *logs = it->logs + frame * it->classes, *shares = it->shares;
#pragma omp simd
    for (int64_t s = 0; s < it->states; s++)
      through[s] = alpha[s] + beta[s];
    vectors->exponentials(through, through, likelihood, it->states);
    memset(shares, 0, it->classes * sizeof *shares);
    float blanks = through[0];
    for (int64_t s = 1; s < it->states; s += 2) {
      shares[it->class_of[s]] += through[s];
      blanks += through[s + 1];
    }
    shares[it->class_of[0]] = blanks;
    emit(it, frame, beta);
    arrive(it, beta, -1, spare);
    float *next = spare;
    spare = beta, beta = next;
    vectors->apply(EXP, logs, logs, it->classes);
#pragma omp simd
    for (int64_t c = 0; c < it->classes; c++)
      logs[c] -= shares[c];
  }
}

/* Returns false if a frame has NaN, which the comparisons of the recursions could lose. */
VECTORIZED static bool take_logarithms(const item *it) {
  bool clean = true;
  for (float *x = it->logs; x < it->logs + it->frames * it->classes; x += it->classes) {
    float peak = vectors->largest(x, 1, it->classes);
    float total = logf(vectors->exponentials(it->shares, x, peak, it->classes));
#pragma omp simd
    for (int64_t c = 0; c < it->classes; c++)
      x[c] = x[c] - peak - total;
    clean &= !isnan(total);
  }
  return clean;
}

static void set_up(const job *j, item *it, const int32_t *labels, int64_t step) {
  int64_t cells = (it->frames + 3) * row_size(it);
  for (int64_t i = 0; i < cells; i++)
    it->alphas[i] = -INFINITY;
  it->alphas += MARGIN;
  it->betas = it->alphas + it->frames * row_size(it);
  it->skips = it->betas + 2 * row_size(it);
  for (int64_t s = 0, blank = om_integer(j->problem, "blank"); s < it->states; s++) {
    it->class_of[s] = s % 2 ? labels[s / 2 * step] : (int32_t)blank;
    it->skips[s] = s >= 2 && it->class_of[s] != it->class_of[s - 2] ? 0 : -INFINITY;
  }
}

static tile frames_of(const job *j, const char *name, int64_t index, int64_t first, int64_t end) {
  const om_tensor *t = tensor_named(j, name);
  return (tile){t->dtype,
                data_named(j, name),
                index * t->strides[BATCH] + first * t->strides[FRAMES],
                t->strides[CLASSES],
                t->dims[CLASSES],
                t->strides[FRAMES],
                end - first};
}

static void take_item(const job *j, int64_t index, int64_t first_label, pieces memory) {
  const om_tensor *x = tensor_named(j, "x"), *loss = tensor_named(j, "loss");
  item it = {om_integers(j->problem, "input_lengths")[index],
             2 * om_integers(j->problem, "target_lengths")[index] + 1, x->dims[CLASSES]};
  make_room(&it, &memory);
  int64_t step = tensor_named(j, "targets")->strides[0];
  const int32_t *labels = data_named(j, "targets");
  set_up(j, &it, it.states > 1 ? labels + first_label * step : NULL, step);
  vectors->load(it.logs, it.classes, (tile[]){frames_of(j, "x", index, 0, it.frames)});
  float likelihood = take_logarithms(&it) ? forward(&it) : NAN;
  bool zeroed = likelihood == -INFINITY && om_integer(j->problem, "zero_infinity");
  om_store(loss->dtype, data_named(j, "loss"), index * loss->strides[0], zeroed ? 0 : -likelihood);
  it.frames = zeroed ? 0 : it.frames;
  backward(&it, likelihood);
  vectors->store((tile[]){frames_of(j, "dx", index, 0, it.frames)}, it.logs, it.classes);
  memset(it.shares, 0, it.classes * sizeof *it.shares);
  vectors->store((tile[]){frames_of(j, "dx", index, it.frames, x->dims[FRAMES])}, it.shares, 0);
}

bool ctc(job *j) {
  const int64_t *dims = om_tensor_at(j->problem, om_tensor_index(j->problem, "x"))->dims,
                *labels = om_integers(j->problem, "target_lengths");
  int64_t *starts = take_piece(&j->workspace, dims[BATCH] + 1, sizeof *starts);
  uint64_t size = 0;
  for (int64_t i = 0, start = 0; i < dims[BATCH]; start += labels[i++]) {
    pieces measure = {0};
    make_room(
        &(item){om_integers(j->problem, "input_lengths")[i], 2 * labels[i] + 1, dims[CLASSES]},
        &measure);
    size = larger((int64_t)size, (int64_t)measure.taken);
    if (starts)
      starts[i] = start;
  }
  int threads = (int)smaller(j->threads, dims[BATCH]);
  char *memory = take_piece(&j->workspace, threads, size);
  if (!starts) /* a rehearsal */
    return dims[CLASSES] <= INT32_MAX;
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (int64_t i = 0; i < dims[BATCH]; i++)
    take_item(j, i, starts[i], (pieces){memory, omp_get_thread_num() * size});
  return true;
}
