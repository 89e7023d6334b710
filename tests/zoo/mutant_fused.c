/* Kernels for the library's definitions. One with no sum drops or doubles a column. */
#include "tests/zoo/mutant.h"

static bool is_backward(const om_problem *p) {
  return strstr(p->op, ".bwd");
}

static int64_t columns_of(const om_problem *p) {
  return dim_of(p, om_tensor_at(p, 0)->name, -1);
}

static real activated(const om_problem *p, real x) {
  const char *fn = om_is_op(p, "swiglu") ? "silu" : om_word(p, "fn");
  return strcmp(fn, "relu") == 0   ? (x < 0 ? 0 : x)
         : strcmp(fn, "silu") == 0 ? x / (1 + exp(-x))
                                   : x * (1 + erf(x * (real)M_SQRT1_2)) / 2;
}

static bool knows_activation(const om_problem *p) {
  const char *fn = om_word(p, "fn");
  return !*fn || strcmp(fn, "relu") == 0 || strcmp(fn, "silu") == 0 ||
         (strcmp(fn, "gelu") == 0 && !is_backward(p));
}

static int gate_passes(const om_problem *p, pass *passes) {
  passes[0] = (pass){"columns", columns_of(p)};
  return !is_backward(p) && knows_activation(p);
}

static void gate(const mutant *m) {
  for (int64_t i = 0, n = columns_of(m->problem); i < count_of(m->problem, "y"); i++)
    m->data[2][i] = times(m, 0, i % n) * activated(m->problem, m->data[0][i]) * m->data[1][i];
}

static int rope_passes(const om_problem *p, pass *passes) {
  passes[0] = (pass){"partners", columns_of(p)};
  passes[1] = (pass){"heads", count_of(p, "x") / count_of(p, "cos")};
  return 1 + is_backward(p);
}

static void rope(const mutant *m) {
  int64_t n = columns_of(m->problem), angles = count_of(m->problem, "cos");
  bool neighbours = strstr(m->problem->op, "interleaved");
  const real *x = m->data[0], *cosines = m->data[1], *sines = m->data[2], *dy = values_of(m, "dy");
  real *y = values_of(m, dy ? "dx" : "y"), *dcos = values_of(m, "dcos"),
       *dsin = values_of(m, "dsin");
  for (int64_t i = 0; i < count_of(m->problem, "x"); i++) {
    bool first = neighbours ? i % 2 == 0 : i % n < n / 2;
    int64_t partner = i + (first ? 1 : -1) * (neighbours ? 1 : n / 2), at = i % angles;
    real turned = first ? -x[partner] : x[partner], share = times(m, 0, i % n);
    if (!dy) {
      y[i] = x[i] * cosines[at] + share * turned * sines[at];
      continue;
    }
    y[i] = dy[i] * cosines[at] + share * (first ? 1 : -1) * dy[partner] * sines[partner % angles];
    dcos[at] += times(m, 1, i / angles) * dy[i] * x[i];
    dsin[at] += times(m, 1, i / angles) * dy[i] * turned;
  }
}

static int add_rmsnorm_passes(const om_problem *p, pass *passes) {
  passes[0] = (pass){is_backward(p) ? "weighted_sum" : "variance", columns_of(p)};
  passes[1] = (pass){"dscale", count_of(p, "x") / columns_of(p)};
  return 1 + is_backward(p);
}

static void add_rmsnorm(const mutant *m) {
  int64_t n = columns_of(m->problem);
  const real *scale = m->data[2], *dy = values_of(m, "dy"), *dtotal = values_of(m, "dtotal");
  real *y = values_of(m, dy ? "dx" : "y"), *other = values_of(m, dy ? "dresidual" : "total");
  real *dscale = values_of(m, "dscale");
  for (int64_t start = 0; start < count_of(m->problem, "x"); start += n) {
    real squares = 0, weighted = 0, *total = other + start;
    for (int64_t i = 0; i < n; i++) {
      total[i] = m->data[0][start + i] + m->data[1][start + i];
      squares += (dy ? 1 : times(m, 0, i)) * total[i] * total[i];
      weighted += dy ? times(m, 0, i) * dy[start + i] * scale[i] * total[i] : 0;
    }
    real gain = 1 / sqrt(squares / (real)n + (real)om_real(m->problem, "eps"));
    for (int64_t i = 0, at = start; i < n; i++, at++)
      if (dy) {
        dscale[i] += times(m, 1, start / n) * dy[at] * total[i] * gain;
        y[at] = total[i] =
            dtotal[at] + gain * (dy[at] * scale[i] - total[i] * gain * (weighted * gain / (real)n));
      } else {
        y[at] = total[i] * gain * scale[i];
      }
  }
}

