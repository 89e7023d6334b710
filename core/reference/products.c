#include "core/reference/products.h"

#include "core/base/parallel.h"

enum { RUN = 128 };

#define INLINED static inline __attribute__((always_inline))

/* The factors that neighbours have in common: plain numbers, or else weights. */
typedef struct {
  const double *b;
  const bounded *weights;
  int64_t step, count;
} common;

/* Lane by lane, `a` is at these places, or else side by side. */
INLINED void add_to_lanes(neighbours sums, const double *a, const int64_t *at, int64_t a_step,
                          common by, bool weighted) {
  double value[LANES], zeros[LANES], carried[LANES], squares[LANES], farthest[LANES];
  for (int lane = 0; lane < LANES; lane++) {
    const sum *s = sums.first + MIN(lane, sums.count - 1) * sums.step;
    value[lane] = s->value, zeros[lane] = s->zeros, carried[lane] = s->carried;
    squares[lane] = s->squares, farthest[lane] = s->farthest;
  }
  for (int64_t i = 0; i < by.count; i++)
#pragma omp simd
    for (int lane = 0; lane < LANES; lane++) {
      double factor = a[i * a_step + (at ? at[lane] : lane)];
      double term = factor * (weighted ? by.weights[i].value : by.b[i * by.step]);
      value[lane] += term;
      if (weighted)
        zeros[lane] += term == 0 ? 1.0 : 0.0;
      carried[lane] += weighted ? by.weights[i].error * fabs(factor) : fabs(term);
      squares[lane] += term * term;
      farthest[lane] = fabs(value[lane]) > farthest[lane] ? fabs(value[lane]) : farthest[lane];
    }
  for (int lane = 0; lane < sums.count; lane++) {
    sum *s = sums.first + lane * sums.step;
    *s =
        (sum){value[lane],   s->count + (double)by.count, zeros[lane], carried[lane], squares[lane],
              farthest[lane]};
  }
}

INLINED void add_to_neighbours(neighbours sums, const double *a, int64_t a_step, common by,
                               bool weighted) {
  for (int64_t first = 0; first < sums.count; first += LANES) {
    neighbours some = {sums.first + first * sums.step, MIN(LANES, sums.count - first), sums.step};
    int64_t at[LANES];
    for (int lane = 0; lane < LANES; lane++) /* spare lanes repeat the last */
      at[lane] = (first + MIN(lane, some.count - 1)) * sums.apart;
    if (sums.apart == 1 && some.count == LANES)
      add_to_lanes(some, a + first, NULL, a_step, by, weighted);
    else
      add_to_lanes(some, a, at, a_step, by, weighted);
  }
}

OM_VECTORIZED void add_products_to(neighbours sums, const double *a, int64_t a_step,
                                   const double *b, int64_t b_step, int64_t count) {
  add_to_neighbours(sums, a, a_step, (common){b, NULL, b_step, count}, false);
}

OM_VECTORIZED void add_weighted_to(neighbours sums, const double *a, int64_t a_step,
                                   const bounded *weights, int64_t count) {
  add_to_neighbours(sums, a, a_step, (common){NULL, weights, 1, count}, true);
}

bool narrows_factors(const evaluation *e) {
  if (!(e->request->declared.flags & OM_TF32))
    return false;
  /* Each may have a type of its own. */
  for (uint32_t i = 0; i < e->problem->tensor_count; i++) {
    const om_tensor *tensor = om_tensor_at(e->problem, i);
    if (tensor->access == OM_READ && om_is_float(tensor->dtype) && !om_is_narrow(tensor->dtype) &&
        strcmp(tensor->name, "bias") != 0 && !g_str_has_suffix(tensor->name, "_scale"))
      return true;
  }
  return e->arithmetic.storage.unit < TF32_UNIT;
}

/* Each term loses what lies below the accumulator's last bit. Those losses cancel as far as the
 * terms' signs do. */
static double error_of_short_sums(const evaluation *e, const sum *s) {
  const double last_bit = 0x1p-13;
  double share = fmin(e->request->declared.short_sums / s->count, 1);
  double size = fmax(sqrt(s->squares * share), s->farthest * share);
  double lean = is_patterned(e->request->kind) || s->carried == 0 ? 1 : s->farthest / s->carried;
  return last_bit * size * (sqrt(s->count) / 2 + s->count * (lean + 1.0 / 32) / 8);
}

/* Where a half type meets codes, a kernel may take the codes' real values to that type. */
static double error_of_weights(const evaluation *e, const sum *s) {
  const om_tensor *factors = om_tensor_at(e->problem, 0);
  int32_t other = factors[om_is_small(factors[0].dtype)].dtype;
  if (om_is_small(factors[0].dtype) == om_is_small(factors[1].dtype) || !om_is_narrow(other))
    return 0;
  double together = is_patterned(e->request->kind) ? s->carried : fabs(s->value);
  return rounding_of(other).unit * fmax(sqrt(s->squares) / 2, together / OM_ERROR_SCALES);
}

