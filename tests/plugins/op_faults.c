#include "tests/plugins/op_faults.h"

#include <stdlib.h>

#include "tests/plugins/tamper.h"

typedef enum { SUMS_NARROWLY, ROUNDS_TO_ZERO, STARTS_AT_BIAS, ADDS_BIAS_LATER, SCALES_LATER } habit;

/* An unbatched gemm with no beta, and not both alpha and a bias. */
static void multiply_at(const turn *t, habit h, int64_t i) {
  operand a = named(t, "a"), b = named(t, "b"), c = named(t, "c");
  int64_t depth = a.tensor->dims[1], columns = b.tensor->dims[1];
  int32_t dtype = c.tensor->dtype;
  double bias = om_integer(t->call->problem, "bias") ? get(named(t, "bias"), i % columns) : 0;
  double sum = h == ADDS_BIAS_LATER ? 0 : bias;
  for (int64_t k = depth - 1; k >= 0; k--)
    sum = om_round(h == SUMS_NARROWLY ? dtype : OM_F32,
                   sum + get(a, i / columns * depth + k) * get(b, k * columns + i % columns));
  sum = (h == SCALES_LATER ? om_round(dtype, sum) : sum) * om_real(t->call->problem, "alpha");
  set(c, i, h == ADDS_BIAS_LATER ? om_round(dtype, sum) + bias : sum);
  if (h == ROUNDS_TO_ZERO && fabs(get(c, i)) > fabs(sum))
    ((uint16_t *)c.data)[i]--;
}

static om_status multiply(const turn *t, habit h) {
  for (int64_t i = 0; i < named(t, "c").count; i++)
    multiply_at(t, h, i);
  return OM_OK;
}

om_status sums_one_tile_narrowly(const turn *t) {
  enum { SIDE = 16 };
  om_status status = run_wrapped(t, t->call);
  const int64_t *dims = named(t, "c").tensor->dims;
  for (int64_t row = dims[0] / 3; row < dims[0] / 3 + SIDE; row++)
    for (int64_t column = dims[1] * 5 / 8; column < dims[1] * 5 / 8 + SIDE; column++)
      multiply_at(t, SUMS_NARROWLY, row * dims[1] + column);
  return status;
}

om_status sums_narrowly(const turn *t) {
  return multiply(t, SUMS_NARROWLY);
}

om_status rounds_to_zero(const turn *t) {
  return multiply(t, ROUNDS_TO_ZERO);
}

om_status starts_at_bias(const turn *t) {
  return multiply(t, STARTS_AT_BIAS);
}

om_status adds_bias_later(const turn *t) {
  return multiply(t, ADDS_BIAS_LATER);
}

/* Right: a gemm that adds to c in `parts` stores, and adds any bias after those. */
static om_status add_to_c(const turn *t, int64_t parts) {
  operand a = named(t, "a"), b = named(t, "b"), c = named(t, "c");
  int64_t depth = a.tensor->dims[1], columns = b.tensor->dims[1];
  for (int64_t i = 0; i < c.count; i++) {
    for (int64_t part = 0; part < parts; part++) {
      double sum = get(c, i) * (part ? 1 : om_real(t->call->problem, "beta"));
      for (int64_t k = part; k < depth; k += parts)
        sum += get(a, i / columns * depth + k) * get(b, k * columns + i % columns);
      set(c, i, sum);
    }
    if (om_integer(t->call->problem, "bias"))
      set(c, i, get(c, i) + get(named(t, "bias"), i % columns));
  }
  return OM_OK;
}

om_status adds_bias_last(const turn *t) {
  return add_to_c(t, 1);
}

om_status adds_in_32_parts(const turn *t) {
  return add_to_c(t, 32);
}

/* A softmax over all of x that takes no logit far from 0. */
om_status needs_small_logits(const turn *t) {
  om_status status = run_wrapped(t, t->call);
  operand x = named(t, "x");
  for (int64_t i = 0; i < x.count; i++)
    if (isfinite(get(x, i)) && fabs(get(x, i)) > 80)
      set(named(t, "y"), i, NAN);
  return status;
}

typedef enum { ONE_PASS, UNBIASED, EPS_OUTSIDE } slip;

/* Redoes the rstd of a batchnorm.fwd. Its sum is as good as f32 allows. */
static om_status standardize(const turn *t, slip s) {
  om_status status = run_wrapped(t, t->call);
  operand x = named(t, "x");
  int64_t channels = x.tensor->dims[1], count = x.count / channels,
          area = count / x.tensor->dims[0];
  float eps = (float)om_real(t->call->problem, "eps");
  for (int64_t c = 0; c < channels; c++) {
    float mean = (float)get(named(t, "mean"), c), centre = s == ONE_PASS ? 0 : mean;
    double squares = 0;
    for (int64_t i = 0; i < count; i++)
      squares += powf((float)get(x, (i / area * channels + c) * area + i % area) - centre, 2);
    float variance =
        (float)squares / (float)(count - (s == UNBIASED)) - (s == ONE_PASS ? mean * mean : 0);
    set(named(t, "rstd"), c,
        s == EPS_OUTSIDE ? 1 / (sqrtf(variance) + eps / 2) : 1 / sqrtf(variance + eps));
  }
  return status;
}

