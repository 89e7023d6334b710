/* Going through several tensors of one shape together, a tile at a time, on several threads. */
#pragma once

#include "plugins/common/axes.h"
#include "plugins/cpu_ref/loops/job.h"
#include "plugins/cpu_ref/vectors/vectors.h"

/* The most elements in a tile. Those of a few operands stay in the nearest cache. */
enum { TILE_SIZE = 2048 };

/* Each tensor's `access` says what a loop does with it, and is 0 for one that is absent. */
typedef struct {
  int count;
  om_tensor tensors[MOST_TENSORS];
  void *data[MOST_TENSORS];
} operands;

/* Adds the tensors with these names. */
#define NAME_OPERANDS(o, j, ...) name_operands(o, j, (const char *const[]){__VA_ARGS__, NULL})
void name_operands(operands *o, const job *j, const char *const *names);

void add_operand(operands *o, const om_tensor *tensor, int access, void *data);

/* Its shape, with other elements that lie densely in logical order. */
om_tensor dense_like(om_tensor tensor, int32_t dtype);

/* Broadcasts all to the first one's shape, over as few axes as will do, but at least two. The last
 * is the one that the first operand stores innermost. */
void line_up(operands *o);

/* How many threads it pays to wake for so many elements. */
int threads_for(int64_t elements, int most);

/* An axis that so many threads can share evenly, along which this operand's elements are all
 * different. If there is none so long, it gives the longest; and -1 if there is none at all. */
int axis_to_share(const operands *o, int operand, int threads);

typedef struct {
  const operands *o;
  int64_t first[OM_MAX_RANK], end[OM_MAX_RANK], at[OM_MAX_RANK];
  int64_t most_rows, most_columns;
  int64_t rows, columns; /* of this tile; 0 before the first */
} cursor;

/* For one part of an axis, or with -1, for all. */
cursor cursor_over(const operands *o, int axis, int part, int parts);
bool next_tile(cursor *c);
tile tile_of(const cursor *c, int operand);

/* Whether the tile's own memory can serve as dense floats. */
static inline bool is_dense_floats(const tile *t) {
  return t->dtype == OM_F32 && (t->step == 1 || t->columns == 1) &&
         (t->rows == 1 || t->row_step == t->columns);
}
