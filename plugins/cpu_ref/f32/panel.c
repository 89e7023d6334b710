#include "plugins/cpu_ref/f32/panel.h"

static int64_t row_count(const images *im) {
  return im->channels * volume(im->window.kernel);
}

images images_of(const om_tensor *tensor, int64_t channels, window w, bool taps_outermost,
                 int64_t batch) {
  images im = {NULL,
               channels,
               tensor->strides[0],
               tensor->strides[1],
               spatial(tensor, tensor->strides + 2, 0),
               w,
               taps_outermost,
               true};
  for (int axis = 0; axis < 3; axis++)
    im.pointwise &= w.kernel.at[axis] == 1 && w.pad.at[axis] == 0 && w.x.at[axis] == w.y.at[axis] &&
                    (w.stride.at[axis] == 1 || w.x.at[axis] == 1);
  const int64_t sizes[] = {batch, w.x.at[0], w.x.at[1], w.x.at[2]};
  const int64_t strides[] = {im.image_stride, im.strides.at[0], im.strides.at[1], im.strides.at[2]};
  im.direct = im.pointwise && merge_axes(sizes, strides, 4, &im.column_stride) &&
              suits_blas((matrix){NULL, channels, batch * volume(w.x), im.channel_stride,
                                  im.column_stride});
  return im;
}

int64_t panel_size(const images *im, int64_t columns) {
  return im->direct ? 0 : row_count(im) * columns;
}

static bool channels_innermost(const images *im) {
  return im->channels > 1 && (im->channel_stride < im->strides.at[2] || im->window.x.at[2] == 1);
}

matrix panel_of(const images *im, interval columns, float *buffer) {
  int64_t rows = row_count(im), count = columns.end - columns.first, area = volume(im->window.y);
  if (im->direct)
    return (matrix){im->data + columns.first / area * im->image_stride +
                        columns.first % area * im->column_stride,
                    rows, count, im->channel_stride, im->column_stride};
  return channels_innermost(im) ? (matrix){buffer, rows, count, 1, rows}
                                : (matrix){buffer, rows, count, count, 1};
}

static inline void blend_rows(matrix to, matrix from, float keep, int64_t to_step,
                              int64_t from_step) {
  for (int64_t i = 0; i < to.rows; i++) {
    float *restrict out = to.data + i * to.row_stride;
    const float *restrict in = from.data + i * from.row_stride;
    for (int64_t j = 0; j < to.columns; j++)
      out[j * to_step] =
          keep == 0 ? in[j * from_step] : keep * out[j * to_step] + in[j * from_step];
  }
}

/* to = keep * to + from. Lines are short, so the usual steps get loops of their own. */
VECTORIZED static void blend(const images *im, matrix to, matrix from, float keep) {
  if (to.columns == 0)
    return;
  if (channels_innermost(im) || to.columns == 1) {
    to = transposed(to);
    from = transposed(from);
  }
  int64_t to_step = to.column_stride, from_step = from.column_stride;
  if (keep == 0 && to_step == 1 && from_step == 1)
    blend_rows(to, from, 0, 1, 1);
  else if (keep == 0 && to_step == 1 && from_step == 2)
    blend_rows(to, from, 0, 1, 2);
  else if (keep == 0 && to_step == 1 && from_step == 0)
    blend_rows(to, from, 0, 1, 0);
  else if (keep == 0)
    blend_rows(to, from, 0, to_step, from_step);
  else if (to_step == 1 && from_step == 1)
    blend_rows(to, from, keep, 1, 1);
  else
    blend_rows(to, from, keep, to_step, from_step);
}

static const matrix ZEROS = {(float[]){0}};

static int64_t clamp(int64_t value, int64_t least, int64_t most) {
  return smaller(larger(value, least), most);
}

