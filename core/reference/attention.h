/* What the ops of attention share: which keys a query sees, their scores, and its answer. */
#pragma once

#include "core/reference/mixture.h"

/* The problem's keys, and one thread's scratch memory. */
typedef struct {
  const evaluation *e;
  int64_t depth, width; /* of a key and of a value */
  int64_t window;
  bool causal, at_end;
  bounded scale, softcap;
  rounding stored; /* of the weights; all zeros if they stay as they are */
  double cut;      /* the share of a weight that its product may lose besides */
  bounded *factors, *scores;
  estimate *weights;
  mixture values;
} attention;

attention attention_new(const evaluation *e, int64_t most_keys);
void attention_clear(attention *a);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(attention, attention_clear)

/* One item's keys and values for one key head, as dense rows. */
typedef struct {
  const double *k, *v;
  int64_t length, queries;
  int64_t *spoilt; /* before each key and after the last, how many hold NaN or an infinity */
} key_head;

void count_spoilt_keys(const attention *a, const key_head *keys);

typedef struct {
  int64_t first, end;
} places;

/* These two leave the additive mask aside. */
places keys_seen_by(const attention *a, const key_head *keys, int64_t place);
places queries_that_see(const attention *a, const key_head *keys, int64_t key);

/* A kernel may skip a key that is out of sight, or multiply its NaN by 0. */
static inline bool misses_spoilt_key(const key_head *keys, places seen) {
  return keys->spoilt[keys->length] > keys->spoilt[seen.end] - keys->spoilt[seen.first];
}

/* The products of one row with each of so many others. */
void multiply_rows(const attention *a, const double *one, const double *rows, int64_t length,
                   int64_t count, bounded *results);

/* Models hide a key with the lowest number of their type as often as with -Inf. */
static inline bool hides(const attention *a, double mask) {
  return mask < -a->e->arithmetic.step.largest;
}

/* Scales and caps a product. `slope`, if not NULL, gets the cap's derivative. */
bounded capped_score(const attention *a, bounded product, bounded *slope);

/* A weight as it enters a product, for which every fast kernel rounds it to v's type. */
estimate as_factor(const attention *a, bounded weight);

typedef struct {
  const double *q;
  int64_t place;      /* among its item's queries */
  const double *mask; /* NULL if there is none */
  int64_t mask_step;  /* from key to key */
  const double *sink; /* NULL if there is none */
} query;

/* Puts this row of y, and of lse if there is one. */
void attend(attention *a, const key_head *keys, const query *q, const output *y, const output *lse,
            int64_t row);
