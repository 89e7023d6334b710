/* The names of a tensor's axes, and what an op does along them. Tiles, probes and the wording of a
 * failure all follow from these. */
#pragma once

#include "core/tensor/draw.h"

typedef struct om_case om_case;

/* Tensors share an axis by listing the same rule. A list that is longer than its tensor's rank
 * loses its first entries. If a list has two runs, its second entry starts at the key `axis`, or
 * else at the last dimension. */
typedef struct om_axis_rule {
  const char *name; /* a plural noun; NULL in a defined op */
  enum {
    OM_ONE_AXIS,
    OM_RUN_OF_AXES, /* as many as the tensor has left, lined up at their ends */
    OM_SPATIAL_AXES /* a run that makes an image, which has borders */
  } kind;
} om_axis_rule;

/* Between two entries of a list: they share one dimension, and the first is the outer. */
extern const om_axis_rule om_times;

/* Axes that several ops share. `om_outer` and `om_inner` lie around the one that `axis` names. */
extern const om_axis_rule om_elements, om_batch, om_channels, om_positions, om_outer, om_inner;

enum { OM_LONGEST_AXIS_LIST = 12, OM_MAX_AXES = 2 * OM_MAX_RANK };

/* Ends with NULL, unless it is full. */
typedef const om_axis_rule *om_axis_list[OM_LONGEST_AXIS_LIST];

typedef enum {
  OM_NOT_REDUCED,
  OM_SUMMED,
  OM_MAXIMISED,
  OM_MINIMISED,
  OM_NORMALISED, /* by a mean and a variance, or a mean square */
  OM_SOFTMAXED,
  OM_MULTIPLIED, /* by another input, and then summed */
} om_reduction_kind;

/* An input's elements that differ only along some axes make a line, and the op reduces each line.
 */
typedef struct om_reduction_rule {
  const char *tensor;
  om_reduction_kind kind;
  om_axis_list along;              /* less any that turn out to be free */
  bool (*suits)(const om_case *c); /* NULL for every case */
  /* Optional. The tensor is first multiplied by this input, over the axes that they share and that
   * are not free, and by the key `scale`. */
  const char *through;
  /* Optional. Another input, and the value of it under which each place has the same weight. */
  struct {
    const char *tensor;
    double value;
  } given;
  bool by_magnitude; /* a maximum is that of the magnitudes */
  bool rounds_terms; /* right kernels round each term to the working type */
} om_reduction_rule;

#define OM_REDUCTIONS(...)                                                                         \
  (const om_reduction_rule[]) {                                                                    \
    __VA_ARGS__, {0}                                                                               \
  }

/* A bit for each of a case's axes. */
typedef unsigned om_axis_set;

typedef struct om_axis {
  const om_axis_rule *rule;
  int from_end; /* its place in a run */
  int64_t extent;
} om_axis;

/* The axes that one tensor has, in logical order. It lacks those along which it is broadcast. */
typedef struct om_tensor_axes {
  om_axis_set set;
  int count;
  struct {
    int axis, dimension;
  } parts[OM_MAX_AXES];
} om_tensor_axes;

/* A reduction as one case has it. */
typedef struct om_reduction {
  const om_reduction_rule *rule;
  int tensor;
  om_axis_set along;
} om_reduction;

enum { OM_MAX_REDUCTIONS = 8 };

/* The reference takes about this many elements in one go, and so many flops cost it as much as an
 * element does. */
#define OM_TILE_ELEMENTS 0x1p21
#define OM_FLOPS_TO_AN_ELEMENT 16
