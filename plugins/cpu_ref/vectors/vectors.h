/* The loops that are written for a vector's width. They are compiled once for each instruction set.
 */
#pragma once

#include <opmatch/problem.h>

/* Rows of elements, which lie `step` apart. */
typedef struct {
  int32_t dtype;
  void *data;
  int64_t start, step, columns, row_step, rows;
} tile;

typedef enum { EXP, EXPM1, LOG, LOG1P, TANH, ERF, SIN, COS } function;

/* Lines of codes of eight or four bits, each of which starts at a whole byte. */
typedef struct {
  int32_t dtype;
  const uint8_t *data;
  int64_t count, pitch, length; /* the second in bytes */
} code_lines;

/* Those of lines whose codes are in groups: a row of each for each line. */
typedef struct {
  const float *scales, *zeros; /* either may be NULL */
  int64_t pitch, group;
} code_groups;

/* An output may be the same memory as an input. */
typedef struct {
  const char *name;
  /* The floats' rows start `pitch` apart. An i64 index is held as the bits of an int32_t. */
  void (*load)(float *to, int64_t pitch, const tile *from);
  void (*store)(const tile *to, const float *from, int64_t pitch);
  void (*apply)(function f, float *y, const float *x, int64_t count);
  void (*power)(float *y, const float *x, const float *exponents, int64_t count);
  /* y = exp(x - shift), and their sum. */
  float (*exponentials)(float *y, const float *x, float shift, int64_t count);
  /* y = 1 / (1 + exp(-x)) */
  void (*sigmoids)(float *y, const float *x, int64_t count);
  float (*sum)(const float *x, int64_t count);
  float (*dot)(const float *x, const float *y, int64_t count);
  float (*squares_around)(const float *x, float centre, int64_t count);
  /* The largest of sign * x, where NaN wins. */
  float (*largest)(const float *x, float sign, int64_t count);
  /* Each column's sum; or with a sign of 1 or -1, its largest as above. */
  void (*join_rows)(float *y, const float *x, int64_t pitch, int64_t rows, int64_t columns,
                    int sign);
  /* A vector holds a `block` of codes, several in each of its `lanes`. Floats are "woven" to match:
   * within each block come those for the first code of every lane, then for the second, and so on.
   * A row of them is padded with zeros to whole blocks. */
  int lanes;
  /* y = the product of each line's real values with the woven x. `sums` has those of x, for each
   * lane of each block. A group is a multiple of a block, or a whole number of lanes and a divisor
   * of it. The rows of scales and zeros are read a vector past their end. */
  void (*dot_codes)(float *y, const code_lines *lines, const code_groups *groups, const float *x,
                    const float *sums);
  /* Adds each line's codes times its x to the woven y. */
  void (*add_codes)(float *y, const code_lines *lines, const float *x);
} vector_loops;

extern const vector_loops loops_sse2, loops_avx2, loops_avx512;

/* The widest that this processor has. */
extern const vector_loops *vectors;
