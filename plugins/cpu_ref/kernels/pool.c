/* Pooling, with the channels along the vectors. A thread takes some channels of an image: where they
 * lie, if that is in this form, and otherwise through a copy. */
#include <math.h>

#include "plugins/cpu_ref/kernels/kernels.h"
#include "plugins/cpu_ref/loops/tiles.h"
#include "plugins/cpu_ref/window.h"

enum { NARROW = 16, WIDE = 64 }; /* channels that are kept in registers together */

#define INLINED static inline __attribute__((always_inline))
#define EACH_CHANNEL(c, count) _Pragma("omp simd") for (int c = 0; (c) < (count); (c)++)

typedef struct {
  float *data;
  int64_t pitch; /* from one place of the plane to the next */
} plane;

typedef struct {
  window w;
  bool counts_pad;
  int64_t channels;     /* a multiple of NARROW */
  plane x, y, indices; /* or the gradients of x and y */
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

/* Each of these takes one window, and `count` channels from the `first` on. */
typedef void window_function(const planes *p, const taps *along, int64_t at, int64_t first, int count);

INLINED void find_maximum(const planes *p, const taps *along, int64_t at, int64_t first, int count) {
  float best[WIDE], tainted[WIDE]; /* the second is NaN if any is */
  EACH_CHANNEL (c, count)
    best[c] = -INFINITY, tainted[c] = 0;
  EACH_TAP (p, under, along)
    EACH_CHANNEL (c, count) {
      float value = p->x.data[under * p->x.pitch + first + c];
      best[c] = value > best[c] ? value : best[c];
      tainted[c] += fabsf(value);
    }
  EACH_CHANNEL (c, count)
    p->y.data[at * p->y.pitch + first + c] = isnan(tainted[c]) ? tainted[c] : best[c];
  if (!p->indices.data)
    return;
  int32_t places[WIDE] = {0};
  EACH_TAP (p, under, along)
    EACH_CHANNEL (c, count) {
      float value = p->x.data[under * p->x.pitch + first + c];
      places[c] = (isnan(tainted[c]) ? isnan(value) : value == best[c]) ? (int32_t)under : places[c];
    }
  memcpy(p->indices.data + at * p->indices.pitch + first, places, count * sizeof *places);
}

INLINED float share_of(const taps *along) {
  return 1 / (float)(along[0].counted * along[1].counted * along[2].counted);
}

INLINED void find_average(const planes *p, const taps *along, int64_t at, int64_t first, int count) {
  float sums[WIDE], share = share_of(along);
  EACH_CHANNEL (c, count)
    sums[c] = 0;
  EACH_TAP (p, under, along)
    EACH_CHANNEL (c, count)
      sums[c] += p->x.data[under * p->x.pitch + first + c];
  EACH_CHANNEL (c, count)
    p->y.data[at * p->y.pitch + first + c] = sums[c] * share;
}

INLINED void spread_average(const planes *p, const taps *along, int64_t at, int64_t first,
                            int count) {
  float parts[WIDE], share = share_of(along);
  EACH_CHANNEL (c, count)
    parts[c] = p->y.data[at * p->y.pitch + first + c] * share;
  EACH_TAP (p, under, along)
    EACH_CHANNEL (c, count)
      p->x.data[under * p->x.pitch + first + c] += parts[c];
}

INLINED void slide(const planes *p, window_function *take) {
  EACH_WINDOW (p, at, along) {
    int64_t first = 0;
    for (; first + WIDE <= p->channels; first += WIDE)
      take(p, along, at, first, WIDE);
    for (; first < p->channels; first += NARROW)
      take(p, along, at, first, NARROW);
  }
}

VECTORIZED static void find_maxima(planes p) {
  slide(&p, find_maximum);
}

VECTORIZED static void find_averages(planes p) {
  slide(&p, find_average);
}

VECTORIZED static void spread_averages(planes p) {
  int64_t places = volume(p.w.x), together = p.x.pitch == p.channels ? places : 1;
  for (int64_t at = 0; at < places; at += together)
    memset(p.x.data + at * p.x.pitch, 0, together * p.channels * sizeof(float));
  slide(&p, spread_average);
}

/* One of the op's tensors. */
typedef struct {
  const om_tensor *t;
  void *data;
  int64_t area, pitch;
  bool merges, in_place;
  float *copies; /* for all threads */
} side;

static side side_of(job *j, const char *name, int64_t channels) {
  const om_tensor *t = tensor_named(j, name);
  if (!t)
    return (side){0};
  side s = {t, data_named(j, name), om_element_count(t) / t->dims[0] / t->dims[1]};
  s.merges = merge_axes(t->dims + 2, t->strides + 2, t->rank - 2, &s.pitch);
  s.in_place = s.merges && t->dtype == OM_F32 && t->strides[1] == 1 && t->dims[1] % NARROW == 0;
  s.copies = take_piece(&j->workspace, s.in_place ? 0 : j->threads * s.area * channels, sizeof(float));
  return s;
}

typedef struct {
  int64_t image, first, count, padded; /* the last three are of channels */
} task;

static void move_plane(const side *s, task k, plane p) {
  const om_tensor *t = s->t;
  tile some = {.dtype = t->dtype,
               .data = s->data,
               .step = t->strides[1],
               .columns = k.count,
               .row_step = s->merges ? s->pitch : t->strides[t->rank - 1],
               .rows = s->merges ? s->area : t->dims[t->rank - 1]};
  if (t->access == OM_READ && k.count < k.padded) /* subnormal rubbish would be slow */
    memset(p.data, 0, s->area * p.pitch * sizeof(float));
  for (int64_t at = 0; at < s->area; at += some.rows) {
    some.start = om_element_offset(t, (k.image * t->dims[1] + k.first) * s->area + at);
    if (t->access == OM_READ)
      vectors->load(p.data + at * p.pitch, p.pitch, &some);
    else
      vectors->store(&some, p.data + at * p.pitch, p.pitch);
  }
}

static plane begin_plane(const side *s, task k, int64_t room_before) {
  if (!s->t)
    return (plane){0};
  if (s->in_place)
    return (plane){(float *)s->data + k.image * s->t->strides[0] + k.first, s->pitch};
  plane p = {s->copies + room_before * s->area, k.padded};
  if (s->t->access == OM_READ)
    move_plane(s, k, p);
  return p;
}

static void end_plane(const side *s, task k, plane p) {
  if (s->t && !s->in_place && s->t->access == OM_WRITE)
    move_plane(s, k, p);
}

/* As many as lie together, unless that leaves threads idle or makes a copy outgrow the cache. */
static int64_t channels_in_a_task(const job *j, const om_tensor *x) {
  enum { CACHED_FLOATS = 1 << 17 };
  int64_t parts = (j->threads + x->dims[0] - 1) / x->dims[0], channels = x->dims[1] / parts;
  if (x->dtype != OM_F32 || x->strides[1] != 1 || x->dims[1] % NARROW)
    channels = smaller(channels, CACHED_FLOATS * x->dims[0] * x->dims[1] / om_element_count(x));
  channels = x->strides[1] == 1 ? larger(channels, smaller(x->dims[1], 2L * NARROW)) : smaller(channels, WIDE);
  return (larger(channels, 1) + NARROW - 1) / NARROW * NARROW;
}

bool pool(job *j) {
  bool is_backward = tensor_named(j, "dy");
  const char *large = is_backward ? "dx" : "x";
  const int64_t *dims = tensor_named(j, large)->dims;
  int64_t channels = channels_in_a_task(j, tensor_named(j, large));
  side x = side_of(j, large, channels), y = side_of(j, is_backward ? "dy" : "y", channels),
       indices = side_of(j, "indices", channels);
  window w = window_of(j->problem, x.t, y.t, om_integers(j->problem, "kernel"));
  void (*pass)(planes) = is_backward                            ? spread_averages
                         : om_is_op(j->problem, "maxpool.fwd") ? find_maxima
                                                                : find_averages;
  int64_t blocks = (dims[1] + channels - 1) / channels, tasks = dims[0] * blocks;
  int threads = (int)smaller(tasks, threads_for(om_element_count(x.t), j->threads));
  j->longest_sum = pass == find_maxima ? 0 : volume(w.kernel);
  if (is_rehearsal(j))
    return x.area <= INT32_MAX;
  bool counts_pad = om_integer(j->problem, "count_pad");
#pragma omp parallel for num_threads(j->threads) if (threads > 1)
  for (int part = 0; part < threads; part++)
    for (int64_t i = share(tasks, part, threads); i < share(tasks, part + 1, threads); i++) {
      task k = {i / blocks, i % blocks * channels};
      k.count = smaller(channels, dims[1] - k.first);
      k.padded = (k.count + NARROW - 1) / NARROW * NARROW;
      planes p = {w, counts_pad, k.padded, begin_plane(&x, k, part * channels),
                  begin_plane(&y, k, part * channels), begin_plane(&indices, k, part * channels)};
      pass(p);
      end_plane(&x, k, p.x);
      end_plane(&y, k, p.y);
      end_plane(&indices, k, p.indices);
    }
  return true;
}