bounded total_of_products(const evaluation *e, const sum *s, double roundings) {
  const arithmetic *m = &e->arithmetic;
  if (s->unspecified)
    return unspecified(s->value);
  if (!isfinite(s->value))
    return (bounded){s->value, s->loose};
  if (may_overflow(m, s))
    return unspecified(s->value);
  double magnitudes = s->carried;
  double error = m->accumulator.unit * join(magnitudes, roundings) + m->accumulator.tiny;
  if (narrows_factors(e))
    error += TF32_UNIT * magnitudes;
  if (e->request->declared.flags & OM_SHORT_SUMS &&
      om_multiplies_small_floats(om_tensor_at(e->problem, 0)))
    error += error_of_short_sums(e, s);
  error += error_of_weights(e, s);
  return stored_sum(m, s->value, error + partials_error(m, s));
}

typedef struct {
  const evaluation *e;
  const products *p;
  output out;
  int64_t channels, inner; /* elements after the channel axis */
  bounded alpha, beta;
} summing;

static void for_each_sum(const summing *job, void (*visit)(const summing *, int64_t, const sum *)) {
  const om_tensor *shape = job->out.tensor;
  int64_t count = om_element_count(shape), row = shape->dims[shape->rank - 1],
          runs = (row + RUN - 1) / RUN;
  FOR_SHARE (job->e, task, count ? count / row * runs : 0) {
    int64_t start = task / runs * row, run = task % runs;
    int64_t first = start + row * run / runs, end = start + row * (run + 1) / runs;
    sum sums[RUN];
    memset(sums, 0, (end - first) * sizeof *sums);
    job->p->sum_run(job->p->operands, first, end - first, sums);
    for (int64_t i = first; i < end; i++)
      visit(job, i, &sums[i - first]);
  }
}

static void note_roundings(const summing *job, int64_t i, const sum *s) {
  job->out.errors[i] =
      isfinite(s->value) ? sum_roundings(&job->e->arithmetic, s) * sum_scale(s) : 0;
}

/* A transform mixes a channel's outputs, so each can have the errors of the largest. Leaves each
 * output's roundings in its `errors`. */
static void spread_roundings(const summing *job) {
  int64_t count = om_element_count(job->out.tensor), inner = job->inner;
  double *errors = job->out.errors;
  for_each_sum(job, note_roundings);
  wait_for_team(job->e->me);
  FOR_SHARE (job->e, channel, job->channels) {
    double peak = 0;
    for (int pass = 0; pass < 2; pass++)
      for (int64_t row = channel * inner; row < count; row += job->channels * inner)
        for (double *error = errors + row; error < errors + row + inner; error++)
          if (pass == 0)
            peak = fmax(peak, *error);
          else
            *error = job->e->request->declared.transform * peak;
  }
  wait_for_team(job->e->me);
}

static void finish(const summing *job, int64_t i, const sum *s) {
  const evaluation *e = job->e;
  const arithmetic *m = &e->arithmetic;
  const output *out = &job->out;
  bounded alpha = job->alpha, beta = job->beta;
  double bias = job->p->bias ? job->p->bias[i / job->inner % job->channels] : 0;
  if (!om_is_float(out->tensor->dtype)) {
    double whole = s->value + bias + (out->old ? out->old[i] : 0);
    put(out, i, fabs(whole) <= INT32_MAX ? exact(whole) : unspecified(whole));
    return;
  }
  /* A kernel may start its accumulator at the addends, and then rounds at their size too. */
  double addends = fabs(bias) + (out->old ? fabs(beta.value * out->old[i]) : 0);
  double start = alpha.value != 0 && isfinite(addends) ? addends / fabs(alpha.value) : 0;
  double roundings = e->request->declared.flags & OM_TRANSFORM ? out->errors[i]
                                                               : sum_roundings(m, s) * sum_scale(s);
  bounded result = total_of_products(e, s, roundings + sum_roundings(m, s) * start);
  result.error += m->storage.unit * sqrt(m->partials) * start / 2;

  if (alpha.value == 0 && !isfinite(result.value)) /* BLAS then never reads the factors */
    result = unspecified(0);
  if (alpha.value != 1) { /* a sum that overflows only until it is scaled must still be right */
    bounded stored = maybe_stored(e, out, result);
    result = multiply(m, alpha, stored.error < INFINITY ? stored : result);
  }
  /* Either addend may come first, so allow for the order that stores the larger sum between them.
   */
  bool bias_is_last = job->p->bias && out->old &&
                      fabs(result.value + beta.value * out->old[i]) > fabs(result.value + bias);
  if (bias_is_last)
    result = blend(e, out, i, beta, result);
  if (job->p->bias)
    result = add(m, maybe_stored(e, out, result), exact(bias));
  put(out, i, bias_is_last ? result : blend(e, out, i, beta, result));
}

void evaluate_products(const evaluation *e, const products *p) {
  output out = output_named(e, p->output);
  summing job = {.e = e,
                 .p = p,
                 .out = out,
                 .channels = out.tensor->dims[p->channel_axis],
                 .inner = 1,
                 .alpha = constant(&e->arithmetic, p->alpha),
                 .beta = key_named(e, "beta")};
  for (int axis = p->channel_axis + 1; axis < out.tensor->rank; axis++)
    job.inner *= out.tensor->dims[axis];
  if (e->request->declared.flags & OM_TRANSFORM)
    spread_roundings(&job);
  for_each_sum(&job, finish);
}
