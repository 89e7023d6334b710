/* Pooling, with the channels along the vectors. A thread takes some channels of an image: where
 * they lie, if that is in this form, and otherwise through a copy. */
#include <math.h>

#include "plugins/cpu_ref/kernels/kernels.h"
#include "plugins/cpu_ref/loops/tiles.h"
#include "plugins/cpu_ref/window.h"

enum { NARROW = 16, WIDE = 64 }; /* channels that are kept in registers together */

#define INLINED static inline __attribute__((always_inline))
#define EACH_CHANNEL(c, count) _Pragma("omp simd") for (int(c) = 0; (c) < (count); (c)++)

typedef struct {
  float *data;
  int64_t pitch;   /* from one place of the plane to the next */
  interval places; /* those that it has */
} plane;

INLINED float *channels_at(const plane *p, int64_t place, int64_t first) {
  return p->data + (place - p->places.first) * p->pitch + first;
}

typedef struct {
  window w;
  bool counts_pad;
  interval rows;       /* of y */
  int64_t channels;    /* a multiple of NARROW */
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
  int64_t end = start + (w->kernel.at[axis] - 1) * step + 1,
          margin = p->counts_pad * w->pad.at[axis];
  int64_t first = start >= 0 ? start : step == 1 ? 0 : (start % step + step) % step;
  return (taps){first, smaller(end, size), step,
                smaller(end, size + margin) - larger(start, -margin)};
}

#define EACH_TAP(p, under, along)                                                                  \
  for (int64_t i_ = (along)[0].first; i_ < (along)[0].end; i_ += (along)[0].step)                  \
    for (int64_t j_ = (along)[1].first; j_ < (along)[1].end; j_ += (along)[1].step)                \
      for (int64_t row_ = (i_ * (p)->w.x.at[1] + j_) * (p)->w.x.at[2],                             \
                   (under) = row_ + (along)[2].first;                                              \
           (under) < row_ + (along)[2].end; (under) += (along)[2].step)

/* Each of these takes one window, and `count` channels from the `first` on. */
typedef void window_function(const planes *p, const taps *along, int64_t at, int64_t first,
                             int count);

INLINED void find_maximum(const planes *p, const taps *along, int64_t at, int64_t first,
                          int count) {
  float best[WIDE], tainted[WIDE]; /* the second is NaN if any is */
  EACH_CHANNEL (c, count)
    best[c] = -INFINITY, tainted[c] = 0;
  EACH_TAP (p, under, along)
    EACH_CHANNEL (c, count) {
      float value = channels_at(&p->x, under, first)[c];
      best[c] = value > best[c] ? value : best[c];
      tainted[c] += fabsf(value);
    }
  EACH_CHANNEL (c, count)
    channels_at(&p->y, at, first)[c] = isnan(tainted[c]) ? tainted[c] : best[c];
  if (!p->indices.data)
    return;
  int32_t places[WIDE] = {0};
  EACH_TAP (p, under, along)
    EACH_CHANNEL (c, count) {
      float value = channels_at(&p->x, under, first)[c];
      places[c] =
          (isnan(tainted[c]) ? isnan(value) : value == best[c]) ? (int32_t)under : places[c];
    }
  memcpy(channels_at(&p->indices, at, first), places, count * sizeof *places);
}

INLINED float share_of(const taps *along) {
  return 1 / (float)(along[0].counted * along[1].counted * along[2].counted);
}

INLINED void find_average(const planes *p, const taps *along, int64_t at, int64_t first,
                          int count) {
  float sums[WIDE], share = share_of(along);
  EACH_CHANNEL (c, count)
    sums[c] = 0;
  EACH_TAP (p, under, along)
    EACH_CHANNEL (c, count)
      sums[c] += channels_at(&p->x, under, first)[c];
  EACH_CHANNEL (c, count)
    channels_at(&p->y, at, first)[c] = sums[c] * share;
}

INLINED void spread_average(const planes *p, const taps *along, int64_t at, int64_t first,
                            int count) {
  float parts[WIDE], share = share_of(along);
  EACH_CHANNEL (c, count)
    parts[c] = channels_at(&p->y, at, first)[c] * share;
  EACH_TAP (p, under, along)
    EACH_CHANNEL (c, count)
      channels_at(&p->x, under, first)[c] += parts[c];
}

