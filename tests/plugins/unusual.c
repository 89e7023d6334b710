/* A backend whose algorithms are right, but round in ways that the usual ones do not. */
#include <stdlib.h>

#include "tests/plugins/operands.h"

/* Each adds up `count` exact products, and may overwrite them. */
typedef float summation(double *terms, int64_t count);

static float backwards(double *terms, int64_t count) {
  float sum = 0;
  while (count-- > 0)
    sum += (float)terms[count];
  return sum;
}

static float pairwise(double *terms, int64_t count) {
  return count == 1 ? (float)*terms
                    : pairwise(terms, count / 2) + pairwise(terms + count / 2, count - count / 2);
}

static float in_seven_parts(double *terms, int64_t count) {
  float parts[7] = {0}, sum = 0;
  for (int64_t i = 0; i < count; i++)
    parts[i * 7 / count] = (float)(parts[i * 7 / count] + terms[i]);
  for (int i = 0; i < 7; i++)
    sum += parts[i];
  return sum;
}

/* As a tensor core does: eight terms at a time, rounding toward zero. */
static float truncating(double *terms, int64_t count) {
  float sum = 0;
  for (int64_t first = 0; first < count; first += 8) {
    double wide = sum;
    for (int64_t i = first; i < count && i < first + 8; i++)
      wide += terms[i];
    sum = (float)wide;
    sum = fabsf(sum) > fabs(wide) ? nextafterf(sum, 0) : sum;
  }
  return sum;
}

static double with_bits(double value, int bits) {
  int exponent = 0;
  double fraction = frexp(value, &exponent);
  return isfinite(value) ? ldexp(rint(ldexp(fraction, bits)), exponent - bits) : value;
}

static void multiply(const turn *t, summation *add, int bits) {
  operand a = named(t, "a"), b = named(t, "b"), c = named(t, "c");
  int64_t depth = a.tensor->dims[a.tensor->rank - 1], rows = a.tensor->dims[a.tensor->rank - 2],
          columns = b.tensor->dims[b.tensor->rank - 1];
  const om_problem *problem = t->call->problem;
  float alpha = (float)om_real(problem, "alpha"), beta = (float)om_real(problem, "beta");
  double *terms = malloc(depth * sizeof *terms);
  for (int64_t i = 0; i < c.count; i++) {
    int64_t row = i / columns * depth % a.count,
            column = (i / columns / rows * depth * columns + i % columns) % b.count;
    for (int64_t k = 0; k < depth; k++)
      terms[k] = with_bits(get(a, row + k), bits) * with_bits(get(b, column + k * columns), bits);
    float bias = om_integer(problem, "bias") ? (float)get(named(t, "bias"), i % columns) : 0;
    set(c, i, alpha * add(terms, depth) + bias + (beta != 0 ? beta * (float)get(c, i) : 0));
  }
  free(terms);
}

/* Two outputs of a 3-tap filter from four products: F(2,3), of Winograd (1980). */
static void add_pair(const float d[4], const float g[3], float m[4]) {
  m[0] += (d[0] - d[2]) * g[0];
  m[1] += (d[1] + d[2]) * ((g[0] + g[1] + g[2]) / 2);
  m[2] += (d[2] - d[1]) * ((g[0] - g[1] + g[2]) / 2);
  m[3] += (d[1] - d[3]) * g[2];
}

static void winograd(const turn *t) {
  operand x = named(t, "x"), w = named(t, "w"), y = named(t, "y");
  int64_t channels = x.tensor->dims[1], length = x.tensor->dims[2], filters = y.tensor->dims[1],
          outputs = y.tensor->dims[2], pad = om_integer(t->call->problem, "pad");
  for (int64_t line = 0; line < y.count / outputs; line++)
    for (int64_t at = 0; at < outputs; at += 2) {
      float m[4] = {0}, d[4], g[3];
      for (int64_t c = 0; c < channels; c++) {
        for (int64_t i = 0, from = at - pad; i < 4; i++, from++)
          d[i] = from < 0 || from >= length
                     ? 0
                     : (float)get(x, (line / filters * channels + c) * length + from);
        for (int i = 0; i < 3; i++)
          g[i] = (float)get(w, (line % filters * channels + c) * 3 + i);
        add_pair(d, g, m);
      }
      set(y, line * outputs + at, m[0] + m[1] + m[2]);
      if (at + 1 < outputs)
        set(y, line * outputs + at + 1, m[1] - m[2] - m[3]);
    }
}

static bool suits_winograd(const om_problem *p) {
  const om_tensor *w = om_tensor_named(p, "w");
  return w->rank == 3 && w->dims[2] == 3 && om_integer(p, "stride") == 1 &&
         om_integer(p, "dilation") == 1 && om_integer(p, "groups") == 1 && !om_integer(p, "bias") &&
         om_real(p, "beta") == 0;
}