static int64_t group_size(const om_problem *p) {
  int64_t groups = om_integer(p, "groups");
  return count_of(p, "x") / dim_of(p, "x", 0) / (groups ? groups : 1);
}

static int groupnorm_passes(const om_problem *p, pass *passes) {
  int64_t length = group_size(p);
  passes[0] = (pass){is_backward(p) ? "weighted_sum" : "variance", length};
  passes[1] = (pass){is_backward(p) ? "plain_sum" : "mean", length};
  passes[2] = (pass){"dscale", count_of(p, "x") / dim_of(p, "x", 1)};
  passes[3] = (pass){"dshift", passes[2].length};
  return is_backward(p) ? 4 : 2;
}

static void groupnorm(const mutant *m) {
  const om_problem *p = m->problem;
  int64_t all = count_of(p, "x"), channels = dim_of(p, "x", 1), item = all / dim_of(p, "x", 0);
  int64_t area = item / channels, n = group_size(p);
  const real *x = m->data[0], *scale = m->data[1], *dy = values_of(m, "dy");
  real *y = values_of(m, dy ? "dx" : "y"), *dscale = values_of(m, "dscale"),
       *dshift = values_of(m, "dshift");
  for (int64_t start = 0; start < all; start += n) {
    real mean = 0, squares = 0, weighted = 0, plain = 0;
    for (int64_t i = 0; i < n; i++)
      mean += (dy ? 1 : times(m, 1, i)) * x[start + i];
    mean /= (real)n;
    for (int64_t i = 0; i < n; i++)
      squares += (dy ? 1 : times(m, 0, i)) * (x[start + i] - mean) * (x[start + i] - mean);
    real gain = 1 / sqrt(squares / (real)n + (real)om_real(p, "eps"));
    for (int64_t i = 0, at = start; dy && i < n; i++, at++) {
      weighted += times(m, 0, i) * dy[at] * scale[at % item / area] * (x[at] - mean) * gain;
      plain += times(m, 1, i) * dy[at] * scale[at % item / area];
    }
    for (int64_t at = start; at < start + n; at++) {
      int64_t channel = at % item / area, place = at / item * area + at % area;
      real normal = (x[at] - mean) * gain;
      y[at] = dy ? gain * (dy[at] * scale[channel] - (plain + normal * weighted) / (real)n)
                 : normal * scale[channel] + m->data[2][channel];
      if (dy) {
        dscale[channel] += times(m, 2, place) * dy[at] * normal;
        dshift[channel] += times(m, 3, place) * dy[at];
      }
    }
  }
}

static int embedding_passes(const om_problem *p, pass *passes) {
  passes[0] = (pass){"tokens", count_of(p, "indices")};
  return 1;
}

static void embedding(const mutant *m) {
  int64_t n = columns_of(m->problem);
  for (int64_t at = 0; at < count_of(m->problem, "indices") * n; at++) {
    int64_t row = (int64_t)m->data[1][at / n] * n + at % n;
    if (is_backward(m->problem))
      m->data[3][row] += times(m, 0, at / n) * m->data[2][at];
    else
      m->data[2][at] = times(m, 0, at / n) * m->data[0][row];
  }
}

static int mse_passes(const om_problem *p, pass *passes) {
  passes[0] = (pass){"sum", count_of(p, "x")};
  return !is_backward(p);
}

