#include "core/import/onnx_geometry.h"

#include "core/import/words.h"

static void spread_padding(om_window *window, int axis, double total, const char *rule) {
  total = total < 0 ? 0 : total;
  window->pad.at[axis] = om_same(rule, "SAME_UPPER") ? floor(total / 2) : ceil(total / 2);
  window->pad_end.at[axis] = total - window->pad.at[axis];
}

static double windows_in(om_window *window, int axis, double size, const char *rule) {
  double stride = om_number_at(window->stride, axis), span = om_window_span(window, axis);
  if (g_str_has_prefix(rule, "SAME"))
    spread_padding(window, axis, (ceil(size / stride) - 1) * stride + span - size, rule);
  double end = size + om_number_at(window->pad, axis);
  double steps = (end + om_number_at(window->pad_end, axis) - span) / stride;
  /* Rounding up adds no window that would start past the input. */
  return 1 + (window->ceil ? ceil(steps) - (ceil(steps) * stride >= end) : floor(steps));
}

static double size_transposed(const om_node *node, om_window *window, int axis, double size,
                              const char *rule) {
  int rank = window->kernel.count;
  double stride = om_number_at(window->stride, axis);
  double full =
      (size - 1) * stride + om_window_span(window, axis) +
      om_number_at(om_node_list(node, "output_padding", om_numbers_repeat(0, rank)), axis);
  om_numbers wanted = om_node_list(node, "output_shape", (om_numbers){0});
  if (!wanted.count && !g_str_has_prefix(rule, "SAME"))
    return full - om_number_at(window->pad, axis) - om_number_at(window->pad_end, axis);
  size = wanted.count ? om_number_at(wanted, axis - rank) : size * stride;
  spread_padding(window, axis, full - size, rule);
  return size;
}

const char *om_window_fault(const om_node *node) {
  const char *rule = om_node_word(node, "auto_pad", "");
  om_numbers kernel = om_numbers_from(om_node_input(node, 1)->dims, 2);
  if (*rule && !om_among(rule, "NOTSET VALID SAME_UPPER SAME_LOWER"))
    return "its auto_pad is none of NOTSET, VALID, SAME_UPPER and SAME_LOWER";
  if (om_among(node->op, "Conv ConvTranspose") &&
      !om_numbers_equal(kernel, om_node_list(node, "kernel_shape", kernel)))
    return "its kernel_shape is not that of its weights";
  return NULL;
}

om_window om_node_window(const om_node *node, om_numbers *sizes) {
  om_numbers x = om_numbers_from(om_node_input(node, 0)->dims, 2);
  om_numbers ones = om_numbers_repeat(1, x.count), zeros = om_numbers_repeat(0, 2 * x.count);
  const char *rule = om_node_word(node, "auto_pad", "NOTSET");
  om_numbers pads = om_same(rule, "VALID") ? zeros : om_node_list(node, "pads", zeros);
  om_numbers kernel =
      g_str_has_prefix(node->op, "Conv")     ? om_numbers_from(om_node_input(node, 1)->dims, 2)
      : g_str_has_prefix(node->op, "Global") ? x
                                             : om_node_list(node, "kernel_shape", OM_UNKNOWN);
  om_window window = {kernel,
                      om_node_list(node, "strides", ones),
                      om_numbers_part(pads, 0, x.count),
                      om_numbers_from(pads, x.count),
                      om_node_list(node, "dilations", ones),
                      om_node_number(node, "ceil_mode", 0) != 0 && !om_same(rule, "VALID")};
  *sizes = x;
  for (int axis = 0; axis < x.count; axis++)
    sizes->at[axis] = om_among(node->op, "ConvTranspose MaxUnpool")
                          ? size_transposed(node, &window, axis, x.at[axis], rule)
                          : windows_in(&window, axis, x.at[axis], rule);
  if (om_window_fault(node))
    *sizes = OM_UNKNOWN;
  return window;
}

static const om_operand NO_VIEW = {.dims = {1, {NAN}}};

static om_operand transposed(const om_node *node, om_operand x) {
  om_numbers order = {0};
  for (int axis = x.dims.count; axis-- > 0;)
    om_numbers_push(&order, axis);
  order = om_node_list(node, "perm", order);
  om_operand view = x;
  for (int i = 0; i < x.dims.count; i++) {
    int axis = om_axis_of(om_number_at(order, i), x.dims.count);
    if (axis < 0)
      return NO_VIEW;
    view.dims.at[i] = x.dims.at[axis];
    view.strides.at[i] = x.strides.at[axis];
  }
  return view;
}

