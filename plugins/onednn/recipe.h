/* How one op maps onto a oneDNN primitive. */
#pragma once

#include <oneapi/dnnl/dnnl.h>
#include <opmatch/plugin.h>
#include <stdbool.h>

enum { MOST_OPERANDS = 10, NO_ARGUMENT = -1 };

typedef enum {
  DATA,    /* in the case's layout, or reordered */
  WEIGHTS, /* likewise, and tried apart from the data */
  BIAS,    /* always dense */
  FLOATS,  /* a dense f32 vector in the workspace, copied from or to its tensor if it has one */
} operand_kind;

typedef struct {
  int argument;       /* DNNL_ARG_…, or NO_ARGUMENT if only the hooks use it; 0 ends the list */
  const char *tensor; /* an operand whose tensor the problem lacks is left out */
  operand_kind kind;
} operand;

/* Formats to try for the data and the weights; dnnl_format_tag_undef stands for the case's own. */
typedef struct {
  dnnl_format_tag_t data, weights;
} formats;

enum { MOST_FORMATS = 3 };

/* Descriptors and FLOATS vectors are in the order of the operands, and NULL where one is left out.
 */
typedef struct {
  const char *op;
  operand operands[MOST_OPERANDS];
  int most_axes;
  bool sums; /* the primitive applies beta itself, as a post-op; otherwise a reorder does */

  /* Fills in the formats to try, oneDNN's preference first, and returns their number. */
  int (*formats)(const om_problem *problem, formats *tries);
  /* Optional. Gives a tensor the axes that oneDNN expects. */
  void (*reshape)(const om_problem *problem, const operand *operand, om_tensor *tensor);
  /* Optional. The length of the FLOATS vectors, where it is not 1. */
  int64_t (*vector_length)(const om_problem *problem);
  dnnl_status_t (*create)(dnnl_primitive_desc_t *primitive, dnnl_engine_t engine,
                          const om_problem *problem, const dnnl_memory_desc_t *descriptors,
                          dnnl_primitive_attr_t attributes);
  /* Optional. Work on the vectors, just before and after the primitive. */
  void (*before)(const om_call *call, float *const *vectors);
  void (*after)(const om_call *call, float *const *vectors);
} recipe;

extern const recipe gemm_recipe;
extern const recipe conv_fwd_recipe, conv_dgrad_recipe, conv_wgrad_recipe;
extern const recipe batchnorm_fwd_recipe, batchnorm_infer_recipe, batchnorm_bwd_recipe;

/* For primitives that can choose their own formats. */
int formats_of_choice(const om_problem *problem, formats *tries);

/* Puts a new axis in front of the others. */
void prepend_axis(om_tensor *tensor, int64_t size, int64_t stride);
