/* The three passes of a 3x3 convolution by Winograd's F(4x4, 3x3), which takes a quarter of the
 * multiplications. The data gradient is a forward pass with the filters flipped and transposed.
 * Each task transforms, multiplies and restores its own block, so that little leaves the cache. */
#include <omp.h>

#include "plugins/common/axes.h"
#include "plugins/cpu_ref/f32/implicit.h"
#include "plugins/cpu_ref/f32/transforms.h"
#include "plugins/cpu_ref/window.h"

enum {
  FEWEST_CHANNELS = 4,
  /* A tile that is mostly padding saves nothing, and its few terms have a whole tile's errors. */
  SHORTEST_SIDE = 4,
  /* For the forward pass. With few tiles, filters are transformed as they are needed. */
  BLOCK_TILES = 48,
  FEW_TILES = 128,
  OUTPUTS_AT_ONCE = 32,
  INPUTS_AT_ONCE = 256,
  FILTER_ROWS_AT_ONCE = 64,
  /* For the weights' gradient. */
  BLOCK_CHANNELS = 128,
  TILES_AT_ONCE = 64,
  ROWS_AT_ONCE = 24,
};

/* Pitches are odd numbers of cache lines, so that rows and points fall in different sets. */
static spectrum spectrum_for(int64_t rows, int64_t channels) {
  int64_t lines = divide_up(channels, TILE_COLUMNS) | 1;
  return (spectrum){NULL, lines * TILE_COLUMNS, (rows * lines | 1) * TILE_COLUMNS};
}

static int64_t floats_in(spectrum s) {
  return POINTS * s.point_pitch;
}

static spectrum placed(spectrum s, float *data) {
  s.data = data;
  return s;
}

/* At each point, c = a b, or c += a b. */
typedef struct {
  spectrum a, b, c;
  bool transposes_a, adds;
  int64_t sliver_pitch; /* from one 16 columns of b to the next */
  int64_t rows, columns, depth;
} products;

AVX2_INLINE void multiply_rows(const products *p, int index, int64_t first, int rows) {
  tile_factors f = {.b = p->b.data + index * p->b.point_pitch,
                    p->transposes_a ? p->a.row_pitch : 1,
                    p->b.row_pitch,
                    p->depth};
  UNROLLED for (int r = 0; r < rows; r++) f.a[r] =
      p->a.data + index * p->a.point_pitch + (first + r) * (p->transposes_a ? 1 : p->a.row_pitch);
  float *c = p->c.data + index * p->c.point_pitch + first * p->c.row_pitch;
  for (int64_t column = 0; column < p->columns; column += TILE_COLUMNS, f.b += p->sliver_pitch) {
    __m256 sums[TILE_ROWS][2];
    UNROLLED for (int r = 0; r < rows; r++) __builtin_prefetch(c + r * p->c.row_pitch + column);
    multiply_tile(&f, rows, sums);
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int half = 0; half < 2; half++) {
      float *to = c + r * p->c.row_pitch + column + (int64_t)half * EIGHT;
      _mm256_storeu_ps(to,
                       p->adds ? _mm256_add_ps(sums[r][half], _mm256_loadu_ps(to)) : sums[r][half]);
    }
  }
}

AVX2 static void multiply_points(const products *p) {
  int64_t tiles = divide_up(p->rows, TILE_ROWS), fewest = p->rows / tiles, longer = p->rows % tiles;
  for (int index = 0; index < POINTS; index++)
    for (int64_t tile = 0, first = 0; tile < tiles; tile++) {
      int64_t rows = fewest + (tile < longer);
      WITH_CONSTANT_ROWS(rows, multiply_rows, p, index, first);
      first += rows;
    }
}

