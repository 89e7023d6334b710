#include "plugins/onednn/grids.h"

#include <opmatch/elements.h>

typedef struct {
  const om_tensor *grid, *codes; /* the first is NULL if the operand is no grid of the problem's */
  int argument;                  /* of the codes */
  bool scales;                   /* or else zero points */
  int mask;                      /* a bit for each axis with more than one block */
  int grouped;                   /* those of them whose blocks are longer than 1 */
} grid_use;

static grid_use use_of(const recipe *r, const operand *o, const om_problem *problem) {
  grid_use use = {o->kind == GRID ? om_tensor_named(problem, o->tensor) : NULL};
  if (!use.grid)
    return use;
  use.scales = o->argument & DNNL_ARG_ATTR_SCALES;
  use.argument = o->argument & ~(DNNL_ARG_ATTR_SCALES | DNNL_ARG_ATTR_ZERO_POINTS);
  const operand *owner = r->operands;
  while (owner->argument != use.argument)
    owner++;
  use.codes = om_tensor_named(problem, owner->tensor);
  for (int axis = 0; axis < use.grid->rank; axis++)
    if (use.grid->dims[axis] > 1) {
      use.mask |= 1 << axis;
      use.grouped |= (use.grid->dims[axis] < use.codes->dims[axis]) << axis;
    }
  return use;
}

static int last_two_axes(const om_tensor *tensor) {
  return tensor->rank < 2 ? 0 : 3 << (tensor->rank - 2);
}

/* What oneDNN's manual allows a convolution. */
static int channel_mask(const grid_use *use) {
  if (use->argument == DNNL_ARG_WEIGHTS)
    return use->scales ? 1 : 0;
  return use->scales ? 0 : 2;
}

om_status refuse_grids(const recipe *r, const om_problem *problem, om_message *why) {
  for (const operand *o = r->operands; o->argument; o++) {
    grid_use use = use_of(r, o, problem);
    if (!use.grid)
      continue;
    if (!use.scales && om_is_float(use.grid->dtype))
      return om_say(why, OM_UNSUPPORTED, "oneDNN needs %s.dtype to be an integer type", o->tensor);
    if (om_is_op(problem, "conv.fwd") && (use.grouped || use.mask & ~channel_mask(&use)))
      return om_say(why, OM_UNSUPPORTED, "oneDNN's convolution needs %s to have one value%s",
                    o->tensor, channel_mask(&use) ? ", or one for each channel" : "");
    if (use.grouped & ~last_two_axes(use.codes))
      return om_say(why, OM_UNSUPPORTED,
                    "oneDNN needs the blocks of %s to lie along the last two of two or more axes",
                    o->tensor);
  }
  return OM_OK;
}

int32_t type_of_grid(const operand *o, const om_problem *problem) {
  const om_tensor *grid = om_tensor_named(problem, o->tensor);
  bool stays = om_is_op(problem, "gemm") &&
               (om_format_of(grid->dtype)->bits > 4 || om_is_dense(grid, OM_NCHW));
  return o->argument & DNNL_ARG_ATTR_SCALES || stays ? grid->dtype : OM_I32;
}

dnnl_status_t attach_grids(dnnl_primitive_attr_t attributes, const recipe *r,
                           const om_problem *problem) {
  dnnl_status_t status = dnnl_success;
  for (const operand *o = r->operands; o->argument && status == dnnl_success; o++) {
    grid_use use = use_of(r, o, problem);
    if (!use.grid)
      continue;
    int rank = use.grid->rank;
    /* A matmul takes a value for each row of its source as one group of all the row's terms. */
    bool in_groups =
        use.grouped || (om_is_op(problem, "gemm") && use.argument == DNNL_ARG_SRC && use.mask);
    dnnl_dims_t sizes = {0};
    for (int i = 0; in_groups && i < 2; i++)
      sizes[i] = use.codes->dims[rank - 2 + i] / use.grid->dims[rank - 2 + i];
    int mask = use.mask | (in_groups ? last_two_axes(use.codes) : 0);
    if (use.argument == DNNL_ARG_WEIGHTS && mask && om_integer(problem, "groups") > 1)
      mask = 3; /* split_groups makes two axes of the output channels */
    if (r->reshape == match_rank)
      mask <<= om_tensor_at(problem, problem->tensor_count - 1)->rank - rank;
    status = (use.scales ? dnnl_primitive_attr_set_scales : dnnl_primitive_attr_set_zero_points)(
        attributes, use.argument, mask, in_groups ? 2 : 0, sizes,
        data_type(type_of_grid(o, problem)));
  }
  return status;
}
