/* An image tensor as a matrix, with a row for each channel and tap and a column for each position
 * of the output. A panel is some of those columns: the tensor's own memory where it already lies
 * that way, and otherwise a copy (im2col). */
#pragma once

#include "plugins/cpu_ref/f32/matrix.h"
#include "plugins/cpu_ref/window.h"

typedef struct {
  float *data; /* of one group */
  int64_t channels, image_stride, channel_stride;
  point strides;
  window window;
  bool taps_outermost; /* in the order of the rows */
  bool pointwise;      /* each element is in exactly one column */
  bool direct;         /* panels need no copy, and then */
  int64_t column_stride;
} images;

/* Panels span at most `batch` images. */
images images_of(const om_tensor *tensor, int64_t channels, window w, bool taps_outermost,
                 int64_t batch);

/* Floats of buffer that a panel of so many columns needs. */
int64_t panel_size(const images *im, int64_t columns);

/* Columns count positions through all the images. This does not fill the buffer. */
matrix panel_of(const images *im, interval columns, float *buffer);

matrix read_panel(const images *im, interval columns, float *buffer, int threads);

/* images = beta * images + panel, for a panel that is a copy. Unless it is pointwise, an image's
 * panels must come in order. */
void write_panel(const images *im, interval columns, matrix panel, float beta, int threads);
