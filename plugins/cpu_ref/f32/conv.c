/* Convolution as matrix products. With X and Y panels of x and y, and W a group's filters:
 *
 *     forward: Y = W X        data: X = W' Y        weights: W += Y X'
 *
 * There are two choices, and `bench` finds which suit a layer. Threads either share each product or
 * `split` the batch among them. A panel either stays within an image or is `stacked` from several,
 * which pays when images are small and filters large. */
#include "plugins/cpu_ref/f32/panel.h"

enum { SPLIT = 1, STACKED = 2, VARIANTS = 4 };

/* A panel should stay in cache, yet be wide enough to repay BLAS for packing the filters anew. */
enum { PANEL_FLOATS = 1 << 19, FEWEST_COLUMNS = 512 };

typedef struct {
  convolution c;
  matrix filters; /* of all groups */
  images x, y;
  int lanes, threads_per_lane;
  int64_t span;      /* columns that are cut into panels together: an image's, or a lane's */
  int64_t columns;   /* at most, in a panel */
  int64_t lane_size; /* floats of workspace */
  bool for_weights;
} scheme;

static bool filters_of(const om_tensor *w, bool taps_outermost, matrix *filters) {
  int64_t sizes[OM_MAX_RANK], strides[OM_MAX_RANK];
  for (int place = 0; place < w->rank; place++) {
    int axis = om_stored_axis(taps_outermost ? OM_NHWC : OM_NCHW, w->rank, place);
    sizes[place] = w->dims[axis];
    strides[place] = w->strides[axis];
  }
  *filters = (matrix){NULL, w->dims[0], om_element_count(w) / w->dims[0], w->strides[0]};
  return merge_axes(sizes + 1, strides + 1, w->rank - 1, &filters->column_stride) &&
         suits_blas(*filters);
}

static bool plan_scheme(const om_problem *problem, const offer *o, scheme *s) {
  convolution c = convolution_of(problem);
  *s = (scheme){c, .for_weights = om_is_op(problem, "conv.wgrad")};
  bool taps_outermost = !filters_of(om_tensor_at(problem, c.w), false, &s->filters);
  if (taps_outermost && !filters_of(om_tensor_at(problem, c.w), true, &s->filters))
    return false;

  s->lanes = o->variant & SPLIT ? o->threads : 1;
  s->threads_per_lane = o->threads / s->lanes;
  int64_t stack = o->variant & STACKED ? divide_up(c.batch, s->lanes) : 1;
  point one = {{1, 1, 1}};
  window pointwise = {c.window.y, c.window.y, one, one, {{0}}, one};
  s->x = images_of(om_tensor_at(problem, c.x), c.in, c.window, taps_outermost, stack);
  s->y = images_of(om_tensor_at(problem, c.y), c.out, pointwise, false, stack);

  int64_t area = volume(c.window.y), copied_rows = panel_size(&s->x, 1) + panel_size(&s->y, 1);
  int64_t widest =
      s->threads_per_lane * larger(FEWEST_COLUMNS, PANEL_FLOATS / larger(copied_rows, 1));
  s->span = stack * area;
  s->columns = divide_up(s->span, divide_up(s->span, widest));
  s->lane_size = copied_rows * s->columns;
  if (s->for_weights && s->lanes > 1) /* for each lane's own dw and dbias */
    s->lane_size += s->filters.rows * (s->filters.columns + 1);
  s->lane_size = divide_up(s->lane_size, 16) * 16;

  bool splits = s->lanes > 1 && 2 * c.batch > s->lanes, stacks = stack > 1 && 2 * area <= widest;
  return (splits || !(o->variant & SPLIT)) && (stacks || !(o->variant & STACKED));
}

static bool suits(const om_problem *problem, offer *o) {
  static const char *const names[2][VARIANTS] = {
      {"im2col", "im2col:split", "im2col:stacked", "im2col:split+stacked"},
      {"gemm", "gemm:split", "gemm:stacked", "gemm:split+stacked"},
  };
  scheme s;
  if (!plan_scheme(problem, o, &s))
    return false;
  o->name = names[s.x.pointwise][o->variant];
  o->workspace = s.lanes * s.lane_size * sizeof(float);
  return true;
}

/* What one lane works on. */
typedef struct {
  images x, y;
  matrix filters, bias; /* one column */
  float *x_buffer, *y_buffer;
  float beta;
  int threads;
} lane;

/* With a beta of 0, OpenBLAS clears the product in a pass of its own, which memset outruns. */
static scaling keeping(float beta) {
  return beta == 0 ? (scaling){1, 1, .clear_first = true} : (scaling){1, beta};
}

static void forward(lane *l, interval columns) {
  matrix y = panel_of(&l->y, columns, l->y_buffer);
  matrix x = read_panel(&l->x, columns, l->x_buffer, l->threads);
  multiply_matrices(keeping(l->y.direct ? l->beta : 0), l->filters, x, y, l->threads);
  if (l->bias.data)
    add_to_rows(y, l->bias.data, l->bias.row_stride, l->threads);
  write_panel(&l->y, columns, y, l->beta, l->threads);
}