/* As fast-math compiles them: 2^(x log2 e), and a product with a reciprocal, each an ulp off. */
static float fast_exp(float x) {
  float power = exp2f(x * (float)M_LOG2E);
  return isfinite(power) ? nextafterf(power, 0) : power;
}

static float fast_divide(float a, float b) {
  return a * nextafterf(1 / b, 0);
}

static void fast_softmax(const turn *t) {
  operand x = named(t, "x"), y = named(t, "y");
  int64_t axis = om_integer(t->call->problem, "axis"), step = 1;
  int64_t length = x.tensor->dims[axis];
  while (++axis < x.tensor->rank)
    step *= x.tensor->dims[axis];
  for (int64_t line = 0; line < x.count / length; line++) {
    int64_t first = line / step * step * length + line % step, end = first + length * step;
    float most = -INFINITY, sum = 0;
    for (int64_t i = first; i < end; i += step)
      most = fmaxf(most, (float)get(x, i));
    for (int64_t i = first; i < end; i += step)
      sum += fast_exp((float)get(x, i) - most);
    for (int64_t i = first; i < end; i += step)
      set(y, i,
          om_integer(t->call->problem, "log")
              ? (float)get(x, i) - most - log2f(sum) * (float)M_LN2
              : fast_divide(fast_exp((float)get(x, i) - most), sum));
  }
}

/* Layer norm by Welford's running mean and sum of squares (1962). */
static void welford(const turn *t) {
  operand x = named(t, "x"), y = named(t, "y"), scale = named(t, "scale"),
          shift = named(t, "shift");
  for (int64_t row = 0, length = scale.count; row < x.count / length; row++) {
    float mean = 0, squares = 0;
    for (int64_t i = 0; i < length; i++) {
      float value = (float)get(x, row * length + i), before = value - mean;
      mean += before / (float)(i + 1);
      squares += before * (value - mean);
    }
    float rstd = 1 / sqrtf(squares / (float)length + (float)om_real(t->call->problem, "eps"));
    set(named(t, "mean"), row, mean);
    set(named(t, "rstd"), row, rstd);
    for (int64_t i = 0; i < length; i++)
      set(y, row * length + i,
          ((float)get(x, row * length + i) - mean) * rstd * (float)get(scale, i) +
              (float)get(shift, i));
  }
}

static const struct {
  const char *name, *declares;
  summation *add;
  int bits; /* of each factor */
} sums[] = {
    {"backwards", NULL, backwards, 24},  {"pairwise", NULL, pairwise, 24},
    {"split", NULL, in_seven_parts, 24}, {"truncating", "truncating", truncating, 24},
    {"tf32", "tf32", truncating, 11},
};

static om_status list(void *state, const om_problem *problem, om_listing *listing,
                      om_message *why) {
  (void)state;
  for (uint32_t i = 0; i < problem->tensor_count; i++)
    if (om_tensor_at(problem, i)->dtype == OM_F64)
      return om_say(why, OM_UNSUPPORTED, "it computes in f32");
  if (om_is_op(problem, "gemm"))
    for (size_t i = 0; i < sizeof sums / sizeof *sums; i++)
      om_offer(listing, sums[i].name, 0, sums[i].declares, 0);
  else if (om_is_op(problem, "conv.fwd") && suits_winograd(problem))
    om_offer(listing, "winograd", 0, "transform=2", 0);
  else if (om_is_op(problem, "softmax.fwd"))
    om_offer(listing, "fast_math", 0, NULL, 0);
  else if (om_is_op(problem, "layernorm.fwd"))
    om_offer(listing, "welford", 0, NULL, 0);
  else
    return om_say(why, OM_UNSUPPORTED, "it has nothing unusual for this case");
  return OM_OK;
}

static om_status run(const om_call *call, om_message *why) {
  turn t = {call, .why = why};
  for (size_t i = 0; i < sizeof sums / sizeof *sums; i++)
    if (strcmp(call->algorithm, sums[i].name) == 0)
      multiply(&t, sums[i].add, sums[i].bits);
  if (om_is_op(call->problem, "conv.fwd"))
    winograd(&t);
  if (om_is_op(call->problem, "softmax.fwd"))
    fast_softmax(&t);
  if (om_is_op(call->problem, "layernorm.fwd"))
    welford(&t);
  return OM_OK;
}

const om_plugin *opmatch_plugin(void) {
  static const om_plugin plugin = {OM_PLUGIN_HEAD(1), .name = "unusual", .list = list, .run = run};
  return &plugin;
}
