/* A tensor as a file describes it. */
#pragma once

#include "core/import/numbers.h"

typedef struct om_operand {
  const char *type;   /* our name for it if we have one, else the file's; NULL if it is not given */
  om_numbers dims;    /* none if it is absent, or only its type is of interest */
  om_numbers strides; /* none if they are not given */
  double offset;      /* in elements, from the start of its buffer */
} om_operand;

/* Strides that leave no gaps, with the axes stored in the order of their falling `ranks`. Axes that
 * tie or have no rank keep their order. */
om_numbers om_packed_strides(om_numbers dims, om_numbers ranks);
om_numbers om_dense_strides(om_numbers dims);
om_numbers om_channels_last_strides(om_numbers dims);

om_operand om_swap_axes(om_operand operand, int a, int b);

/* Makes one axis of those from `first` to before `end`. Returns false if no stride can stand for
 * theirs, and then packs the operand. */
bool om_merge_axes(om_operand *operand, int first, int end);
