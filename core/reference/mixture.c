#include "core/reference/mixture.h"

#include "core/base/parallel.h"

mixture mixture_new(const evaluation *e, int64_t width) {
  return (mixture){e, width, zeroed(width, sizeof(sum)),
                   zeroed(width / LANES, sizeof(carried_errors))};
}

void mixture_clear(mixture *m) {
  g_free(m->sums);
  g_free(m->carried);
}

void mixture_start(mixture *m) {
  memset(m->sums, 0, m->width * sizeof *m->sums);
  memset(m->carried, 0, (m->width / LANES + 1) * sizeof *m->carried);
  m->unspecified = false;
}

/* The weights' errors add up in full on patterned inputs, and on others as a defined op's do. */
static bool composes(const mixture *m) {
  return !is_patterned(m->e->request->kind) && !m->e->arithmetic.worst_step;
}

OM_VECTORIZED static void carry_weights(const mixture *m, const term_errors *errors,
                                        const double *rows, int64_t count) {
  for (int64_t d = 0; d < m->width; d += LANES) {
    carried_errors all = m->carried[d / LANES];
    int64_t at[LANES];
    for (int lane = 0; lane < LANES; lane++) /* spare lanes repeat the last */
      at[lane] = MIN(d + lane, m->width - 1);
    for (int64_t j = 0; j < count && d + LANES <= m->width; j++)
#pragma omp simd
      for (int lane = 0; lane < LANES; lane++)
        carry(&all, lane, errors[j], rows[j * m->width + d + lane]);
    for (int64_t j = 0; j < count && d + LANES > m->width; j++)
      for (int lane = 0; lane < LANES; lane++)
        carry(&all, lane, errors[j], rows[j * m->width + at[lane]]);
    m->carried[d / LANES] = all;
  }
}

void mixture_add(mixture *m, const estimate *weights, const double *rows, int64_t count) {
  for (int64_t first = 0; first < count; first += ROWS_AT_ONCE) {
    int64_t some = MIN(ROWS_AT_ONCE, count - first);
    bounded linear[ROWS_AT_ONCE];
    term_errors errors[ROWS_AT_ONCE];
    for (int64_t j = 0; j < some; j++) {
      estimate weight = weights[first + j];
      linear[j] = (bounded){weight.value, weight.shared + weight.own / 2};
      errors[j] = term_errors_of(weight);
      m->unspecified |= is_unknown(weight);
    }
    add_weighted_to((neighbours){m->sums, m->width, 1, 1}, rows + first * m->width, m->width,
                    linear, some);
    if (composes(m))
      carry_weights(m, errors, rows + first * m->width, some);
  }
}

bounded mixture_total(const mixture *m, int64_t column) {
  sum s = m->sums[column];
  s.unspecified = m->unspecified;
  if (composes(m))
    s.carried = fmin(
        s.carried, error_of(carried_by(&m->carried[column / LANES], (int)(column % LANES), false)));
  return total(&m->e->arithmetic, &s);
}
