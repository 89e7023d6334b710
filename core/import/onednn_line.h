/* The columns of a line that oneDNN logs for an execution, and the sizes and tensors in them. */
#pragma once

#include "core/import/layer.h"

typedef struct om_onednn_line {
  const char *primitive, *pass, *problem;
  char **tensors, **attributes, **details; /* the words of those columns */
} om_onednn_line;

/* What follows "KEY:" among the details, or "". */
const char *om_onednn_detail(const om_onednn_line *logged, const char *key);

/* The 3 of "ic" in a problem such as mb4_ic3oc24. */
double om_onednn_size(const om_onednn_line *logged, const char *key, double absent);

/* Likewise for each spatial axis: "k" gives kd, kh and kw, or as many of the last as src has. */
om_numbers om_onednn_spatial(const om_onednn_line *logged, char letter, double absent);

/* One of the shapes in a problem such as 2x3:3x4. */
om_numbers om_onednn_shape(const om_onednn_line *logged, int place);

/* What follows the name of a tensor: "f32::blocked:abcd::f0". `names` are alternatives, with spaces
 * between, and `place` counts among tensors of one name. NULL if there is none. */
const char *om_onednn_tensor(const om_onednn_line *logged, const char *names, int place);

/* As om_operand has it. */
const char *om_onednn_type(const char *theirs);

/* From om_onednn_tensor's text. A blocked layout gives no strides. */
om_operand om_onednn_operand(om_layer *layer, const char *tensor, om_numbers dims);