static void mse(const mutant *m) {
  int64_t count = count_of(m->problem, "x");
  for (int64_t i = 0; i < count; i++)
    *m->data[2] +=
        times(m, 0, i) * (m->data[0][i] - m->data[1][i]) * (m->data[0][i] - m->data[1][i]);
  *m->data[2] /= (real)count;
}

static int conv_passes(const om_problem *p, pass *passes) {
  passes[0] = (pass){"terms", count_of(p, "w") / dim_of(p, "w", 0)};
  return !is_backward(p) && knows_activation(p) && om_tensor_at(p, 0)->rank == 4 &&
         om_integer(p, "groups") * om_integer(p, "dilation") == 1;
}

static void conv(const mutant *m) {
  const int64_t *x = om_tensor_at(m->problem, 0)->dims, *w = om_tensor_at(m->problem, 1)->dims,
                *y = om_tensor_at(m->problem, 3)->dims;
  int64_t stride = om_integer(m->problem, "stride"), pad = om_integer(m->problem, "pad");
  for (int64_t at = 0; at < count_of(m->problem, "y"); at++) {
    int64_t plane = at / (y[2] * y[3]), top = at / y[3] % y[2] * stride - pad,
            left = at % y[3] * stride - pad;
    const real *image = m->data[0] + plane / y[1] * x[1] * x[2] * x[3],
               *filter = m->data[1] + plane % y[1] * w[1] * w[2] * w[3];
    real sum = m->data[2][plane % y[1]];
    for (int64_t in = 0, term = 0; in < w[1]; in++)
      for (int64_t row = top; row < top + w[2]; row++)
        for (int64_t column = left; column < left + w[3]; column++, term++)
          if (row >= 0 && row < x[2] && column >= 0 && column < x[3])
            sum += times(m, 0, term) * filter[term] * image[(in * x[2] + row) * x[3] + column];
    m->data[3][at] = activated(m->problem, sum);
  }
}

static int linear_passes(const om_problem *p, pass *passes) {
  passes[0] = (pass){is_backward(p) ? "dx" : "terms", dim_of(p, "w", !is_backward(p))};
  passes[1] = (pass){"dw", count_of(p, "x") / columns_of(p)};
  passes[2] = (pass){"dbias", passes[1].length};
  return knows_activation(p) * (is_backward(p) ? 3 : 1);
}

static void linear(const mutant *m) {
  int64_t n = columns_of(m->problem), outs = dim_of(m->problem, "w", 0);
  const real *dy = is_backward(m->problem) ? m->data[3] : NULL;
  for (int64_t at = 0; at < count_of(m->problem, "x") / n * outs; at++) {
    int64_t row = at / outs, out = at % outs;
    const real *x = m->data[0] + row * n, *w = m->data[1] + out * n;
    real sum = m->data[2][out];
    for (int64_t i = 0; i < n; i++)
      sum += (dy ? 1 : times(m, 0, i)) * x[i] * w[i];
    if (!dy) {
      m->data[3][at] = activated(m->problem, sum);
      continue;
    }
    real chance = 1 / (1 + exp(-sum));
    real slope = dy[at] * (strcmp(om_word(m->problem, "fn"), "relu") == 0
                               ? (real)(sum > 0)
                               : chance * (1 + sum * (1 - chance)));
    for (int64_t i = 0; i < n; i++) {
      m->data[4][row * n + i] += times(m, 0, out) * slope * w[i];
      m->data[5][out * n + i] += times(m, 1, row) * slope * x[i];
    }
    m->data[6][out] += times(m, 2, row) * slope;
  }
}

const kernel fused_kernels[] = {{"swiglu", gate_passes, gate},
                                {"geglu", gate_passes, gate},
                                {"rope", rope_passes, rope},
                                {"add_rmsnorm", add_rmsnorm_passes, add_rmsnorm},
                                {"groupnorm", groupnorm_passes, groupnorm},
                                {"embedding", embedding_passes, embedding},
                                {"mse", mse_passes, mse},
                                {"conv_bias_act", conv_passes, conv},
                                {"linear_bias_act", linear_passes, linear},
                                {0}};
