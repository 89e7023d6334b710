/* What matrix products and convolutions share: the bound of a sum of products, and its epilogue. */
#pragma once

#include "core/reference/estimate.h"
#include "core/reference/evaluation.h"

#define TF32_UNIT 0x1p-11

/* Whether the factors may be rounded to TF32 first. */
bool narrows_factors(const evaluation *e);

/* Adds `count` products. `carried` collects their magnitudes, which their roundings scale with. */
static inline void add_products(sum *s, const double *a, int64_t a_step, const double *b,
                                int64_t b_step, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    double product = a[i * a_step] * b[i * b_step];
    accumulate(s, (bounded){product, fabs(product)});
  }
}

/* Sums that have the factors of `b` in common. Each one's `a` starts `apart` from the last's. */
typedef struct {
  sum *first;
  int64_t count, step, apart;
} neighbours;

/* add_products for each of them, several at a time. */
void add_products_to(neighbours sums, const double *a, int64_t a_step, const double *b,
                     int64_t b_step, int64_t count);

/* The same, but the terms carry the weights' errors. */
void add_weighted_to(neighbours sums, const double *a, int64_t a_step, const bounded *weights,
                     int64_t count);

/* `roundings` is their number times the size of the numbers that they act on. */
bounded total_of_products(const evaluation *e, const sum *s, double roundings);

typedef struct {
  const char *output;
  int channel_axis; /* of the output: the one that a bias runs along */
  const double *bias;
  double alpha;
  /* Adds up `count` outputs from `index` on, which lie in one row. */
  void (*sum_run)(const void *operands, int64_t index, int64_t count, sum *sums);
  const void *operands;
} products;

/* output = alpha * sum + bias + beta * output. */
void evaluate_products(const evaluation *e, const products *p);
