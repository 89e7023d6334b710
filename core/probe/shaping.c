#include "core/probe/shaping.h"

#include "core/base/random.h"
#include "core/probe/places.h"
#include "core/tensor/walk.h"

enum { VALUE, LINE, PLACE }; /* the sets of strides */

typedef struct {
  const om_shaping *is;
  om_view view;
  int64_t first_line, lines, length;
  int64_t ways; /* that lines take in turn: levels, masks, or groups of places to light */
  uint64_t seed;
  om_level levels[OM_MOST_LEVELS];
  /* For a spotlight: 0 at a place that is not lit in this turn, or else 1 + its group. It is
   * negative if the place is to be negated. */
  int64_t *groups;
} shaper;

/* Where a value is. */
typedef struct {
  int64_t line, way, place;
} spot;

/* Brought within the type's range, for values of up to 4. */
static om_level fitted(om_level wanted, int32_t dtype) {
  const om_format *format = om_format_of(dtype);
  int most = om_is_float(dtype) ? format->max_exponent : format->bits - 2;
  double excess = (fabs(wanted.level) + 4 * wanted.scale) / om_power_of_two(most) / 1.99;
  double shrink = excess > 1 ? 1 / excess : 1, least = om_power_of_two(1 - most) / 4;
  return (om_level){wanted.level * shrink, MAX(wanted.scale * shrink, least)};
}

static void fit_levels(shaper *s) {
  for (int64_t i = 0; i < s->ways; i++) {
    om_level to = s->is->levels[i];
    if (s->is->varies)
      to.scale = MAX(to.scale,
                     fabs(to.level) * om_power_of_two(2 - om_format_of(s->view.dtype)->precision));
    s->levels[i] = fitted(to, s->view.dtype);
  }
}

static double levelled(const shaper *s, double value, spot at) {
  return s->levels[at.way].level + s->levels[at.way].scale * value;
}

static double ramped(const shaper *s, double value, spot at) {
  return s->levels[at.way].level * ((double)at.place / (double)s->length) +
         s->levels[at.way].scale * value;
}

static double quieted(const shaper *s, double value) {
  return s->is->quiet.level + s->is->quiet.scale * value;
}

static double masked(const shaper *s, double value, spot at) {
  /* Two places, one in each half, that are both kept. */
  int64_t half = s->length / 2, early = om_random_below(s->seed, 2 * at.line, MAX(half, 1));
  int64_t late = half + om_random_below(s->seed, 2 * at.line + 1, s->length - half),
          place = at.place;
  bool head = place < early, tail = late < place, middle = early < place && place < late;
  const bool hidden[OM_ALL_MASKS] = {place < late, early < place, head || tail, middle, head, true};
  return hidden[at.way] ? quieted(s, value) : value;
}

static double sunk(const shaper *s, double value, spot at) {
  return at.place ? quieted(s, value) : value;
}

/* Each place in the first half has a partner in the second. They are a random distance apart, or
 * leaving out both ends, or two blocks, would cancel too. */
static double balanced(const shaper *s, double value, spot at) {
  int64_t half = s->length / 2;
  if (at.place >= 2 * half)
    return value;
  uint64_t seed = om_random(s->seed, at.line);
  int64_t pair = at.place < half ? at.place : (int64_t)((at.place + seed / 2) % half);
  return (om_random(seed, pair) & 1) == (at.place < half) ? fabs(value) : -fabs(value);
}

static double spotlit(const shaper *s, double value, spot at) {
  int64_t group = s->groups[at.place];
  value = group < 0 ? -value : value;
  return ABS(group) == 1 + at.way ? value : quieted(s, value);
}

static double selecting(const shaper *s, double value, spot at) {
  return at.place == (s->lines - 1 - at.line) % s->length ? value : quieted(s, value);
}

