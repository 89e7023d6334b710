/* Strided memory of any type, and whole-tensor passes over it. */
#pragma once

#include <opmatch/elements.h>
#include <stdbool.h>

/* Room for all of a case's axes, and for the two that folding puts in front. */
enum { OM_VIEW_RANK = 2 * OM_MAX_RANK + 2 };

/* Owns nothing. */
typedef struct om_view {
  char *data;
  int32_t dtype;
  int rank;
  int64_t dims[OM_VIEW_RANK], strides[OM_VIEW_RANK];
  int64_t skips; /* 1 if it starts in the high bits of a byte */
} om_view;

static inline bool om_is_packed(int32_t dtype) {
  return om_format_of(dtype)->bits < 8;
}

/* Of so many elements. */
static inline size_t om_bytes_of(int32_t dtype, int64_t count) {
  return ((size_t)count * om_format_of(dtype)->bits + 7) / 8;
}

/* Gives the tensor the strides of a layout. */
void om_tensor_lay_out(om_tensor *tensor, om_layout layout);

/* Elements from the first to the last, gaps included. A double, since it may overflow. */
double om_tensor_span(const om_tensor *tensor);
size_t om_tensor_bytes(const om_tensor *tensor);

/* Whether each axis steps past all that the axes with smaller strides can reach. */
bool om_tensor_nests(const om_tensor *tensor);

/* Whether two elements share memory. True as well of a layout too large and odd to tell. */
bool om_tensor_overlaps(const om_tensor *tensor);

/* "y[0,3,1]", for the element at these coordinates. The caller frees it. */
char *om_element_name(const om_tensor *tensor, const int64_t *coordinates);
void om_element_coordinates(const om_tensor *tensor, int64_t index, int64_t *coordinates);

/* With the digits that tell the type's values apart. The caller frees it. */
char *om_format_element(int32_t dtype, double value);

om_view om_view_of(const om_tensor *tensor, const void *data);

/* The tensor's shape over dense memory of another type, in logical order. */
om_view om_view_dense(const om_tensor *tensor, int32_t dtype, const void *data);

om_view om_view_narrow(om_view view, int axis, int64_t first, int64_t count);

/* As om_tensor_overlaps. */
bool om_view_overlaps(const om_view *view);

/* Converts to the destination's type, rounding to nearest even; within one type, every bit is kept.
 * The shapes must be equal. */
void om_view_copy(const om_view *to, const om_view *from);

/* For views of one shape and type. */
bool om_view_same_bits(const om_view *a, const om_view *b);

/* Whether all places along the axis have the bits of those a period before them. */
bool om_view_repeats(const om_view *view, int axis, int64_t period);

/* Fills the view with repeats of its first `period[axis]` places along each axis. */
void om_view_repeat(const om_view *view, const int64_t *period);

/* The view of a tensor as dense doubles in logical order, which the caller frees. */
double *om_view_gather(const om_tensor *tensor, const om_view *view);

/* Exchanges the slices at two places along an axis. */
void om_view_swap(const om_view *view, int axis, int64_t one, int64_t other);

/* Sets every byte of every element, and leaves the gaps alone. */
void om_view_set_bytes(const om_view *view, int byte);

/* Sums `from` over its first two axes, weighted, into the doubles of `to`, where those axes have
 * size 1. With a `grid` other than 0, values are first rounded to multiples of it, and counted in
 * it. */
void om_view_fold(const om_view *to, const om_view *from, const double *const weights[2],
                  double grid);
