/* The kinds of op that every format has, and how each becomes a case. */
#pragma once

#include "core/import/layer.h"

/* Each list has a value for every spatial axis, or none where the file gives none. */
typedef struct om_window {
  om_numbers kernel, stride, pad, pad_end, dilation;
  bool ceil; /* a last window that hangs over the padding leaves that part out of its mean */
} om_window;

/* How far the kernel reaches along a spatial axis. */
double om_window_span(const om_window *window, int axis);

/* `op` is a pass of the ordinary convolution from x to y. The kernel and groups follow from w. */
void om_import_conv(om_layer *layer, const om_op *op, om_operand x, om_operand w, om_operand y,
                    om_window window);

typedef enum { OM_MAXIMUM, OM_MEAN_WITH_PADDING, OM_MEAN_WITHOUT_PADDING } om_mergeding;

/* x and y stand for their gradients too, unless those have been described. */
void om_import_pool(om_layer *layer, om_mergeding kind, bool backward, om_operand x, om_operand y,
                    om_window window);

/* Matrices with any number of batch axes, which broadcast. */
void om_import_gemm(om_layer *layer, om_operand a, om_operand b, om_operand c);
om_numbers om_product_dims(om_numbers a, om_numbers b);

/* The scales or zero points of a factor that has been described. `name` is like "b_scale", and
 * must last. The grid has the factor's axes as the file gives them. */
void om_import_grid(om_layer *layer, const char *name, om_operand grid);

/* `fn` is NULL for a function that opmatch lacks. A slope makes relu leaky. */
void om_import_activation(om_layer *layer, bool backward, const char *fn, double slope);
void om_import_binary(om_layer *layer, const char *fn, om_operand a, om_operand b, om_operand y);

/* Over the axes that y, which has x's rank, has as 1. */
void om_import_reduce(om_layer *layer, const char *fn, om_operand x, om_operand y);

void om_import_copy(om_layer *layer, om_operand x, om_operand y);

/* One part of a concatenation, which starts at `start` along an axis of the whole. */
void om_import_part(om_layer *layer, om_operand part, om_operand whole, int axis, double start);