typedef struct {
  convolution c;
  bool for_weights;
  tiled_images source, result; /* for the weights, x and dy */
  filter_matrix filters;  /* of the first group. Rows are summed over, except for the weights */
  int64_t in, out, tiles; /* the channels of a group in the source and in the result */
  int64_t filter_group_stride;
  int threads;
  /* Tasks cut the tiles, the result's channels and, for the weights, the source's. */
  int64_t tile_blocks, out_blocks, in_blocks;
  enum { AS_NEEDED, IN_WORKSPACE, PACKED } filters_are;
  spectrum buffers[3]; /* of each thread: two factors and their product */
  spectrum sliver;     /* of all the filters of 16 of the result's channels */
  int64_t own, shared; /* floats */
} scheme;

static tiled_images tiled(const om_tensor *tensor, float *data, point cut, int64_t top,
                          int64_t left) {
  point sizes = spatial(tensor, tensor->dims + 2, 1),
        strides = spatial(tensor, tensor->strides + 2, 0);
  return (tiled_images){data,
                        tensor->strides[0],
                        tensor->strides[1],
                        strides.at[1],
                        strides.at[2],
                        sizes.at[1],
                        sizes.at[2],
                        top,
                        left,
                        divide_up(cut.at[1], 4),
                        divide_up(cut.at[2], 4)};
}

static void cut_forward(scheme *s, bool constant) {
  int64_t groups = s->c.groups, runs = divide_up(s->out, OUTPUTS_AT_ONCE);
  s->filters_are = constant ? PACKED : s->tiles <= 2L * FEW_TILES ? AS_NEEDED : IN_WORKSPACE;
  /* A block reads all of the filters, so it has enough tiles to repay that. */
  int64_t most = s->filters_are == AS_NEEDED || s->in >= 2L * FEW_TILES ? FEW_TILES : BLOCK_TILES;
  s->tile_blocks = divide_up(s->tiles, most);
  if (s->filters_are != AS_NEEDED && s->tiles >= (int64_t)s->threads * BLOCK_TILES)
    s->tile_blocks = round_up(s->tile_blocks, s->threads);
  s->out_blocks = smaller(runs, divide_up(s->threads, groups * s->tile_blocks));
  s->in_blocks = 1;
  int64_t tiles = divide_up(s->tiles, s->tile_blocks);
  s->buffers[0] = spectrum_for(tiles, s->in);
  if (s->filters_are == AS_NEEDED)
    s->buffers[1] =
        spectrum_for(smaller(s->in, FILTER_ROWS_AT_ONCE), smaller(s->out, OUTPUTS_AT_ONCE));
  s->buffers[2] = spectrum_for(tiles, smaller(s->out, OUTPUTS_AT_ONCE));
  s->sliver = spectrum_for(s->in, TILE_COLUMNS);
  if (s->filters_are != AS_NEEDED)
    s->shared = groups * divide_up(s->out, TILE_COLUMNS) * floats_in(s->sliver);
}

static void cut_weights(scheme *s) {
  s->out_blocks = divide_up(s->out, BLOCK_CHANNELS);
  s->in_blocks = divide_up(s->in, BLOCK_CHANNELS);
  int64_t blocks = s->c.groups * s->out_blocks * s->in_blocks;
  s->tile_blocks = blocks % s->threads == 0 || blocks >= 4L * s->threads
                       ? 1
                       : smaller(s->threads, divide_up(s->tiles, TILES_AT_ONCE));
  int64_t tiles = smaller(s->tiles, TILES_AT_ONCE), in = smaller(s->in, BLOCK_CHANNELS),
          out = smaller(s->out, BLOCK_CHANNELS);
  s->buffers[0] = spectrum_for(tiles, in);
  s->buffers[1] = spectrum_for(tiles, out);
  s->buffers[2] = spectrum_for(s->tiles > TILES_AT_ONCE ? out : smaller(out, ROWS_AT_ONCE), in);
  if (s->tile_blocks > 1) /* each has its own dw */
    s->shared = s->tile_blocks * s->c.groups * s->out * s->in * 9;
}

