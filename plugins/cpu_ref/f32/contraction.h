/* A matrix product whose rows, columns and terms each run over several strided axes:
 *
 *     c[row, column] = alpha * sum over terms of a[row, term] * b[term, column] + bias + beta * c
 *
 * That covers gemm and each pass of a convolution in any layout, with no copy but the blocks that
 * are packed for the cache. It needs has_avx2(). */
#pragma once

#include "plugins/cpu_ref/f32/avx2.h"

typedef enum { NO_OPERAND = -1, OF_A, OF_B, OF_C, OF_BIAS, OPERANDS } operand;

typedef struct {
  int64_t size, strides[OPERANDS];
} strided_axis;

/* From the outermost. With none, it has one place. */
typedef struct {
  int count;
  strided_axis at[4];
} nest;

/* Adds an innermost axis. */
void nest_axis(nest *n, strided_axis axis);

typedef struct {
  nest rows, columns, terms;
  strided_axis items;    /* products that are apart from each other */
  float *data[OPERANDS]; /* the bias may be NULL */
  float alpha, beta;
  operand constant; /* the factor that is packed in advance, if any, */
  float *packed;    /* and where */
} contraction;

/* The same sums, with a and b in each other's place. Vectors run along the columns. */
contraction with_factors_swapped(contraction c);

/* Whether that would let whole vectors of c be stored, where now they cannot be. */
bool is_better_swapped(const contraction *c);

/* In bytes, and multiples of 64. */
uint64_t contraction_workspace(const contraction *c, int threads);
uint64_t contraction_packed(const contraction *c);

void pack_contraction(const contraction *c, int threads);
void run_contraction(const contraction *c, float *workspace, int threads);
