/* How one op maps onto a oneDNN primitive. */
#pragma once

#include <oneapi/dnnl/dnnl.h>
#include <opmatch/plugin.h>
#include <stdbool.h>

#include "plugins/common/axes.h"
#include "plugins/onednn/post_ops.h"

/* A defined op has up to four operands and one for each step, and then the list's end. */
enum { MOST_OPERANDS = 4 + MOST_STEPS + 1, NO_ARGUMENT = -1 };

typedef enum {
  DATA,    /* in the case's layout, or reordered */
  WEIGHTS, /* likewise, and tried apart from the data */
  BIAS,    /* always in the format that oneDNN chooses */
  FLOATS,  /* a dense f32 vector in the workspace, copied from or to its tensor if it has one */
  GRID,    /* scales or zero points, which oneDNN reads in row-major order */
} operand_kind;

typedef struct {
  int argument;       /* DNNL_ARG_…, or NO_ARGUMENT if only the hooks use it; 0 ends the list */
  const char *tensor; /* an operand whose tensor the problem lacks is left out */
  operand_kind kind;
  om_tensor view;     /* what stands for the tensor, unless its rank is 0 */
  const char *unless; /* it is left out if the problem has this tensor */
} operand;

/* Formats to try for the data and the weights; dnnl_format_tag_undef stands for the case's own. */
typedef struct {
  dnnl_format_tag_t data, weights;
} formats;

/* Dense and in logical order, at any rank. */
#define ROW_MAJOR dnnl_format_tag_last

enum { MOST_FORMATS = 3 };

typedef struct {
  float *values;
  int64_t count;
} vector;

/* What a primitive's descriptor is made from. */
typedef struct {
  dnnl_engine_t engine;
  const om_problem *problem;
  const dnnl_memory_desc_t *md; /* in the order of the operands; NULL where one is left out */
  dnnl_primitive_attr_t attributes;
  const om_node *head;           /* the recipe's */
  dnnl_primitive_desc_t forward; /* if the recipe makes one */
} ingredients;

typedef dnnl_status_t create_function(dnnl_primitive_desc_t *primitive, const ingredients *in);

typedef struct {
  const char *op;
  operand operands[MOST_OPERANDS];
  int most_axes;
  bool sums;       /* the primitive applies beta itself, as a post-op; otherwise a reorder does */
  bool multiplies; /* it is a sum of products, whose inputs oneDNN can be told to narrow */
  bool single;     /* its descriptor can be neither copied nor stepped to another implementation */

  /* Optional. Its declarations, or NULL. oneDNN's manual leaves NaN's fate to each kernel. */
  const char *(*habits)(const om_problem *problem);
  /* Optional. The terms of its longest sum, all of which a kernel may put in one accumulator. */
  int64_t (*longest_sum)(const om_problem *problem);
  /* Optional. Whether its first two operands should change places. */
  bool (*swaps)(const om_problem *problem);
  /* Optional. Returns OM_UNSUPPORTED, naming the key, for what oneDNN is known to lack. */
  om_status (*refuse)(const om_problem *problem, om_message *why);
  /* Fills in the formats to try, oneDNN's preference first, and returns their number. NULL for a
   * primitive that can choose its own. */
  int (*formats)(const om_problem *problem, formats *tries);
  /* Optional. Gives a tensor the axes that oneDNN expects; false if its strides do not allow it. */
  bool (*reshape)(const om_problem *problem, const operand *operand, om_tensor *tensor);
  create_function *create;
  /* Optional: the forward pass that a backward one belongs to. If that hands on a workspace, it
   * runs first, on the first operand. */
  create_function *create_forward;
  /* Optional. Work on the FLOATS, in the order of the operands, just before and after the
   * primitive. */
  void (*before)(const om_call *call, const vector *vectors);
  void (*after)(const om_call *call, const vector *vectors);

  /* The rest is for a defined op. */
  const char *label;   /* starts the names of its algorithms */
  const om_node *head; /* its convolution or product */
  post_op post_ops[MOST_POST_OPS];
  int post_op_count;
  int32_t unfused_in; /* if set, each post-op is a primitive of its own, on a result of this type */
} recipe;

extern const recipe gemm_recipe, conv_fwd_recipe, conv_dgrad_recipe, conv_wgrad_recipe;
extern const recipe batchnorm_fwd_recipe, batchnorm_infer_recipe, batchnorm_bwd_recipe;
extern const recipe layernorm_fwd_recipe, layernorm_bwd_recipe, rmsnorm_fwd_recipe,
    rmsnorm_bwd_recipe;
extern const recipe maxpool_fwd_recipe, maxpool_bwd_recipe, avgpool_fwd_recipe, avgpool_bwd_recipe;
extern const recipe softmax_fwd_recipe, softmax_bwd_recipe, act_fwd_recipe, act_bwd_recipe;
extern const recipe binary_recipe, reduce_recipe, copy_recipe, quantize_recipe, dequantize_recipe;

/* dnnl_data_type_undef for a type that oneDNN has no CPU kernels for. */
dnnl_data_type_t data_type(int32_t dtype);

/* For primitives that can choose their own formats. */
int formats_of_choice(const om_tensor *data, formats *tries);

/* For those that cannot: the case's own, and then the channel blocks of AVX-512 and of AVX2. */
int blocked_formats(const om_problem *problem, formats *tries);

/* The case's own, and a dense one if those are views or differ. */
int plain_formats(const om_problem *problem, formats *tries);

/* A `longest_sum`: the first tensor's elements for each one of the smallest tensor's. */
int64_t greatest_reduction(const om_problem *problem);

/* A `reshape` that gives every operand the last tensor's rank. Axes of size 1 broadcast. */
bool match_rank(const om_problem *problem, const operand *o, om_tensor *tensor);

/* Gives a convolution's weights an axis for the groups, if there are several. */
void split_groups(om_tensor *weights, int64_t groups);

/* oneDNN's norms deal in the variance. With no epsilon, 1 / rstd^2 gives back the case's rstd. */
void variance_to_rstd(vector v, double eps);
void rstd_to_variance(vector v);