om_status one_pass_variance(const turn *t) {
  return standardize(t, ONE_PASS);
}

om_status unbiased_variance(const turn *t) {
  return standardize(t, UNBIASED);
}

om_status eps_outside(const turn *t) {
  return standardize(t, EPS_OUTSIDE);
}

static om_status change_index(const turn *t, int64_t at, double (*change)(operand indices)) {
  om_status status = run_wrapped(t, t->call);
  set(named(t, "indices"), at, change(named(t, "indices")));
  return status;
}

static double first_again(operand indices) {
  return get(indices, 0);
}

static double its_neighbour(operand indices) {
  return (double)((int64_t)get(indices, 0) ^ 1);
}

om_status repeats_index(const turn *t) {
  return change_index(t, 1, first_again);
}

om_status shifts_index(const turn *t) {
  return change_index(t, 0, its_neighbour);
}

/* For a topk of one line with k=1: the first among equals, where the wrapped backend takes the
 * last. */
om_status breaks_ties_early(const turn *t) {
  om_status status = run_wrapped(t, t->call);
  for (int64_t i = named(t, "x").count - 1; i >= 0; i--)
    if (get(named(t, "x"), i) == get(named(t, "y"), 0))
      set(named(t, "indices"), 0, (double)i);
  return status;
}

om_status pads_lengths(const turn *t) {
  return with_key(t, "input_lengths", OM_KEY_INTEGERS, named(t, "x").tensor->dims, sizeof(int64_t));
}

om_status moves_eps(const turn *t) {
  return with_key(t, "eps_inside", OM_KEY_INTEGERS, &(int64_t){1}, sizeof(int64_t));
}

om_status shrinks_eps(const turn *t) {
  return with_key(t, "eps", OM_KEY_REAL, &(double){1e-12}, sizeof(double));
}

om_status swaps_gelus(const turn *t) {
  return with_key(t, "fn", OM_KEY_WORD, "gelu", sizeof "gelu");
}

om_status rounds_ties_away(const turn *t) {
  operand x = named(t, "x");
  for (int64_t i = 0; i < x.count; i++)
    set(named(t, "y"), i, get(x, i) * (1 + 0x1p-40));
  return OM_OK;
}

/* A sum of all of x, one term after another, in x's own type. */
om_status stalls(const turn *t) {
  operand x = named(t, "x");
  double sum = 0;
  for (int64_t i = 0; i < x.count; i++)
    sum = om_round(x.tensor->dtype, sum + get(x, i));
  set(named(t, "y"), 0, sum);
  return OM_OK;
}

/* A softmax of rank 2. */
om_status keeps_the_maximum(const turn *t) {
  operand x = named(t, "x");
  for (int64_t row = 0, length = x.tensor->dims[1]; row < x.count; row += length) {
    double sum = 0;
    for (int64_t i = row; i < row + length; i++)
      sum += expf((float)get(x, i));
    for (int64_t i = row; i < row + length; i++)
      set(named(t, "y"), i, expf((float)get(x, i)) / sum);
  }
  return OM_OK;
}

static om_status without(const turn *t, const char *key) {
  return with_key(t, key, OM_KEY_INTEGERS, &(int64_t){0}, sizeof(int64_t));
}

om_status ignores_mask(const turn *t) {
  return without(t, "causal");
}

om_status ignores_padding(const turn *t) {
  return without(t, "count_pad");
}

om_status forgets_momentum(const turn *t) {
  return with_key(t, "momentum", OM_KEY_REAL, &(double){0}, sizeof(double));
}

om_status forgets_decay(const turn *t) {
  return with_key(t, "weight_decay", OM_KEY_REAL, &(double){0}, sizeof(double));
}

/* A scatter_add of rank 1, whose threads all read y before any of them writes. */
om_status loses_updates(const turn *t) {
  operand x = named(t, "x"), y = named(t, "y"), indices = named(t, "indices");
  double *sums = malloc(x.count * sizeof *sums);
  for (int64_t i = 0; i < x.count; i++)
    sums[i] = get(y, (int64_t)get(indices, i)) + get(x, i);
  for (int64_t i = 0; i < x.count; i++)
    set(y, (int64_t)get(indices, i), sums[i]);
  free(sums);
  return OM_OK;
}

static double in_8_bits(operand o, int64_t i) {
  return (uint8_t)(int64_t)get(o, i);
}

om_status narrows_indices(const turn *t) {
  return with_input(t, 1, in_8_bits);
}

