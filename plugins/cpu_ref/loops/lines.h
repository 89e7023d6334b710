/* The loop for work on whole lines, such as a softmax's, in tensors of any type and layout. Lines
 * that lie side by side are transposed on their way in and out. */
#pragma once

#include "plugins/cpu_ref/loops/kernel.h"

enum { MOST_ABREAST = 2048 };

/* The operands broadcast to the first across their lines. Along them, one may have a size of 1, and
 * its line is then one number. If they run along one axis, it may have any other size too.
 *
 * A kernel gets one line of each, and the first one's length. It adds to a line that is SUMMED, and
 * that tensor gets the sum over all lines. */
typedef struct {
  operands o;
  unsigned along; /* a bit for each axis of the first operand that its lines run along */
  kernel *kernel;
  const void *constants;
  int64_t scratch; /* floats for each thread */
  /* Optional, where all operands have one shape and one axis of lines. It takes lines that lie side
   * by side as they are, with a row for each place and at most MOST_ABREAST columns. */
  kernel *abreast;
} lines;

void run_lines(job *j, const lines *l);