static om_operand sliced(const om_node *node, om_operand x) {
  om_numbers starts = om_node_argument(node, "starts", 1, OM_UNKNOWN), axes = {0};
  om_numbers ends = om_node_argument(node, "ends", 2, OM_UNKNOWN);
  om_numbers steps = om_node_argument(node, "steps", 4, om_numbers_repeat(1, starts.count));
  while (axes.count < starts.count)
    om_numbers_push(&axes, axes.count);
  axes = om_node_argument(node, "axes", 3, axes);
  for (int i = 0; i < starts.count; i++) {
    int axis = om_axis_of(om_number_at(axes, i), x.dims.count);
    double start = starts.at[i], end = om_number_at(ends, i), step = om_number_at(steps, i);
    if (axis < 0 || isnan(start + end + step) || step == 0)
      return NO_VIEW;
    double size = x.dims.at[axis], back = step < 0;
    start = fmin(fmax(start < 0 ? start + size : start, 0), size - back);
    end = fmin(fmax(end < 0 ? end + size : end, -back), size - back);
    x.dims.at[axis] = fmax(ceil((end - start) / step), 0);
    x.offset += start * x.strides.at[axis];
    x.strides.at[axis] *= x.dims.at[axis] > 1 ? step : 1;
  }
  return x;
}

static om_operand split(const om_node *node, om_operand x) {
  int axis = om_node_axis(node, 0), part = (int)node->output;
  if (axis < 0)
    return NO_VIEW;
  om_numbers sizes = om_node_argument(node, "split", 1, (om_numbers){0});
  double each = ceil(x.dims.at[axis] / (double)node->proto->n_outputs);
  double start = sizes.count ? 0 : part * each;
  for (int i = 0; i < MIN(part, sizes.count); i++)
    start += sizes.at[i];
  x.dims.at[axis] = sizes.count ? om_number_at(sizes, part) : fmin(each, x.dims.at[axis] - start);
  x.offset = start * x.strides.at[axis];
  return x;
}

om_operand om_broadcast_view(om_numbers dims, om_numbers to) {
  to = om_broadcast(dims, to);
  dims = om_numbers_join(om_numbers_repeat(1, to.count - dims.count), dims);
  om_numbers strides = om_dense_strides(dims);
  for (int axis = 0; axis < to.count; axis++)
    strides.at[axis] *= dims.at[axis] == to.at[axis];
  return (om_operand){NULL, to, strides};
}

om_operand om_node_view(const om_node *node) {
  om_numbers dims = om_node_input(node, 0)->dims;
  om_operand x = {NULL, dims, om_dense_strides(dims)};
  return om_same(node->op, "Transpose") ? transposed(node, x)
         : om_same(node->op, "Slice")   ? sliced(node, x)
         : om_same(node->op, "Split")   ? split(node, x)
                                        : om_broadcast_view(dims, om_node_input(node, 1)->contents);
}

om_numbers om_node_reduced(const om_node *node, uint64_t *axes) {
  om_numbers dims = om_node_input(node, 0)->dims;
  om_numbers named = g_str_has_prefix(node->op, "Arg")
                         ? OM_NUMBERS(om_node_number(node, "axis", 0))
                         : om_node_argument(node, "axes", 1, (om_numbers){0});
  *axes = named.count || om_node_number(node, "noop_with_empty_axes", 0) != 0 ? 0 : UINT64_MAX;
  for (int i = 0; i < named.count; i++) {
    int axis = om_axis_of(named.at[i], dims.count);
    if (axis < 0) {
      *axes = 0;
      return OM_UNKNOWN;
    }
    *axes |= 1ULL << axis;
  }
  for (int axis = 0; axis < dims.count; axis++)
    dims.at[axis] = *axes >> axis & 1 ? 1 : dims.at[axis];
  return dims;
}

om_operand om_node_matrix(const om_node *node, size_t place) {
  return om_as_multiplied(node, place, om_datum_operand(om_node_input(node, place)));
}

om_operand om_as_multiplied(const om_node *node, size_t place, om_operand m) {
  int rank = m.dims.count;
  if (rank == 1)
    m.dims = place ? OM_NUMBERS(m.dims.at[0], 1) : OM_NUMBERS(1, m.dims.at[0]);
  m.strides = om_dense_strides(m.dims);
  bool swaps = rank > 1 && om_node_number(node, place ? "transB" : "transA", 0) != 0;
  return swaps ? om_swap_axes(m, rank - 2, rank - 1) : m;
}