static void backward_data(lane *l, interval columns) {
  matrix dx = panel_of(&l->x, columns, l->x_buffer);
  matrix dy = read_panel(&l->y, columns, l->y_buffer, l->threads);
  multiply_matrices(keeping(l->x.direct ? l->beta : 0), transposed(l->filters), dy, dx, l->threads);
  write_panel(&l->x, columns, dx, l->beta, l->threads);
}

static void backward_weights(lane *l, interval columns) {
  matrix x = read_panel(&l->x, columns, l->x_buffer, l->threads);
  matrix dy = read_panel(&l->y, columns, l->y_buffer, l->threads);
  multiply_matrices(keeping(l->beta), dy, transposed(x), l->filters, l->threads);
  if (l->bias.data)
    sum_rows(dy, l->bias.data, l->bias.row_stride, l->threads);
  l->beta = 1;
}

static interval images_of_lane(const scheme *s, int index) {
  /* Rounding up gives the first lane an image, so it always writes the real dw. */
  return (interval){s->c.batch - share(s->c.batch, s->lanes - index, s->lanes),
                    s->c.batch - share(s->c.batch, s->lanes - index - 1, s->lanes)};
}

static lane lane_of(const om_call *call, const scheme *s, int index) {
  float *buffer = (float *)call->workspace + index * s->lane_size;
  lane l = {s->x,
            s->y,
            s->filters,
            {NULL},
            buffer,
            buffer + panel_size(&s->x, s->columns),
            (float)om_real(call->problem, "beta"),
            s->threads_per_lane};
  l.x.data = call->data[s->c.x];
  l.y.data = call->data[s->c.y];
  l.filters.data = call->data[s->c.w];
  if (s->c.bias >= 0)
    l.bias = (matrix){call->data[s->c.bias], l.filters.rows, 1,
                      om_tensor_at(call->problem, s->c.bias)->strides[0]};
  if (s->for_weights && index > 0) {
    float *own = l.y_buffer + panel_size(&s->y, s->columns);
    l.filters =
        (matrix){own + l.filters.rows, l.filters.rows, l.filters.columns, l.filters.columns, 1};
    l.bias = (matrix){l.bias.data ? own : NULL, l.filters.rows, 1, 1};
    l.beta = 0;
  }
  return l;
}

static void run_lane(const om_call *call, const scheme *s, int index) {
  void (*pass)(lane *, interval) = s->for_weights                        ? backward_weights
                                   : om_is_op(call->problem, "conv.fwd") ? forward
                                                                         : backward_data;
  const lane all = lane_of(call, s, index);
  for (int64_t k = 0; s->for_weights && all.bias.data && k < all.bias.rows; k++)
    all.bias.data[k * all.bias.row_stride] = 0;
  interval batch = images_of_lane(s, index);
  int64_t area = volume(s->c.window.y), last = batch.end * area;
  for (int64_t group = 0; group < s->c.groups; group++) {
    lane l = all;
    l.x.data += group * s->c.in * l.x.channel_stride;
    l.y.data += group * s->c.out * l.y.channel_stride;
    l.filters = rows_of(l.filters, group * s->c.out, (group + 1) * s->c.out);
    l.bias = l.bias.data ? rows_of(l.bias, group * s->c.out, (group + 1) * s->c.out) : l.bias;
    for (int64_t start = batch.first * area; start < last; start += s->span)
      for (int64_t first = start, end = smaller(start + s->span, last); first < end;
           first += s->columns)
        pass(&l, (interval){first, smaller(first + s->columns, end)});
  }
}

VECTORIZED static void add_row(matrix to, matrix from, int64_t row) {
  for (int64_t j = 0; to.data && j < to.columns; j++)
    to.data[row * to.row_stride + j * to.column_stride] += from.data[row * from.row_stride + j];
}

/* In a fixed order, so that every run gives the same bits. */
static void add_up_lanes(const om_call *call, const scheme *s) {
  lane first = lane_of(call, s, 0);
#pragma omp parallel num_threads(s->lanes)
  for (int index = 1; index < s->lanes; index++) {
    lane other = lane_of(call, s, index);
    interval batch = images_of_lane(s, index);
    if (batch.first == batch.end)
      continue;
#pragma omp for schedule(static) nowait
    for (int64_t k = 0; k < s->filters.rows; k++) {
      add_row(first.filters, other.filters, k);
      add_row(first.bias, other.bias, k);
    }
  }
}

static om_status run(const om_call *call, const offer *o, om_message *why) {
  (void)why;
  scheme s;
  plan_scheme(call->problem, o, &s);
  if (s.lanes == 1) {
    run_lane(call, &s, 0);
    return OM_OK;
  }
#pragma omp parallel for num_threads(s.lanes)
  for (int index = 0; index < s.lanes; index++)
    run_lane(call, &s, index);
  if (s.for_weights)
    add_up_lanes(call, &s);
  return OM_OK;
}

const algorithm f32_conv = {"conv.", VARIANTS, suits, run};