static inline __attribute__((always_inline)) void
shape_with(double (*shape)(const shaper *, double, spot), const shaper *s, const om_run *run,
           double *restrict values) {
  /* A line's number counts those of earlier turns. */
  int64_t line = run->offsets[LINE], step = s->is->lines ? run->steps[LINE] % s->ways : 0;
  spot at = {line, s->is->lines ? (s->first_line + line) % s->ways : 0, run->offsets[PLACE]};
  for (int64_t i = 0; i < run->count; i++) {
    values[i] = shape(s, values[i], at);
    at.line += run->steps[LINE];
    at.way += step - (at.way + step >= s->ways ? s->ways : 0);
    at.place += run->steps[PLACE];
  }
}

static void shape_run(const om_run *run, const void *data) {
  const shaper *s = data;
  double values[OM_RUN_LENGTH];
  om_run_load(run, VALUE, &s->view, values);
  switch (s->is->kind) {
  case OM_LEVELLED:
    shape_with(levelled, s, run, values);
    break;
  case OM_RAMPED:
    shape_with(ramped, s, run, values);
    break;
  case OM_MASKED:
    shape_with(masked, s, run, values);
    break;
  case OM_SUNK:
    shape_with(sunk, s, run, values);
    break;
  case OM_BALANCED:
    shape_with(balanced, s, run, values);
    break;
  case OM_SPOTLIT:
    shape_with(spotlit, s, run, values);
    break;
  default:
    shape_with(selecting, s, run, values);
  }
  om_run_clamp(run, &s->view, values);
  om_run_store(run, VALUE, &s->view, values);
}

/* Gives those of the tensor's axes strides that count on from `count`, and returns the new count.
 */
static int64_t count_over(const om_case *c, int index, om_axis_set axes, int64_t count,
                          int64_t *strides) {
  const om_tensor_axes *own = &c->axes_of[index];
  for (int i = own->count - 1; i >= 0; i--)
    if (axes >> own->parts[i].axis & 1) {
      strides[own->parts[i].axis] = count;
      count *= c->axes[own->parts[i].axis].extent;
    }
  return count;
}

/* Of a very long line, only the places that this turn can reach take up memory. */
static int64_t *group_places(const shaper *s, const om_case *c) {
  const om_shaping *is = s->is;
  int64_t *groups = g_new0(int64_t, s->length), reached = s->first_line + MAX(is->lines, s->lines);
  int64_t count = is->alternates ? s->length : MIN(s->length, MIN(reached, s->ways) * is->count);
  g_autofree int64_t *order = is->in_order ? NULL : om_order_places(c, is->along, count, is->seed);
  for (int64_t rank = 0; rank < count; rank++)
    groups[order ? order[rank] : s->length - 1 - rank] =
        (1 + rank / is->count) * (is->alternates && rank % 2 ? -1 : 1);
  return groups;
}

void om_shape_lines(const om_shaping *shaping, int turn, const om_case *c, int index, uint64_t seed,
                    const om_view *input) {
  if (shaping->kind == OM_UNSHAPED)
    return;
  shaper s = {shaping, om_view_by_axes(c, index, input), turn * shaping->lines, .seed = seed};
  for (int axis = 0; axis < c->axis_count; axis++)
    if (!s.view.strides[axis] && !(shaping->along >> axis & 1))
      s.view.dims[axis] = 1;
  if (om_view_overlaps(&s.view))
    return;
  int64_t lines[OM_VIEW_RANK] = {0}, places[OM_VIEW_RANK] = {0};
  om_axis_set first = shaping->kind == OM_SELECTING ? c->free : om_separate_axes(c);
  s.lines = count_over(c, index, shaping->across & first, 1, lines);
  s.lines = count_over(c, index, shaping->across & ~first, s.lines, lines);
  s.length = count_over(c, index, shaping->along, 1, places);
  bool spotlight = shaping->kind == OM_SPOTLIT;
  s.ways = spotlight ? (s.length + shaping->count - 1) / shaping->count : MAX(shaping->count, 1);
  g_autofree int64_t *groups = s.groups = spotlight ? group_places(&s, c) : NULL;
  if (shaping->levels)
    fit_levels(&s);
  om_walk_runs(&(om_walk){&s.view, {lines, places}, shape_run, &s, .parallel = true});
}
