/* A vector holds eight channels. Polynomials are evaluated at 0, +-3/4, +-3/2 and infinity, which
 * loses less precision than whole numbers do. */
#include "plugins/cpu_ref/f32/transforms.h"

#define NEAR 0.75F
#define FAR 1.5F
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)

/* For each point, one over the product of its distances from the others. */
#define AT_ZERO (1 / (NEAR2 * FAR2))
#define AT_NEAR (1 / (2 * NEAR2 * (NEAR2 - FAR2)))
#define AT_FAR (1 / (2 * FAR2 * (FAR2 - NEAR2)))

enum { SIDE = 6, STEP = 4, TAPS = 3, TILES_AT_ONCE = 16, STRIP = STEP * TILES_AT_ONCE + 2 };

AVX2_INLINE __m256 times_plus(float factor, __m256 a, __m256 b) {
  return _mm256_fmadd_ps(_mm256_set1_ps(factor), a, b);
}

/* Each of these five transforms one line, from `in` to `out`. */
typedef void line_transform(const __m256 *in, __m256 *out);

AVX2_INLINE void from_six_inputs(const __m256 *in, __m256 *out) {
  __m256 near_even = times_plus(-FAR2, in[2], in[4]), near_odd = times_plus(-FAR2, in[1], in[3]),
         far_even = times_plus(-NEAR2, in[2], in[4]), far_odd = times_plus(-NEAR2, in[1], in[3]);
  out[0] = times_plus(NEAR2 * FAR2, in[0], times_plus(-NEAR2 - FAR2, in[2], in[4]));
  out[1] = times_plus(NEAR, near_odd, near_even);
  out[2] = times_plus(-NEAR, near_odd, near_even);
  out[3] = times_plus(FAR, far_odd, far_even);
  out[4] = times_plus(-FAR, far_odd, far_even);
  out[5] = times_plus(NEAR2 * FAR2, in[1], times_plus(-NEAR2 - FAR2, in[3], in[5]));
}

AVX2_INLINE void from_four_gradients(const __m256 *in, __m256 *out) {
  __m256 near_even = times_plus(NEAR2, in[2], in[0]), near_odd = times_plus(NEAR2, in[3], in[1]),
         far_even = times_plus(FAR2, in[2], in[0]), far_odd = times_plus(FAR2, in[3], in[1]);
  out[0] = in[0];
  out[1] = times_plus(NEAR, near_odd, near_even);
  out[2] = times_plus(-NEAR, near_odd, near_even);
  out[3] = times_plus(FAR, far_odd, far_even);
  out[4] = times_plus(-FAR, far_odd, far_even);
  out[5] = in[3];
}

AVX2_INLINE void from_three_taps(const __m256 *in, __m256 *out) {
  __m256 near_even = times_plus(NEAR2, in[2], in[0]) * AT_NEAR,
         far_even = times_plus(FAR2, in[2], in[0]) * AT_FAR;
  out[0] = in[0] * AT_ZERO;
  out[1] = times_plus(NEAR * AT_NEAR, in[1], near_even);
  out[2] = times_plus(-NEAR * AT_NEAR, in[1], near_even);
  out[3] = times_plus(FAR * AT_FAR, in[1], far_even);
  out[4] = times_plus(-FAR * AT_FAR, in[1], far_even);
  out[5] = in[2];
}

AVX2_INLINE void to_four_outputs(const __m256 *in, __m256 *out) {
  __m256 near_even = in[1] + in[2], near_odd = in[1] - in[2], far_even = in[3] + in[4],
         far_odd = in[3] - in[4];
  out[0] = in[0] + near_even + far_even;
  out[1] = times_plus(NEAR, near_odd, far_odd * FAR);
  out[2] = times_plus(NEAR2, near_even, far_even * FAR2);
  out[3] = times_plus(NEAR * NEAR2, near_odd, times_plus(FAR * FAR2, far_odd, in[5]));
}

AVX2_INLINE void to_three_taps(const __m256 *in, __m256 *out) {
  __m256 near_even = (in[1] + in[2]) * AT_NEAR, far_even = (in[3] + in[4]) * AT_FAR;
  out[0] = times_plus(AT_ZERO, in[0], near_even + far_even);
  out[1] = times_plus(NEAR * AT_NEAR, in[1] - in[2], (in[3] - in[4]) * (FAR * AT_FAR));
  out[2] = times_plus(NEAR2, near_even, times_plus(FAR2, far_even, in[5]));
}

/* A square of vectors in memory. Strides are in floats. */
typedef struct {
  float *data;
  int64_t down, across;
  int side;
} square;