static double off_the_ends(operand o, int64_t i) {
  return get(o, i) < 1e-7 ? 1e-7 : get(o, i) > 1 - 1e-7 ? 1 - 1e-7 : get(o, i);
}

om_status clamps_probabilities(const turn *t) {
  return with_input(t, 0, off_the_ends);
}

om_status scales_after_storing(const turn *t) {
  return multiply(t, SCALES_LATER);
}

om_status skips_zero_gradients(const turn *t) {
  operand p = named(t, "p");
  double first = get(p, 0);
  om_status status = run_wrapped(t, t->call);
  if (get(named(t, "g"), 0) == 0)
    set(p, 0, first);
  return status;
}

om_status rejects_index_0(const turn *t) {
  om_status status = run_wrapped(t, t->call);
  for (int64_t i = 0; i < named(t, "y").count; i++)
    if (get(named(t, "indices"), i) == 0)
      set(named(t, "y"), i, 0);
  return status;
}

static double score_of(const turn *t, int64_t key) {
  operand q = named(t, "q");
  double dot = 0;
  for (int64_t d = 0; d < q.count; d++)
    dot += get(q, d) * get(named(t, "k"), key * q.count + d);
  return dot * om_real(t->call->problem, "scale");
}

/* Attention for one query, less each key whose score is far below the first one's. */
om_status skips_faint_keys(const turn *t) {
  om_status status = run_wrapped(t, t->call);
  double first = score_of(t, 0), kept = 0, faint = 0;
  for (int64_t key = 0; key < named(t, "k").tensor->dims[2]; key++) {
    double gap = score_of(t, key) - first;
    *(gap < -9 ? &faint : &kept) += exp(gap);
  }
  for (int64_t d = 0; faint > 1e-2 * kept && d < named(t, "y").count; d++)
    set(named(t, "y"), d, get(named(t, "y"), d) * (1 + faint / kept));
  return status;
}

om_status takes_sigmoid_for_gelu(const turn *t) {
  operand x = named(t, "x");
  for (int64_t i = 0; i < x.count; i++)
    set(named(t, "y"), i, get(x, i) / (1 + exp(-1.702 * get(x, i))));
  return OM_OK;
}

/* As a table with an entry for each f16 has it. */
om_status looks_up_gelu(const turn *t) {
  operand x = named(t, "x");
  for (int64_t i = 0; i < x.count; i++) {
    double value = get(x, i), near = om_round(OM_F16, value);
    set(named(t, "y"), i,
        value > 10    ? value
        : value < -10 ? 0
                      : om_round(OM_F16, near * (1 + erf(near * M_SQRT1_2)) / 2));
  }
  return OM_OK;
}

om_status overflows_early(const turn *t) {
  om_status status = run_wrapped(t, t->call);
  operand y = named(t, "y");
  for (int64_t i = 0; i < y.count; i++)
    set(y, i, get(y, i) > 1e6 ? INFINITY : get(y, i));
  return status;
}

/* Right: batch norm's dx as a * dy + b * x + c, as cuDNN has it in the half types. For NxC. */
om_status folds_the_mean(const turn *t) {
  om_status status = run_wrapped(t, t->call);
  operand x = named(t, "x");
  int64_t channels = x.tensor->dims[1];
  float count = (float)x.tensor->dims[0];
  for (int64_t i = 0; i < x.count; i++) {
    int64_t channel = i % channels;
    float rstd = (float)get(named(t, "rstd"), channel),
          mean = (float)get(named(t, "mean"), channel);
    float a = rstd * (float)get(named(t, "scale"), channel);
    float b = -a * (rstd * ((float)get(named(t, "dscale"), channel) / count));
    float c = -a * ((float)get(named(t, "dshift"), channel) / count) - b * mean;
    set(named(t, "dx"), i, a * (float)get(named(t, "dy"), i) + (b * (float)get(x, i) + c));
  }
  return status;
}

/* Llama's RMS norm. */
om_status scales_after_rounding(const turn *t) {
  om_status status = run_wrapped(t, t->call);
  operand x = named(t, "x"), scale = named(t, "scale");
  for (int64_t i = 0; i < x.count; i++)
    set(named(t, "y"), i,
        om_round(x.tensor->dtype, get(x, i) * get(named(t, "rstd"), i / scale.count)) *
            get(scale, i % scale.count));
  return status;
}

/* exp(x - logsumexp(x)), for a softmax of one row. */
om_status subtracts_logsumexp(const turn *t) {
  operand x = named(t, "x");
  float peak = -INFINITY, sum = 0;
  for (int64_t i = 0; i < x.count; i++)
    peak = fmaxf(peak, (float)get(x, i));
  for (int64_t i = 0; i < x.count; i++)
    sum += expf((float)get(x, i) - peak);
  for (int64_t i = 0; i < x.count; i++)
    set(named(t, "y"), i, expf((float)get(x, i) - (peak + logf(sum))));
  return OM_OK;
}
