/* One op of a model or a log, on its way to becoming a case. A refusal sticks, so a reader need not
 * stop at one. */
#pragma once

#include "core/import/imported.h"
#include "core/import/operand.h"
#include "core/ops/catalogue.h"

typedef struct om_layer {
  om_imported *imported;
  const char *what; /* the file's word for the op */
  const char *name; /* or NULL */
  om_line *line;    /* whose op is NULL until it is known */
  GArray *tensors;
  GPtrArray *changes;
  char *refusal;
} om_layer;

#define OM_NO_SUCH_OP "opmatch has no such op"

om_layer om_layer_begin(om_imported *imported, const char *what, const char *name);

/* Adds the case and its changes, or else why there is none. */
void om_layer_end(om_layer *layer);

/* Ends it and begins it anew, for an op that makes several cases. */
void om_layer_again(om_layer *layer);

void om_layer_is(om_layer *layer, const om_op *op);
void om_layer_refuse(om_layer *layer, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Says how the case differs from the op. */
void om_layer_change(om_layer *layer, const char *format, ...) G_GNUC_PRINTF(2, 3);
void om_layer_drop(om_layer *layer, const char *feature);

/* Whether the op is known, and has this key. */
bool om_layer_takes(const om_layer *layer, const char *key);

void om_layer_word(om_layer *layer, const char *key, const char *word);
void om_layer_list(om_layer *layer, const char *key, om_numbers list);
void om_layer_integer(om_layer *layer, const char *key, double value);

/* The shortest decimal that is the same float. */
double om_as_typed(double value);
void om_layer_real(om_layer *layer, const char *key, double value);

/* Describes those of the named tensors, with spaces between, that the op turns out to have. The
 * first to be described gives the case its type and layout. If the case gives one another shape,
 * the layer is refused. */
void om_layer_tensor(om_layer *layer, const char *names, om_operand operand);

/* What was described under this name, until the next is described; or NULL. */
const om_operand *om_layer_operand(const om_layer *layer, const char *name);

/* Adds an input to the case's `constant=`. */
void om_layer_constant(om_layer *layer, const char *name);

/* As om_merge_axes, and says so if the strides change. */
om_operand om_layer_merge(om_layer *layer, om_operand operand, int first, int end);