INLINED void slide(const planes *p, window_function *take) {
  const int64_t *sizes = p->w.y.at;
  taps along[3];
  for (int64_t d = 0, at = p->rows.first * sizes[2]; d < sizes[0]; d++)
    for (int64_t h = p->rows.first; h < p->rows.end; h++) {
      along[0] = taps_of(p, 0, d), along[1] = taps_of(p, 1, h);
      for (int64_t w = 0; w < sizes[2]; w++, at++) {
        along[2] = taps_of(p, 2, w);
        int64_t first = 0;
        for (; first + WIDE <= p->channels; first += WIDE)
          take(p, along, at, first, WIDE);
        for (; first < p->channels; first += NARROW)
          take(p, along, at, first, NARROW);
      }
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
  for (int64_t at = 0; p.x.data && at < places; at += together)
    memset(p.x.data + at * p.x.pitch, 0, together * p.channels * sizeof(float));
  slide(&p, spread_average);
}

/* One of the op's tensors. */
typedef struct {
  const om_tensor *t;
  void *data;
  int64_t area, pitch;
  bool merges, in_place;
  float *copies; /* for all threads, */
  int64_t room;  /* and for each */
} side;

static side side_of(const job *j, const char *name) {
  const om_tensor *t = tensor_named(j, name);
  if (!t)
    return (side){0};
  side s = {t, data_named(j, name), om_element_count(t) / t->dims[0] / t->dims[1]};
  s.merges = merge_axes(t->dims + 2, t->strides + 2, t->rank - 2, &s.pitch);
  s.in_place = s.merges && t->dtype == OM_F32 && t->strides[1] == 1 && t->dims[1] % NARROW == 0;
  return s;
}

static void make_room(job *j, side *s, int64_t floats) {
  s->room = s->t && !s->in_place ? floats : 0;
  s->copies = take_piece(&j->workspace, j->threads * s->room, sizeof(float));
}

typedef struct {
  int thread;
  int64_t image, first, count, padded; /* the last three are of channels */
} task;

static void move_plane(const side *s, const task *k, const plane *p) {
  const om_tensor *t = s->t;
  tile some = {.dtype = t->dtype,
               .data = s->data,
               .step = t->strides[1],
               .columns = k->count,
               .row_step = s->merges ? s->pitch : t->strides[t->rank - 1],
               .rows = s->merges ? p->places.end - p->places.first : t->dims[t->rank - 1]};
  if (t->access == OM_READ && k->count < k->padded) /* subnormal rubbish would be slow */
    memset(p->data, 0, (p->places.end - p->places.first) * p->pitch * sizeof(float));
  for (int64_t at = p->places.first; at < p->places.end; at += some.rows) {
    some.start = om_element_offset(t, (k->image * t->dims[1] + k->first) * s->area + at);
    if (t->access == OM_READ)
      vectors->load(channels_at(p, at, 0), p->pitch, &some);
    else
      vectors->store(&some, channels_at(p, at, 0), p->pitch);
  }
}

static plane begin_plane(const side *s, const task *k, interval places) {
  if (!s->t)
    return (plane){0};
  if (s->in_place)
    return (plane){(float *)s->data + k->image * s->t->strides[0] + k->first, s->pitch};
  plane p = {s->copies + k->thread * s->room, k->padded, places};
  if (s->t->access == OM_READ)
    move_plane(s, k, &p);
  return p;
}

static void end_plane(const side *s, const task *k, const plane *p) {
  if (s->t && !s->in_place && s->t->access == OM_WRITE)
    move_plane(s, k, p);
}

/* A task is a band of rows of y, for some channels of one image. */
typedef struct {
  side x, y, indices;
  planes model;
  int64_t channels, rows; /* in a task */
  int64_t blocks, bands;  /* of those, in an image */
} pooling;

/* A copy should stay in the cache. The windows of a backward pass overlap, so it takes all rows. */
static void divide(pooling *p, int threads, bool is_backward) {
  enum { CACHED_FLOATS = 1 << 16 };
  const om_tensor *x = p->x.t;
  const window *w = &p->model.w;
  bool has_bands = !is_backward && w->x.at[0] == 1 && w->y.at[0] == 1 && w->y.at[1] > 1;
  int64_t channels = x->strides[1] == 1 ? x->dims[1] : WIDE;
  if (!has_bands)
    channels = smaller(channels, x->dims[1] * x->dims[0] / threads);
  if (!p->x.in_place && (!has_bands || x->strides[1] != 1))
    channels = smaller(channels, 2L * CACHED_FLOATS / p->x.area);
  p->channels = round_up(larger(smaller(channels, x->dims[1]), 1), NARROW);
  p->blocks = divide_up(x->dims[1], p->channels);
  p->rows = w->y.at[1];
  if (has_bands)
    p->rows =
        smaller(p->rows, larger(4, CACHED_FLOATS / p->channels / w->x.at[2] / w->stride.at[1]));
  p->bands = divide_up(w->y.at[1], p->rows);
}

/* The places of x that are under these rows of y. */
static interval places_under(const pooling *p, interval rows) {
  const window *w = &p->model.w;
  if (p->bands == 1)
    return (interval){0, p->x.area};
  int64_t first = x_coordinate(w, 1, rows.first, 0),
          end = x_coordinate(w, 1, rows.end - 1, w->kernel.at[1] - 1) + 1;
  return (interval){larger(first, 0) * w->x.at[2], smaller(end, w->x.at[1]) * w->x.at[2]};
}

static void take_task(const pooling *p, int thread, int64_t index, void (*pass)(planes)) {
  task k = {thread, index / p->bands / p->blocks, index / p->bands % p->blocks * p->channels};
  k.count = smaller(p->channels, p->x.t->dims[1] - k.first);
  planes own = p->model;
  own.channels = k.padded = round_up(k.count, NARROW);
  own.rows.first = index % p->bands * p->rows;
  own.rows.end = smaller(own.rows.first + p->rows, own.w.y.at[1]);
  int64_t row_size = p->y.area / own.w.y.at[1];
  interval windows = {own.rows.first * row_size, own.rows.end * row_size};
  own.x = begin_plane(&p->x, &k, places_under(p, own.rows));
  own.y = begin_plane(&p->y, &k, windows);
  own.indices = begin_plane(&p->indices, &k, windows);
  pass(own);
  end_plane(&p->x, &k, &own.x);
  end_plane(&p->y, &k, &own.y);
  end_plane(&p->indices, &k, &own.indices);
}

bool pool(job *j) {
  bool is_backward = tensor_named(j, "dy"), is_maximum = om_is_op(j->problem, "maxpool.fwd");
  pooling p = {side_of(j, is_backward ? "dx" : "x"), side_of(j, is_backward ? "dy" : "y"),
               side_of(j, "indices")};
  if (!p.x.t || !p.y.t)
    return false;
  window w = window_of(j->problem, p.x.t, p.y.t, om_integers(j->problem, "kernel"));
  p.model = (planes){w, om_integer(j->problem, "count_pad")};
  divide(&p, j->threads, is_backward);
  int64_t reach = (p.rows - 1) * w.stride.at[1] + (w.kernel.at[1] - 1) * w.dilation.at[1] + 1;
  make_room(j, &p.x, p.channels * (p.bands > 1 ? smaller(reach, w.x.at[1]) * w.x.at[2] : p.x.area));
  make_room(j, &p.y, p.channels * p.rows * (p.y.area / w.y.at[1]));
  make_room(j, &p.indices, p.channels * p.rows * (p.y.area / w.y.at[1]));
  j->longest_sum = is_maximum ? 0 : volume(w.kernel);
  if (is_rehearsal(j))
    return p.x.area <= INT32_MAX;
  int64_t tasks = p.x.t->dims[0] * p.blocks * p.bands;
  int threads = threads_for(om_element_count(p.x.t), j->threads);
#pragma omp parallel for num_threads(j->threads) if (threads > 1)
  for (int part = 0; part < threads; part++)
    for (int64_t i = share(tasks, part, threads); i < share(tasks, part + 1, threads); i++)
      take_task(&p, part, i,
                is_backward  ? spread_averages
                : is_maximum ? find_maxima
                             : find_averages);
  return true;
}
