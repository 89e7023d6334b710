/* Pooling, with a vector of channels at each place of a plane. A thread brings such planes into that
 * form, whatever their layout, and takes the results back. */
#include <math.h>
#include <omp.h>

#include "plugins/cpu_ref/kernels/kernels.h"
#include "plugins/cpu_ref/loops/tiles.h"
#include "plugins/cpu_ref/window.h"

enum { CHANNELS = 16 };

#define EACH_CHANNEL(c) _Pragma("omp simd") for (int c = 0; (c) < CHANNELS; (c)++)

typedef float place[CHANNELS];

typedef struct {
  window w;
  bool counts_pad;
  place *x, *y; /* or their gradients */
  int32_t (*indices)[CHANNELS];
} planes;

/* The taps of one window that meet x, along one axis. */
typedef struct {
  int64_t first, end, step; /* places in x */
  int64_t counted;          /* in an average's divisor */
} taps;

static inline taps taps_of(const planes *p, int axis, int64_t at) {
  const window *w = &p->w;
  int64_t step = w->dilation.at[axis], size = w->x.at[axis], start = x_coordinate(w, axis, at, 0);
  int64_t end = start + (w->kernel.at[axis] - 1) * step + 1, margin = p->counts_pad * w->pad.at[axis];
  int64_t first = start >= 0 ? start : step == 1 ? 0 : (start % step + step) % step;
  return (taps){first, smaller(end, size), step, smaller(end, size + margin) - larger(start, -margin)};
}

/* Runs the statement that follows for each window, whose number is `at`. */
#define EACH_WINDOW(p, at, along)                                                                  \
  taps along[3];                                                                                   \
  for (int64_t d_ = 0, at = 0; along[0] = taps_of(p, 0, d_), d_ < (p)->w.y.at[0]; d_++)            \
    for (int64_t h_ = 0; along[1] = taps_of(p, 1, h_), h_ < (p)->w.y.at[1]; h_++)                  \
      for (int64_t w_ = 0; along[2] = taps_of(p, 2, w_), w_ < (p)->w.y.at[2]; w_++, (at)++)

#define EACH_TAP(p, under, along)                                                                  \
  for (int64_t i_ = along[0].first; i_ < along[0].end; i_ += along[0].step)                        \
    for (int64_t j_ = along[1].first; j_ < along[1].end; j_ += along[1].step)                      \
      for (int64_t row_ = (i_ * (p)->w.x.at[1] + j_) * (p)->w.x.at[2],                             \
                   under = row_ + along[2].first;                                                  \
           (under) < row_ + along[2].end; (under) += along[2].step)

VECTORIZED static void find_maxima(planes p) {
  EACH_WINDOW(&p, at, along) {
    place best;
    EACH_CHANNEL(c) best[c] = -INFINITY;
    EACH_TAP(&p, under, along)
    EACH_CHANNEL(c) best[c] = (p.x[under][c] > best[c]) | isnan(p.x[under][c]) ? p.x[under][c] : best[c];
    memcpy(p.y[at], best, sizeof best);
    if (!p.indices)
      continue;
    int32_t places[CHANNELS] = {0};
    EACH_TAP(&p, under, along)
    EACH_CHANNEL(c) places[c] = (p.x[under][c] == best[c]) | isnan(p.x[under][c]) ? (int32_t)under : places[c];
    memcpy(p.indices[at], places, sizeof places);
  }
}

static inline float divisor_of(const taps *along) {
  return (float)(along[0].counted * along[1].counted * along[2].counted);
}

VECTORIZED static void find_averages(planes p) {
  EACH_WINDOW(&p, at, along) {
    place sum = {0};
    EACH_TAP(&p, under, along)
    EACH_CHANNEL(c) sum[c] += p.x[under][c];
    float divisor = divisor_of(along);
    EACH_CHANNEL(c) p.y[at][c] = sum[c] / divisor;
  }
}

VECTORIZED static void spread_averages(planes p) {
  memset(p.x, 0, volume(p.w.x) * sizeof *p.x);
  EACH_WINDOW(&p, at, along) {
    place share;
    float divisor = divisor_of(along);
    EACH_CHANNEL(c) share[c] = p.y[at][c] / divisor;
    EACH_TAP(&p, under, along)
    EACH_CHANNEL(c) p.x[under][c] += share[c];
  }
}

/* Moves some channels of one image, between a tensor and its planes. */
static void move_planes(const job *j, const char *name, int64_t task, void *planes_of_it) {
  const om_tensor *t = tensor_named(j, name);
  int64_t blocks = (t->dims[1] + CHANNELS - 1) / CHANNELS, first = task % blocks * CHANNELS;
  int64_t area = om_element_count(t) / t->dims[0] / t->dims[1], row_step;
  bool merges = merge_axes(t->dims + 2, t->strides + 2, t->rank - 2, &row_step);
  tile some = {.dtype = t->dtype,
               .data = data_named(j, name),
               .step = t->strides[1],
               .columns = smaller(CHANNELS, t->dims[1] - first),
               .row_step = merges ? row_step : t->strides[t->rank - 1],
               .rows = merges ? area : t->dims[t->rank - 1]};
  if (t->access == OM_READ && some.columns < CHANNELS) /* subnormal rubbish would be slow */
    memset(planes_of_it, 0, area * sizeof(place));
  for (int64_t at = 0; at < area; at += some.rows) {
    some.start = om_element_offset(t, (task / blocks * t->dims[1] + first) * area + at);
    if (t->access == OM_READ)
      vectors->load(((place *)planes_of_it)[at], CHANNELS, &some);
    else
      vectors->store(&some, ((place *)planes_of_it)[at], CHANNELS);
  }
}

bool pool(job *j) {
  bool is_backward = tensor_named(j, "dy"), has_indices = tensor_named(j, "indices");
  const char *large = is_backward ? "dx" : "x", *small = is_backward ? "dy" : "y";
  const om_tensor *x = tensor_named(j, large);
  window w = window_of(j->problem, x, tensor_named(j, small), om_integers(j->problem, "kernel"));
  void (*pass)(planes) = is_backward                            ? spread_averages
                         : om_is_op(j->problem, "maxpool.fwd") ? find_maxima
                                                                : find_averages;
  int64_t tasks = x->dims[0] * ((x->dims[1] + CHANNELS - 1) / CHANNELS);
  int threads = (int)smaller(tasks, threads_for(om_element_count(x), j->threads));
  int64_t places = volume(w.x) + (1 + has_indices) * volume(w.y);
  place *memory = take_piece(&j->workspace, threads * places, sizeof(place));
  j->longest_sum = pass == find_maxima ? 0 : volume(w.kernel);
  if (is_rehearsal(j))
    return volume(w.x) <= INT32_MAX;
#pragma omp parallel for num_threads(j->threads) if (threads > 1)
  for (int part = 0; part < threads; part++) {
    planes p = {w, om_integer(j->problem, "count_pad"), memory + part * places};
    p.y = p.x + volume(w.x);
    p.indices = has_indices ? (void *)(p.y + volume(w.y)) : NULL;
    for (int64_t task = share(tasks, part, threads); task < share(tasks, part + 1, threads); task++) {
      move_planes(j, is_backward ? small : large, task, is_backward ? p.y : p.x);
      pass(p);
      move_planes(j, is_backward ? large : small, task, is_backward ? p.x : p.y);
      if (has_indices)
        move_planes(j, "indices", task, p.indices);
    }
  }
  return true;
}