AVX2_INLINE void transform_square(line_transform *transform, square from, square to) {
  __m256 middle[SIDE][SIDE], line[SIDE], result[SIDE];
  UNROLLED for (int j = 0; j < from.side; j++) {
    UNROLLED for (int i = 0; i < from.side; i++) line[i] =
        _mm256_loadu_ps(from.data + i * from.down + j * from.across);
    transform(line, result);
    UNROLLED for (int i = 0; i < to.side; i++) middle[i][j] = result[i];
  }
  UNROLLED for (int i = 0; i < to.side; i++) {
    transform(middle[i], result);
    UNROLLED for (int j = 0; j < to.side; j++)
        _mm256_storeu_ps(to.data + i * to.down + j * to.across, result[j]);
  }
}

static square points_of(spectrum s, int64_t row, int64_t channel) {
  return (square){s.data + row * s.row_pitch + channel, SIDE * s.point_pitch, s.point_pitch, SIDE};
}

/* So many places of up to eight channels, in a tensor. */
typedef struct {
  float *data;
  int64_t channels, channel_stride, count, stride;
} line;

/* A transposition costs as much as moving this many places one element at a time. */
enum { FEWEST_TO_TRANSPOSE = 2 };

/* Gives a vector for each place, with zeros for the channels that are not there. */
AVX2_INLINE void read_line(line l, __m256 *to) {
  int64_t done = 0;
  for (; l.channel_stride == 1 && done < l.count; done++)
    to[done] = _mm256_maskload_ps(l.data + done * l.stride, first_lanes(l.channels));
  for (; l.stride == 1 && l.count - done >= FEWEST_TO_TRANSPOSE; done += EIGHT) {
    __m256 v[EIGHT];
    __m256i mask = first_lanes(l.count - done);
    UNROLLED for (int c = 0; c < EIGHT; c++) v[c] =
        c < l.channels ? _mm256_maskload_ps(l.data + c * l.channel_stride + done, mask)
                       : _mm256_setzero_ps();
    transpose_eight(v);
    UNROLLED for (int i = 0; i < EIGHT; i++) if (done + i < l.count) to[done + i] = v[i];
  }
  for (; done < l.count; done++) {
    float v[EIGHT];
    UNROLLED for (int c = 0; c < EIGHT; c++) v[c] =
        c < l.channels ? l.data[c * l.channel_stride + done * l.stride] : 0;
    to[done] = _mm256_setr_ps(v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]);
  }
}

/* A masked store is slow on some processors. */
AVX2_INLINE void update_lanes(float *to, int64_t count, float beta, __m256 values) {
  if (beta != 0)
    values = times_plus(beta, _mm256_maskload_ps(to, first_lanes(count)), values);
  if (count >= EIGHT)
    _mm256_storeu_ps(to, values);
  else
    _mm256_maskstore_ps(to, first_lanes(count), values);
}

AVX2_INLINE void write_line(const __m256 *from, float beta, line l) {
  int64_t done = 0;
  for (; l.channel_stride == 1 && done < l.count; done++)
    update_lanes(l.data + done * l.stride, l.channels, beta, from[done]);
  for (; l.stride == 1 && l.count - done >= FEWEST_TO_TRANSPOSE; done += EIGHT) {
    __m256 v[EIGHT];
    UNROLLED for (int i = 0; i < EIGHT; i++) v[i] = from[smaller(done + i, l.count - 1)];
    transpose_eight(v);
    UNROLLED for (int c = 0; c < EIGHT; c++) if (c < l.channels)
        update_lanes(l.data + c * l.channel_stride + done, l.count - done, beta, v[c]);
  }
  for (; done < l.count; done++)
    for (int64_t c = 0; c < smaller(l.channels, EIGHT); c++) {
      float *to = l.data + c * l.channel_stride + done * l.stride;
      *to = beta == 0 ? from[done][c] : beta * *to + from[done][c];
    }
}

/* Some tiles that lie side by side. */
typedef struct {
  int64_t image, top, left, count;
} strip;

static strip strip_at(const tiled_images *im, int64_t tile, int64_t end) {
  int64_t across = tile % im->tiles_across, band = tile / im->tiles_across;
  return (strip){band / im->tiles_down, im->top + band % im->tiles_down * STEP,
                 im->left + across * STEP,
                 smaller(smaller(im->tiles_across - across, end - tile), TILES_AT_ONCE)};
}