static bool plan_scheme(const om_problem *problem, void *const *data, int threads, scheme *s) {
  convolution c = convolution_of(problem);
  const window *w = &c.window;
  const om_tensor *x = om_tensor_at(problem, c.x), *y = om_tensor_at(problem, c.y),
                  *filters = om_tensor_at(problem, c.w);
  *s = (scheme){c,
                om_is_op(problem, "conv.wgrad"),
                .in = c.in,
                c.out,
                .filter_group_stride = c.out * filters->strides[0],
                threads};
  s->filters = (filter_matrix){data ? data[c.w] : NULL, c.out, c.in, filters->strides[0],
                               filters->strides[1]};
  if (x->rank != 4 || smaller(c.in, c.out) < FEWEST_CHANNELS ||
      !merge_axes(filters->dims + 2, filters->strides + 2, 2, &s->filters.tap_stride))
    return false;
  for (int axis = 1; axis < 3; axis++)
    if (w->kernel.at[axis] != 3 || w->stride.at[axis] != 1 || w->dilation.at[axis] != 1 ||
        smaller(w->x.at[axis], w->y.at[axis]) < SHORTEST_SIDE)
      return false;
  float *x_data = data ? data[c.x] : NULL, *y_data = data ? data[c.y] : NULL;
  if (om_is_op(problem, "conv.dgrad")) {
    s->source = tiled(y, y_data, w->x, w->pad.at[1] - 2, w->pad.at[2] - 2);
    s->result = tiled(x, x_data, w->x, 0, 0);
    s->in = c.out, s->out = c.in, s->filters.flipped = true;
  } else {
    s->source = tiled(x, x_data, w->y, -w->pad.at[1], -w->pad.at[2]);
    s->result = tiled(y, y_data, w->y, 0, 0);
  }
  if (om_is_op(problem, "conv.fwd"))
    s->filters =
        (filter_matrix){s->filters.data,      c.in, c.out, filters->strides[1], filters->strides[0],
                        s->filters.tap_stride};
  s->tiles = c.batch * s->result.tiles_down * s->result.tiles_across;
  if (s->for_weights)
    cut_weights(s);
  else
    cut_forward(s, has_constant_filters(problem));
  s->threads = (int)smaller(threads, c.groups * s->tile_blocks * s->out_blocks * s->in_blocks);
  for (int i = 0; i < 3; i++)
    s->own += floats_in(s->buffers[i]);
  return true;
}

static tiled_images from_channel(tiled_images im, int64_t channel) {
  im.data += channel * im.channel_stride;
  return im;
}

static filter_matrix some_filters(const scheme *s, int64_t group, int64_t row, int64_t most_rows,
                                  int64_t column, int64_t most_columns) {
  filter_matrix f = s->filters;
  f.data += group * s->filter_group_stride + row * f.row_stride + column * f.column_stride;
  f.rows = smaller(f.rows - row, most_rows);
  f.columns = smaller(f.columns - column, most_columns);
  return f;
}

static spectrum sliver_at(const scheme *s, float *all, int64_t group, int64_t channel) {
  int64_t sliver = group * divide_up(s->out, TILE_COLUMNS) + channel / TILE_COLUMNS;
  return placed(s->sliver, all + sliver * floats_in(s->sliver));
}

static void transform_all_filters(const scheme *s, float *all, int threads) {
#pragma omp parallel for collapse(2) num_threads(threads)
  for (int64_t group = 0; group < s->c.groups; group++)
    for (int64_t channel = 0; channel < s->out; channel += TILE_COLUMNS) {
      filter_matrix f = some_filters(s, group, 0, s->in, channel, TILE_COLUMNS);
      transform_filters(&f, sliver_at(s, all, group, channel));
    }
}

/* One task's share of the work. */
typedef struct {
  int64_t group, tile_block, out_block, in_block;
  int64_t first_tile, tile_count;
  spectrum buffers[3];
} task;

