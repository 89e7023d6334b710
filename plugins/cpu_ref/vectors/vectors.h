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

/* An output may be the same memory as an input. */
typedef struct {
  const char *name;
  /* The floats' rows start `pitch` apart. An index is held as the bits of an int32_t. */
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
} vector_loops;

extern const vector_loops loops_sse2, loops_avx2, loops_avx512;

/* The widest that this processor has. */
extern const vector_loops *vectors;
