/* Moving tiles of images and filters to and from the domain of Winograd's F(4x4, 3x3), where a
 * convolution is 36 separate matrix products. It needs has_avx2(). */
#pragma once

#include "plugins/cpu_ref/f32/avx2.h"

enum { POINTS = 36 };

/* A matrix for each point, with channels along its rows. Rows are filled to a multiple of 16. */
typedef struct {
  float *data;
  int64_t row_pitch, point_pitch;
} spectrum;

/* A batch of images that is cut into tiles 4 apart, which are numbered through all of them. */
typedef struct {
  float *data; /* at the first channel that is wanted */
  int64_t image_stride, channel_stride, row_stride, column_stride;
  int64_t height, width;
  int64_t top, left; /* where the first tile starts; negative in the padding */
  int64_t tiles_down, tiles_across;
} tiled_images;

typedef struct {
  int64_t first, count, channels;
} tile_range;

/* Each tile of 6x6 inputs, or of 4x4 gradients of outputs, becomes a row. */
AVX2 void transform_inputs(const tiled_images *from, tile_range tiles, spectrum to);
AVX2 void transform_gradients(const tiled_images *from, tile_range tiles, spectrum to);

/* images = beta * images + bias + the 4x4 outputs of each row. The bias may be NULL. */
AVX2 void restore_outputs(spectrum from, tile_range tiles, const float *bias, int64_t bias_stride,
                          float beta, const tiled_images *to);

/* A matrix of 3x3 filters. */
typedef struct {
  float *data;
  int64_t rows, columns, row_stride, column_stride, tap_stride;
  bool flipped;
} filter_matrix;

AVX2 void transform_filters(const filter_matrix *from, spectrum to);

/* filters = beta * filters + their gradients. */
AVX2 void restore_filters(spectrum from, float beta, const filter_matrix *to);
