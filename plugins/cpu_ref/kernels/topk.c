/* The k largest of each line. The maxima of k parts of it give a value that k elements reach, and
 * only those that do are sorted. */
#include <math.h>

#include "plugins/cpu_ref/kernels/kernels.h"
#include "plugins/cpu_ref/loops/lines.h"

enum { X, Y, INDICES };
enum { FEW = 48 }; /* are ranked by comparing each with all the others */
enum { MOST_PARTS = 128 };

typedef struct {
  int64_t k;
  int32_t flip; /* all ones to take the smallest */
} choice;

typedef int32_t whole __attribute__((may_alias));
typedef int64_t ranked __attribute__((may_alias)); /* an ordinal, above its index */

/* Whole numbers in the floats' order, where NaN is the largest. */
static inline int32_t ordinal_of(int32_t bits) {
  return (bits & INT32_MAX) > 0x7f800000 ? INT32_MAX : bits < 0 ? bits ^ INT32_MAX : bits;
}

VECTORIZED static void sort_few(ranked *all, int64_t count) {
  int64_t ranks[FEW] = {0}, sorted[FEW];
  for (int64_t other = 0; other < count; other++)
    for (int64_t i = 0, padded = (count + 7) / 8 * 8; i < padded; i++)
      ranks[i] += all[other] > all[i];
  for (int64_t i = 0; i < count; i++)
    sorted[ranks[i]] = all[i];
  memcpy(all, sorted, count * sizeof *all);
}

/* Quicksort, which leaves the k largest in order at the start. No two are equal. The pivots' places
 * are scattered, so that no pattern in a line makes them all poor. */
static void sort(ranked *all, int64_t count, int64_t k) {
  for (uint64_t dice = count; count > FEW;) {
    dice = dice * 6364136223846793005U + 1442695040888963407U;
    ranked pivot = all[(dice >> 33) % count];
    int64_t above = 0;
    for (int64_t i = 0; i < count; i++) {
      ranked each = all[i];
      all[i] = all[above], all[above] = each;
      above += each > pivot;
    }
    if (above < k && above)
      sort(all + above, count - above, k - above);
    count = above ? above : count;
  }
  sort_few(all, count);
}

/* The k-th largest of the maxima of at least twice as many interleaved parts. */
VECTORIZED static int32_t threshold_of(const whole *ordinals, int64_t count, int64_t k) {
  int32_t peaks[MOST_PARTS], threshold = INT32_MIN;
  int parts = (int)smaller((2 * k + 15) / 16 * 16, MOST_PARTS);
  if (k > parts || count < parts)
    return threshold;
  memcpy(peaks, ordinals, parts * sizeof *peaks);
  for (const whole *some = ordinals + parts; some + parts <= ordinals + count; some += parts)
    for (int i = 0; i < parts; i++)
      peaks[i] = some[i] > peaks[i] ? some[i] : peaks[i];
  int32_t reaching[MOST_PARTS] = {0};
  for (int other = 0; other < parts; other++)
    for (int i = 0; i < parts; i++)
      reaching[i] += peaks[other] >= peaks[i];
  for (int i = 0; i < parts; i++)
    threshold = reaching[i] >= k && peaks[i] > threshold ? peaks[i] : threshold;
  return threshold;
}

VECTORIZED static void choose(const turn *t) {
  const choice c = *(const choice *)t->constants;
  const whole *bits = (const whole *)t->at[X];
  ranked *chosen = (ranked *)t->scratch;
  whole *ordinals = (whole *)(chosen + t->count + FEW);
  int64_t count = 0, length = t->count;
  EACH (i, t)
    ordinals[i] = ordinal_of(bits[i]) ^ c.flip;
  int32_t threshold = threshold_of(ordinals, length, c.k);
  for (int64_t i = 0; i < length; i++) {
    chosen[count] = i;
    count += ordinals[i] >= threshold;
  }
  for (int64_t i = 0; i < count; i++)
    chosen[i] += ordinals[chosen[i]] * (1LL << 32);
  sort(chosen, count, c.k);
  for (int64_t i = 0; i < c.k; i++) {
    int32_t index = (int32_t)(chosen[i] & INT32_MAX);
    ((whole *)t->at[INDICES])[i] = index;
    t->at[Y][i] = t->at[X][index];
  }
}

bool top_k(job *j) {
  int64_t axis = om_integer(j->problem, "axis"), length = tensor_named(j, "x")->dims[axis];
  choice c = {om_integer(j->problem, "k"), om_integer(j->problem, "largest") ? 0 : -1};
  lines l = {
      .along = 1U << axis, .kernel = choose, .constants = &c, .scratch = 3 * length + 2L * FEW};
  NAME_OPERANDS(&l.o, j, "x", "y", "indices");
  if (length > INT32_MAX)
    return false;
  run_lines(j, &l);
  return true;
}