/* The part of a row of the strip, `width` long, that lies within the image. */
static inline line line_in(const tiled_images *im, strip s, int64_t row, int64_t width,
                           int64_t channel, int64_t channels) {
  int64_t first = larger(s.left, 0), end = smaller(s.left + width, im->width);
  if (s.top + row < 0 || s.top + row >= im->height || first >= end || channel >= channels)
    return (line){NULL};
  return (line){im->data + s.image * im->image_stride + channel * im->channel_stride +
                    (s.top + row) * im->row_stride + first * im->column_stride,
                channels - channel, im->channel_stride, end - first, im->column_stride};
}

static square tile_in(__m256 rows[][STRIP], int64_t tile, int side) {
  return (square){(float *)&rows[0][tile * STEP], (int64_t)STRIP * EIGHT, EIGHT, side};
}

AVX2_INLINE void transform_tiles(line_transform *transform, int side, const tiled_images *from,
                                 tile_range tiles, spectrum to) {
  __m256 rows[SIDE][STRIP];
  for (int64_t channel = 0; channel < round_up(tiles.channels, TILE_COLUMNS); channel += EIGHT)
    for (int64_t done = 0; done < tiles.count;) {
      strip s = strip_at(from, tiles.first + done, tiles.first + tiles.count);
      int64_t width = (s.count - 1) * STEP + side;
      for (int row = 0; row < side; row++) {
        line l = line_in(from, s, row, width, channel, tiles.channels);
        int64_t first = l.count ? larger(-s.left, 0) : 0;
        for (int64_t i = 0; i < first; i++)
          rows[row][i] = _mm256_setzero_ps();
        read_line(l, rows[row] + first);
        for (int64_t i = first + l.count; i < width; i++)
          rows[row][i] = _mm256_setzero_ps();
      }
      for (int64_t tile = 0; tile < s.count; tile++)
        transform_square(transform, tile_in(rows, tile, side), points_of(to, done++, channel));
    }
}

AVX2 void transform_inputs(const tiled_images *from, tile_range tiles, spectrum to) {
  transform_tiles(from_six_inputs, SIDE, from, tiles, to);
}

AVX2 void transform_gradients(const tiled_images *from, tile_range tiles, spectrum to) {
  transform_tiles(from_four_gradients, STEP, from, tiles, to);
}

AVX2 void restore_outputs(spectrum from, tile_range tiles, const float *bias, int64_t bias_stride,
                          float beta, const tiled_images *to) {
  __m256 rows[STEP][STRIP], addend = _mm256_setzero_ps();
  for (int64_t channel = 0; channel < tiles.channels; channel += EIGHT) {
    if (bias)
      read_line(
          (line){(float *)bias + channel * bias_stride, tiles.channels - channel, bias_stride, 1},
          &addend);
    for (int64_t done = 0; done < tiles.count;) {
      strip s = strip_at(to, tiles.first + done, tiles.first + tiles.count);
      for (int64_t tile = 0; tile < s.count; tile++)
        transform_square(to_four_outputs, points_of(from, done++, channel),
                         tile_in(rows, tile, STEP));
      for (int row = 0; row < STEP; row++) {
        line l = line_in(to, s, row, s.count * STEP, channel, tiles.channels);
        for (int64_t i = 0; bias && i < l.count; i++)
          rows[row][i] += addend;
        write_line(rows[row], beta, l);
      }
    }
  }
}

static line taps_in(const filter_matrix *f, int64_t row, int64_t column) {
  return (line){f->data + row * f->row_stride + smaller(column, f->columns - 1) * f->column_stride,
                f->columns - column, f->column_stride, (int64_t)TAPS * TAPS, f->tap_stride};
}

static square taps_as_square(__m256 taps[TAPS * TAPS], bool flipped) {
  int64_t step = flipped ? -EIGHT : EIGHT;
  return (square){(float *)&taps[flipped ? TAPS * TAPS - 1 : 0], TAPS * step, step, TAPS};
}

AVX2 void transform_filters(const filter_matrix *from, spectrum to) {
  __m256 taps[TAPS * TAPS];
  for (int64_t row = 0; row < from->rows; row++)
    for (int64_t column = 0; column < round_up(from->columns, TILE_COLUMNS); column += EIGHT) {
      read_line(taps_in(from, row, column), taps);
      transform_square(from_three_taps, taps_as_square(taps, from->flipped),
                       points_of(to, row, column));
    }
}

AVX2 void restore_filters(spectrum from, float beta, const filter_matrix *to) {
  __m256 taps[TAPS * TAPS];
  for (int64_t row = 0; row < to->rows; row++)
    for (int64_t column = 0; column < to->columns; column += EIGHT) {
      transform_square(to_three_taps, points_of(from, row, column), taps_as_square(taps, false));
      write_line(taps, beta, taps_in(to, row, column));
    }
}
