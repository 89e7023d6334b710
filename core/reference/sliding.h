/* How the windows of a convolution or a pooling slide over a plane of x. */
#pragma once

#include <opmatch/problem.h>
#include <stdbool.h>

/* Along one axis. */
typedef struct {
  int64_t size, windows, kernel, stride, pad, dilation;
} slide;

/* Where a window's tap is in x. Outside 0 to `size`, that is in the padding. */
static inline int64_t tap_place(const slide *s, int64_t window, int64_t tap) {
  return window * s->stride + tap * s->dilation - s->pad;
}

typedef struct {
  int64_t first, end;
} interval;

/* The i below `count` for which start + i * step lies from 0 up to `size`. */
static inline interval steps_within(int64_t start, int64_t step, int64_t count, int64_t size) {
  int64_t first = start >= 0 ? 0 : (-start - 1) / step + 1;
  if (start + (count - 1) * step < size)
    return (interval){first, count};
  return (interval){first, start >= size ? 0 : (size - 1 - start) / step + 1};
}

static inline interval windows_in_x(const slide *s, int64_t tap) {
  return steps_within(tap_place(s, 0, tap), s->stride, s->windows, s->size);
}

/* The window whose tap is at this place in x, or -1. */
static inline int64_t window_reaching(const slide *s, int64_t place, int64_t tap) {
  int64_t distance = place - tap_place(s, 0, tap), window = distance / s->stride;
  return distance >= 0 && distance % s->stride == 0 && window < s->windows ? window : -1;
}

/* A plane with fewer than three axes has a depth, and then a height, of 1. */
typedef struct {
  slide depth, height, width;
  int64_t places, windows, taps; /* in all */
} sliding;

/* The lists are those of the keys. `dilation` may be NULL. */
static inline sliding sliding_over(const om_tensor *x, const om_tensor *y, const int64_t *kernel,
                                   const int64_t *stride, const int64_t *pad,
                                   const int64_t *dilation) {
  sliding all = {.places = 1, .windows = 1, .taps = 1};
  slide *slides[] = {&all.width, &all.height, &all.depth};
  for (int back = 0, axis = x->rank - 3; back < 3; back++, axis--) {
    slide *s = slides[back];
    *s = (slide){.size = 1, .windows = 1, .kernel = 1, .stride = 1, .dilation = 1};
    if (axis >= 0)
      *s = (slide){.size = x->dims[2 + axis],
                   .windows = y->dims[2 + axis],
                   .kernel = kernel[axis],
                   .stride = stride[axis],
                   .pad = pad[axis],
                   .dilation = dilation ? dilation[axis] : 1};
    all.places *= s->size, all.windows *= s->windows, all.taps *= s->kernel;
  }
  return all;
}

typedef struct {
  int64_t d, h, w;
} coordinates;

/* Of a place, a window or a tap, given its number in logical order. */
#define COORDINATES(s, field, number)                                                              \
  ((coordinates){(number) / (s)->width.field / (s)->height.field,                                  \
                 (number) / (s)->width.field % (s)->height.field, (number) % (s)->width.field})

/* Where the row that a tap meets from a window starts in the plane; -1 in the padding. */
static inline int64_t row_under(const sliding *s, coordinates window, coordinates tap) {
  int64_t d = tap_place(&s->depth, window.d, tap.d), h = tap_place(&s->height, window.h, tap.h);
  bool real = d >= 0 && d < s->depth.size && h >= 0 && h < s->height.size;
  return real ? (d * s->height.size + h) * s->width.size : -1;
}

/* Likewise for the place itself. */
static inline int64_t place_under(const sliding *s, coordinates window, coordinates tap) {
  int64_t row = row_under(s, window, tap), w = tap_place(&s->width, window.w, tap.w);
  return row >= 0 && w >= 0 && w < s->width.size ? row + w : -1;
}

/* Takes each tap in logical order. */
#define FOR_EACH_TAP(tap, s)                                                                       \
  for (coordinates tap = {0}; (tap).d < (s)->depth.kernel; (tap).d++)                              \
    for ((tap).h = 0; (tap).h < (s)->height.kernel; (tap).h++)                                     \
      for ((tap).w = 0; (tap).w < (s)->width.kernel; (tap).w++)

static inline int64_t tap_number(const sliding *s, coordinates tap) {
  return (tap.d * s->height.kernel + tap.h) * s->width.kernel + tap.w;
}