static task task_of(const scheme *s, int64_t index, float *own) {
  task t = {index / s->in_blocks / s->out_blocks / s->tile_blocks,
            index / s->in_blocks / s->out_blocks % s->tile_blocks,
            index / s->in_blocks % s->out_blocks, index % s->in_blocks};
  t.first_tile = share(s->tiles, t.tile_block, s->tile_blocks);
  t.tile_count = share(s->tiles, t.tile_block + 1, s->tile_blocks) - t.first_tile;
  for (int i = 0; i < 3; own += floats_in(s->buffers[i++]))
    t.buffers[i] = placed(s->buffers[i], own);
  return t;
}

static void convolve(const om_call *call, const scheme *s, const task *t, float *filters) {
  tiled_images source = from_channel(s->source, t->group * s->in);
  transform_inputs(&source, (tile_range){t->first_tile, t->tile_count, s->in}, t->buffers[0]);
  const float *bias = s->c.bias < 0 ? NULL : call->data[s->c.bias];
  int64_t bias_stride = bias ? om_tensor_at(call->problem, s->c.bias)->strides[0] : 0;
  int64_t runs = divide_up(s->out, OUTPUTS_AT_ONCE),
          step = s->filters_are == AS_NEEDED ? FILTER_ROWS_AT_ONCE : INPUTS_AT_ONCE;
  for (int64_t run = share(runs, t->out_block, s->out_blocks);
       run < share(runs, t->out_block + 1, s->out_blocks); run++) {
    int64_t first = run * OUTPUTS_AT_ONCE, count = smaller(OUTPUTS_AT_ONCE, s->out - first);
    for (int64_t in = 0; in < s->in; in += step) {
      products p = {placed(t->buffers[0], t->buffers[0].data + in),
                    t->buffers[1],
                    t->buffers[2],
                    false,
                    in > 0,
                    TILE_COLUMNS,
                    t->tile_count,
                    count,
                    smaller(step, s->in - in)};
      if (s->filters_are == AS_NEEDED) {
        filter_matrix f = some_filters(s, t->group, in, step, first, count);
        transform_filters(&f, p.b);
      } else {
        p.b = sliver_at(s, filters + in * TILE_COLUMNS, t->group, first);
        p.sliver_pitch = floats_in(s->sliver);
      }
      multiply_points(&p);
    }
    int64_t channel = t->group * s->out + first;
    tiled_images result = from_channel(s->result, channel);
    restore_outputs(t->buffers[2], (tile_range){t->first_tile, t->tile_count, count},
                    bias ? bias + channel * bias_stride : NULL, bias_stride,
                    (float)om_real(call->problem, "beta"), &result);
  }
}

static void correlate(const om_call *call, const scheme *s, const task *t, float *partials) {
  int64_t in = t->in_block * BLOCK_CHANNELS, ins = smaller(BLOCK_CHANNELS, s->in - in),
          out = t->out_block * BLOCK_CHANNELS, outs = smaller(BLOCK_CHANNELS, s->out - out);
  tiled_images x = from_channel(s->source, t->group * s->in + in),
               dy = from_channel(s->result, t->group * s->out + out);
  int64_t steps = divide_up(t->tile_count, TILES_AT_ONCE);
  for (int64_t step = 0; step < steps; step++) {
    int64_t first = share(t->tile_count, step, steps),
            count = share(t->tile_count, step + 1, steps) - first;
    transform_inputs(&x, (tile_range){t->first_tile + first, count, ins}, t->buffers[0]);
    transform_gradients(&dy, (tile_range){t->first_tile + first, count, outs}, t->buffers[1]);
    /* Sums that are complete are restored a few rows at a time, while those are in the cache. */
    int64_t rows = steps == 1 ? ROWS_AT_ONCE : outs;
    for (int64_t row = 0; row < outs; row += rows) {
      products p = {placed(t->buffers[1], t->buffers[1].data + row),
                    t->buffers[0],
                    t->buffers[2],
                    true,
                    step > 0,
                    TILE_COLUMNS,
                    smaller(rows, outs - row),
                    ins,
                    count};
      multiply_points(&p);
      filter_matrix dw = some_filters(s, t->group, out + row, p.rows, in, ins);
      if (s->tile_blocks > 1)
        dw = (filter_matrix){
            partials +
                (((t->tile_block * s->c.groups + t->group) * s->out + out + row) * s->in + in) * 9,
            p.rows,
            ins,
            s->in * 9,
            9,
            1};
      if (step == steps - 1)
        restore_filters(p.c, s->tile_blocks > 1 ? 0 : (float)om_real(call->problem, "beta"), &dw);
    }
  }
}

