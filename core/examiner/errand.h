/* The examiner is the harness's own CUDA module. It reduces a tensor where it lies, on a backend's
 * device, so that only the result crosses the bus. An errand is one such reduction. */
#pragma once

#include <opmatch/plugin.h>

#ifdef __CUDACC__
#define OM_ON_BOTH __host__ __device__
#else
#define OM_ON_BOTH
#endif

enum { OM_ERRAND_RANK = OM_MAX_RANK + 1, OM_MOST_CELLS = 1 << 21 };

/* The places `i`, `i + period` and so on below `extent` go into cell `i`, for `i` below `cells`. */
typedef struct om_errand_axis {
  int64_t extent, stride, cells, period;
  int64_t first_weight; /* of a fold: where the weights of its places start, or -1 for none */
} om_errand_axis;

typedef enum {
  OM_COPY,   /* the bytes of one dense axis, which are a multiple of 16, to `result` */
  OM_DIGEST, /* the sum of om_digest_word over one dense axis of 32-bit words, in the low half */
  /* The element that comes first or last when all are in order: NaN with a sign, then the numbers,
   * then NaN without one. Integers are put in some order too. */
  OM_LEAST,
  OM_MOST,
  OM_FOLD, /* the weighted sum, as a double */
} om_errand_kind;

/* Cells are dense, and the first axis is their fastest. */
typedef struct om_errand {
  om_errand_kind kind;
  int32_t dtype, rank;
  om_errand_axis axes[OM_ERRAND_RANK];
  double grid; /* of a fold. Unless it is 0, values are counted in it, to the nearest whole */
  int64_t weight_count;
} om_errand;

/* Addresses on the device. */
typedef struct om_errand_places {
  const void *tensor;
  const double *weights;
  uint64_t *cells; /* zeros at first */
  void *result;    /* of OM_COPY, OM_LEAST and OM_MOST, in the tensor's type */
} om_errand_places;

static inline OM_ON_BOTH int64_t om_errand_cells(const om_errand *errand) {
  int64_t cells = 1;
  for (int i = 0; i < OM_ERRAND_RANK; i++)
    cells *= i < errand->rank ? errand->axes[i].cells : 1;
  return cells;
}

static inline om_errand om_errand_on_words(om_errand_kind kind, uint64_t bytes) {
  om_errand errand = {kind, OM_I32, 1, {{(int64_t)bytes / 4, 1, 1, 1, -1}}};
  return errand;
}

/* One to one in the word, so a change of one word always changes a digest. Any other change goes
 * unseen once in 2^32 times. The multipliers are those of Wellons' lowbias32. */
static inline OM_ON_BOTH uint32_t om_digest_word(uint32_t word, uint32_t place) {
  uint32_t bits = word + place * 0x9e3779b9U;
  bits = (bits ^ bits >> 16) * 0x7feb352dU;
  bits = (bits ^ bits >> 15) * 0x846ca68bU;
  return bits ^ bits >> 16;
}

/* What the module exports, as opmatch_examine. The work is complete when it returns. It gives
 * OM_UNSUPPORTED if the memory is not of its kind of device. */
typedef om_status om_examine_function(const om_errand *errand, const om_errand_places *places,
                                      om_message *why);
