/* The loop for element-wise work and for reductions, over tensors of any type and layout. */
#pragma once

#include "plugins/cpu_ref/loops/kernel.h"

/* The others broadcast to the first operand. One that is SUMMED is an array of doubles, which is
 * dense in logical order and has a size of 1 along the axes that it sums over. Its data is set by
 * run_map, and lies in the workspace. */
typedef struct {
  operands o;
  kernel *kernel; /* if NULL, the first operand is copied from the second, or summed into it */
  const void *constants;
  int64_t scratch; /* floats for each thread */
  int extreme;     /* 1 or -1: in place of sums, take the largest of that times each value */
} map;

/* It rearranges the operands' axes. */
void run_map(job *j, map *m);

/* Converts as it goes. */
void copy_tensor(job *j, const om_tensor *to, void *to_data, const om_tensor *from,
                 const void *from_data);

void clear_tensor(job *j, const om_tensor *tensor, void *data);