/* Moves one tap's part of one line of the output: a matrix of channels by positions. */
static void move_line(const images *im, float *image, point y, point tap, matrix line, bool writing,
                      float keep) {
  const window *w = &im->window;
  interval real = reach(w, 2, tap.at[2]);
  int64_t first = clamp(real.first - y.at[2], 0, line.columns);
  int64_t end = clamp(real.end - y.at[2], first, line.columns), offset = 0;
  y.at[2] += first;
  for (int axis = 0; axis < 3; axis++) {
    int64_t at = x_coordinate(w, axis, y.at[axis], tap.at[axis]);
    end = at < 0 || at >= w->x.at[axis] ? first : end;
    offset += first < end ? at * im->strides.at[axis] : 0;
  }
  matrix source = {image + offset, line.rows, end - first, im->channel_stride,
                   w->stride.at[2] * im->strides.at[2]};
  if (writing) {
    blend(im, source, columns_of(line, first, end), keep);
  } else {
    blend(im, columns_of(line, 0, first), ZEROS, 0);
    blend(im, columns_of(line, first, end), source, 0);
    blend(im, columns_of(line, end, line.columns), ZEROS, 0);
  }
}

static void scale_image(const images *im, float *image, int64_t channels, float beta) {
  const point size = im->window.x;
  int64_t stride;
  if (merge_axes(size.at, im->strides.at, 3, &stride)) {
    blend(im, (matrix){image, channels, volume(size), im->channel_stride, stride}, ZEROS, beta);
    return;
  }
  for (int64_t d = 0; d < size.at[0]; d++)
    for (int64_t h = 0; h < size.at[1]; h++) {
      float *line = image + d * im->strides.at[0] + h * im->strides.at[1];
      blend(im, (matrix){line, channels, size.at[2], im->channel_stride, im->strides.at[2]}, ZEROS,
            beta);
    }
}

static void move_channels(const images *im, interval channels, interval columns, matrix panel,
                          bool writing, float beta) {
  const window *w = &im->window;
  int64_t area = volume(w->y), taps = volume(w->kernel), count = channels.end - channels.first;
  int64_t channel_step = panel.row_stride * (im->taps_outermost ? 1 : taps);
  int64_t tap_step = panel.row_stride * (im->taps_outermost ? im->channels : 1);
  for (int64_t column = columns.first, length; column < columns.end; column += length) {
    float *image =
        im->data + column / area * im->image_stride + channels.first * im->channel_stride;
    point y = point_at(w->y, column % area), tap = {{0}};
    length = smaller(w->y.at[2] - y.at[2], columns.end - column);
    if (writing && !im->pointwise && column % area == 0 && beta != 1)
      scale_image(im, image, count, beta);
    float *start =
        panel.data + channels.first * channel_step + (column - columns.first) * panel.column_stride;
    do {
      matrix line = {start + index_of(w->kernel, tap) * tap_step, count, length, channel_step,
                     panel.column_stride};
      move_line(im, image, y, tap, line, writing, im->pointwise ? beta : 1);
    } while (advance(w->kernel, &tap));
  }
}

/* Threads take different channels, so no two ever add to one element. */
static void move_panel(const images *im, interval columns, matrix panel, bool writing, float beta,
                       int threads) {
  enum { CHANNELS_AT_ONCE = 8 };
  int64_t parts = smaller(threads, im->channels);
  if (!channels_innermost(im))
    parts = larger(parts, im->channels / CHANNELS_AT_ONCE);
#pragma omp parallel for num_threads(threads)
  for (int64_t part = 0; part < parts; part++)
    move_channels(
        im, (interval){share(im->channels, part, parts), share(im->channels, part + 1, parts)},
        columns, panel, writing, beta);
}

matrix read_panel(const images *im, interval columns, float *buffer, int threads) {
  matrix panel = panel_of(im, columns, buffer);
  if (!im->direct)
    move_panel(im, columns, panel, false, 0, threads);
  return panel;
}

void write_panel(const images *im, interval columns, matrix panel, float beta, int threads) {
  if (!im->direct)
    move_panel(im, columns, panel, true, beta, threads);
}
