#include "core/import/families.h"

static double dilation_of(const om_window *window, int axis) {
  return window->dilation.count ? om_number_at(window->dilation, axis) : 1;
}

double om_window_span(const om_window *window, int axis) {
  return (om_number_at(window->kernel, axis) - 1) * dilation_of(window, axis) + 1;
}

/* The padding after x that the last window reaches to. A stride more would fit another window. */
static double end_reached(const om_window *window, om_operand x, om_operand y, int axis) {
  return (om_number_at(y.dims, 2 + axis) - 1) * om_number_at(window->stride, axis) +
         om_window_span(window, axis) - om_number_at(x.dims, 2 + axis) -
         om_number_at(window->pad, axis);
}

static bool gives_size(double pad_end, double reached, double stride) {
  return pad_end >= reached && pad_end < reached + stride;
}

static void set_window(om_layer *layer, const om_window *window) {
  om_layer_list(layer, "stride", window->stride);
  om_layer_list(layer, "pad", window->pad);
  if (om_layer_takes(layer, "dilation") && window->dilation.count)
    om_layer_list(layer, "dilation", window->dilation);
  else if (om_numbers_product(window->dilation) != 1)
    om_layer_refuse(layer, "opmatch has no dilated average pooling");
}

void om_import_conv(om_layer *layer, const om_op *op, om_operand x, om_operand w, om_operand y,
                    om_window window) {
  om_layer_is(layer, op);
  om_layer_tensor(layer, "x dx", x);
  om_layer_tensor(layer, "y dy", y);
  om_layer_tensor(layer, "w dw", w);
  window.kernel = om_numbers_from(w.dims, 2);
  set_window(layer, &window);
  om_numbers ends = {0};
  for (int axis = 0; axis < window.kernel.count; axis++) {
    double reached = end_reached(&window, x, y, axis), stride = om_number_at(window.stride, axis);
    double pad = om_number_at(window.pad, axis), stated = om_number_at(window.pad_end, axis);
    om_numbers_push(&ends, gives_size(pad, reached, stride)      ? pad
                           : gives_size(stated, reached, stride) ? stated
                                                                 : fmax(reached, 0));
  }
  om_layer_list(layer, "pad_end", ends);
  om_layer_integer(layer, "groups", ceil(om_number_at(x.dims, 1) / om_number_at(w.dims, 1)));
}

void om_import_pool(om_layer *layer, om_mergeding kind, bool backward, om_operand x, om_operand y,
                    om_window window) {
  static const om_op *const ops[2][2] = {{&om_avgpool_fwd, &om_avgpool_bwd},
                                         {&om_maxpool_fwd, &om_maxpool_bwd}};
  om_layer_is(layer, ops[kind == OM_MAXIMUM][backward]);
  om_layer_tensor(layer, "x dx", x);
  om_layer_tensor(layer, "y dy", y);
  om_layer_list(layer, "kernel", window.kernel);
  set_window(layer, &window);
  bool hangs = false, fits = true, counts_less = false, counts_more = false;
  for (int axis = 0; axis < window.kernel.count; axis++) {
    double reached = end_reached(&window, x, y, axis), pad = om_number_at(window.pad, axis);
    double spare = pad - reached;
    /* A mean counts only the padding that is stated. A log, which states none, counts it all. */
    double extra = fmin(reached, pad) - fmin(reached, om_number_at(window.pad_end, axis));
    counts_less |= extra < 0;
    counts_more |= extra > 0;
    hangs |= spare < 0;
    fits &= !(fabs(spare) >= om_number_at(window.stride, axis));
  }
  if (!fits)
    om_layer_refuse(layer, "opmatch pools with the same padding at both ends");
  om_layer_integer(layer, "ceil", hangs);
  if (kind != OM_MAXIMUM)
    om_layer_integer(layer, "count_pad", kind == OM_MEAN_WITH_PADDING);
  if (kind == OM_MEAN_WITH_PADDING && counts_less)
    om_layer_change(layer, "its extra padding at the end becomes ceil=1, and no longer counts");
  if (kind == OM_MEAN_WITH_PADDING && counts_more)
    om_layer_change(layer, "the case counts padding at the end that it lacks");
}

static om_numbers batch_of(om_numbers matrix) {
  return om_numbers_part(matrix, 0, matrix.count - 2);
}

