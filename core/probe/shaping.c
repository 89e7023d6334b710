#include "core/probe/shaping.h"

#include "core/base/random.h"
#include "core/probe/places.h"
#include "core/tensor/walk.h"

enum { VALUE, LINE, PLACE }; /* the sets of strides */

typedef struct {
  const om_shaping *is;
  om_view view;
  int64_t first_line, lines, length;
  uint64_t seed;
  int64_t *ranks; /* for a spotlight: how early it comes to each place */
} shaper;

/* Its number, counting the lines of earlier turns. */
static int64_t number_of(const shaper *s, int64_t line) {
  return s->is->lines ? s->first_line + line : 0;
}

/* Brought within the type's range, for values of up to 4. */
static om_level fitted(om_level wanted, int32_t dtype) {
  int most = om_format_of(dtype)->max_exponent;
  double excess = (fabs(wanted.level) + 4 * wanted.scale) / om_power_of_two(most) / 1.99;
  double shrink = excess > 1 ? 1 / excess : 1, least = om_power_of_two(1 - most) / 4;
  return (om_level){wanted.level * shrink, MAX(wanted.scale * shrink, least)};
}

static double levelled(const shaper *s, double value, int64_t line, int64_t place) {
  om_level to = s->is->levels[number_of(s, line) % s->is->count];
  if (s->is->varies)
    to.scale =
        MAX(to.scale, fabs(to.level) * om_power_of_two(2 - om_format_of(s->view.dtype)->precision));
  to = fitted(to, s->view.dtype);
  double share = s->is->kind == OM_RAMPED ? (double)place / (double)s->length : 1;
  return to.level * share + to.scale * value;
}

static double quieted(const shaper *s, double value) {
  return s->is->quiet.level + s->is->quiet.scale * value;
}

static double masked(const shaper *s, double value, int64_t line, int64_t place) {
  /* Two places, one in each half, that are both kept. */
  int64_t half = s->length / 2, early = om_random_below(s->seed, 2 * line, MAX(half, 1));
  int64_t late = half + om_random_below(s->seed, 2 * line + 1, s->length - half);
  bool head = place < early, tail = late < place, middle = early < place && place < late;
  const bool hidden[OM_ALL_MASKS] = {place < late, early < place, head || tail, middle, head, true};
  return hidden[number_of(s, line) % s->is->count] ? quieted(s, value) : value;
}

static double sunk(const shaper *s, double value, G_GNUC_UNUSED int64_t line, int64_t place) {
  return place ? quieted(s, value) : value;
}

/* Each place in the first half has a partner in the second. They are a random distance apart, or
 * leaving out both ends, or two blocks, would cancel too. */
static double balanced(const shaper *s, double value, int64_t line, int64_t place) {
  int64_t half = s->length / 2;
  if (place >= 2 * half)
    return value;
  uint64_t seed = om_random(s->seed, line);
  int64_t pair = place < half ? place : (int64_t)((place + seed / 2) % half);
  return (om_random(seed, pair) & 1) == (place < half) ? fabs(value) : -fabs(value);
}

static double spotlit(const shaper *s, double value, int64_t line, int64_t place) {
  int64_t groups = (s->length + s->is->count - 1) / s->is->count;
  int64_t rank = s->ranks[place];
  value = s->is->alternates && rank % 2 ? -value : value;
  return rank / s->is->count == number_of(s, line) % groups ? value : quieted(s, value);
}

static double selecting(const shaper *s, double value, int64_t line, int64_t place) {
  return place == (s->lines - 1 - line) % s->length ? value : quieted(s, value);
}

static void shape_run(const om_run *run, const void *data) {
  static double (*const functions[])(const shaper *, double, int64_t, int64_t) = {
      [OM_LEVELLED] = levelled, [OM_RAMPED] = levelled, [OM_MASKED] = masked,      [OM_SUNK] = sunk,
      [OM_BALANCED] = balanced, [OM_SPOTLIT] = spotlit, [OM_SELECTING] = selecting};
  const shaper *s = data;
  double values[OM_RUN_LENGTH];
  om_run_load(run, VALUE, &s->view, values);
  for (int64_t i = 0; i < run->count; i++)
    values[i] = functions[s->is->kind](s, values[i], run->offsets[LINE] + i * run->steps[LINE],
                                       run->offsets[PLACE] + i * run->steps[PLACE]);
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

static int64_t *rank_places(const om_shaping *shaping, const om_case *c, int64_t length) {
  int64_t *ranks = g_new(int64_t, length);
  g_autofree int64_t *order =
      shaping->in_order ? NULL : om_order_places(c, shaping->along, length, shaping->seed);
  for (int64_t rank = 0; rank < length; rank++)
    ranks[order ? order[rank] : length - 1 - rank] = rank;
  return ranks;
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
  s.lines = count_over(c, index, shaping->across & c->free, 1, lines);
  s.lines = count_over(c, index, shaping->across & ~c->free, s.lines, lines);
  s.length = count_over(c, index, shaping->along, 1, places);
  g_autofree int64_t *ranks = s.ranks =
      shaping->kind == OM_SPOTLIT ? rank_places(shaping, c, s.length) : NULL;
  om_walk_runs(&(om_walk){&s.view, {lines, places}, shape_run, &s, .parallel = true});
}