/* dw = beta * dw + the sum of the blocks' own. */
static contraction sum_of_partials(const om_problem *problem, const scheme *s, float *partials) {
  static float one = 1;
  const filter_matrix *dw = &s->filters;
  contraction c = {
      .items = {1}, {&one, partials, dw->data}, 1, (float)om_real(problem, "beta"), NO_OPERAND};
  nest_axis(&c.columns, (strided_axis){s->c.groups * s->out, {0, s->in * 9, dw->row_stride}});
  nest_axis(&c.columns, (strided_axis){s->in, {0, 9, dw->column_stride}});
  nest_axis(&c.columns, (strided_axis){9, {0, 1, dw->tap_stride}});
  nest_axis(&c.terms, (strided_axis){s->tile_blocks, {0, s->shared / s->tile_blocks}});
  return c;
}

/* What is left for the weights' gradient, once the tasks are done. Returns how many. */
static int final_sums(const om_problem *problem, void *const *data, const scheme *s,
                      float *partials, contraction sums[static 2]) {
  int count = 0;
  if (s->for_weights && s->tile_blocks > 1)
    sums[count++] = sum_of_partials(problem, s, partials);
  if (s->for_weights && s->c.bias >= 0)
    sums[count++] = bias_gradient(problem, data);
  return count;
}

/* Floats at the start of the workspace, before those that each thread has to itself. */
static int64_t shared_workspace(const scheme *s) {
  return s->filters_are == PACKED ? 0 : round_up(s->shared, TILE_COLUMNS);
}

static bool suits(const om_problem *problem, offer *o) {
  scheme s;
  if (!has_avx2() || !plan_scheme(problem, NULL, o->threads, &s))
    return false;
  int64_t bytes = s.threads * s.own * (int64_t)sizeof(float);
  contraction sums[2];
  for (int i = 0, count = final_sums(problem, NULL, &s, NULL, sums); i < count; i++)
    bytes = larger(bytes, (int64_t)contraction_workspace(&sums[i], o->threads));
  o->name = "winograd";
  o->workspace = shared_workspace(&s) * sizeof(float) + bytes;
  o->packed = s.filters_are == PACKED ? s.shared * sizeof(float) : 0;
  o->packed_inputs = o->packed ? 1U << s.c.w : 0;
  snprintf(o->declares, sizeof o->declares, "transform=16");
  return true;
}

static void pack(const om_call *call, const offer *o) {
  scheme s;
  plan_scheme(call->problem, call->data, o->threads, &s);
  transform_all_filters(&s, call->packed, o->threads);
}

static om_status run(const om_call *call, const offer *o, om_message *why) {
  (void)why;
  scheme s;
  plan_scheme(call->problem, call->data, o->threads, &s);
  float *shared = s.filters_are == PACKED ? call->packed : call->workspace,
        *own = (float *)call->workspace + shared_workspace(&s);
  if (s.filters_are == IN_WORKSPACE)
    transform_all_filters(&s, shared, o->threads);
#pragma omp parallel for schedule(dynamic) num_threads(s.threads)
  for (int64_t index = 0; index < s.c.groups * s.tile_blocks * s.out_blocks * s.in_blocks;
       index++) {
    task t = task_of(&s, index, own + omp_get_thread_num() * s.own);
    (s.for_weights ? correlate : convolve)(call, &s, &t, shared);
  }
  contraction sums[2];
  for (int i = 0, count = final_sums(call->problem, call->data, &s, shared, sums); i < count; i++)
    run_contraction(&sums[i], own, o->threads);
  return OM_OK;
}

const algorithm f32_winograd = {"conv.", 1, suits, run, .pack = pack};