om_numbers om_product_dims(om_numbers a, om_numbers b) {
  if (om_number_at(a, -1) != om_number_at(b, -2))
    return OM_UNKNOWN;
  return om_numbers_join(om_broadcast(batch_of(a), batch_of(b)),
                         OM_NUMBERS(om_number_at(a, -2), om_number_at(b, -1)));
}

/* With one batch axis, or none if the same matrix serves the whole batch. */
static om_operand as_matrices(om_layer *layer, om_operand m, double batch) {
  if (m.dims.count < 3)
    return m;
  m = om_layer_merge(layer, m, 0, m.dims.count - 2);
  if (m.dims.at[0] == 1 && batch != 1)
    return (om_operand){m.type, om_numbers_from(m.dims, 1), om_numbers_from(m.strides, 1)};
  if (m.dims.at[0] < batch)
    om_layer_refuse(layer, "gemm cannot broadcast along only some batch axes");
  return m;
}

void om_import_gemm(om_layer *layer, om_operand a, om_operand b, om_operand c) {
  double batch = om_numbers_product(batch_of(c.dims));
  om_layer_is(layer, &om_gemm);
  om_layer_tensor(layer, "a", as_matrices(layer, a, batch));
  om_layer_tensor(layer, "b", as_matrices(layer, b, batch));
  om_layer_tensor(layer, "c", as_matrices(layer, c, batch));
}

void om_import_grid(om_layer *layer, const char *name, om_operand grid) {
  om_numbers codes = om_layer_operand(layer, (char[]){*name, '\0'})->dims;
  if (layer->line->op == &om_gemm && grid.dims.count > 2) {
    double blocks = om_numbers_product(batch_of(grid.dims));
    if (blocks != grid.dims.at[0] && blocks != om_number_at(codes, -3))
      om_layer_refuse(layer, "its %s varies along only some batch axes", name);
    grid = om_layer_merge(layer, grid, 0, grid.dims.count - 2);
    if (codes.count == 2)
      grid =
          (om_operand){grid.type, om_numbers_from(grid.dims, 1), om_numbers_from(grid.strides, 1)};
  }
  om_layer_tensor(layer, name, grid);
}

void om_import_activation(om_layer *layer, bool backward, const char *fn, double slope) {
  if (!fn)
    return;
  om_layer_is(layer, backward ? &om_act_bwd : &om_act_fwd);
  bool leaks = strcmp(fn, "relu") == 0 && slope != 0;
  om_layer_word(layer, "fn", leaks ? "leaky_relu" : fn);
  if (leaks)
    om_layer_real(layer, "slope", slope);
}

void om_import_binary(om_layer *layer, const char *fn, om_operand a, om_operand b, om_operand y) {
  if (!fn)
    return;
  om_layer_is(layer, &om_binary);
  om_layer_word(layer, "fn", fn);
  om_layer_tensor(layer, "a", a);
  om_layer_tensor(layer, "b", b);
  om_layer_tensor(layer, "y", y);
}

void om_import_reduce(om_layer *layer, const char *fn, om_operand x, om_operand y) {
  if (!fn)
    return;
  om_numbers axes = {0};
  bool shrinks = !om_numbers_equal(x.dims, y.dims);
  for (int axis = 0; axis < y.dims.count; axis++)
    if (y.dims.at[axis] == 1 && (x.dims.at[axis] != 1 || !shrinks))
      om_numbers_push(&axes, axis);
  if (!axes.count && !shrinks)
    om_layer_refuse(layer, "it reduces along no axis");
  om_layer_is(layer, &om_reduce);
  om_layer_word(layer, "fn", fn);
  om_layer_list(layer, "axes", axes);
  om_layer_tensor(layer, "x", x);
  om_layer_tensor(layer, "y", y);
}

void om_import_copy(om_layer *layer, om_operand x, om_operand y) {
  om_layer_is(layer, &om_copy);
  om_layer_tensor(layer, "x", x);
  om_layer_tensor(layer, "y", y);
}

void om_import_part(om_layer *layer, om_operand part, om_operand whole, int axis, double start) {
  om_numbers strides = whole.strides.count ? whole.strides : om_dense_strides(whole.dims);
  om_import_copy(layer, part,
                 (om_operand){whole.type, part.dims, strides, start * om_number_at(strides, axis)});
}
