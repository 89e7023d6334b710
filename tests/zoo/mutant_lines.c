/* Kernels that work on rows: norms, softmax, reductions and losses. Each takes only the last axis.
 */
#include <stdlib.h>

#include "tests/zoo/mutant.h"

static const char *first_name(const om_problem *p) {
  return om_tensor_at(p, 0)->name;
}

static int64_t row_length(const om_problem *p) {
  return dim_of(p, first_name(p), -1);
}

static int64_t row_count(const om_problem *p) {
  return count_of(p, first_name(p)) / row_length(p);
}

static bool is_along_last_axis(const om_problem *p, const char *key) {
  return !om_integers(p, key) || om_integer(p, key) == om_tensor_at(p, 0)->rank - 1;
}

/* Unless the case is in f64, a kernel that has missed the maximum overflows as it would in f32. */
static real exp_of(const mutant *m, real x) {
  return x > 88.8 && m->problem->dtype != OM_F64 ? INFINITY : exp(x);
}

void partition(const mutant *m, int first, const real *x, int64_t length, real *top, real *sum) {
  *top = -INFINITY, *sum = 0;
  for (int64_t i = 0; i < length; i++)
    *top = times(m, first, i) != 0 && x[i] > *top ? x[i] : *top;
  for (int64_t i = 0; i < length; i++)
    *sum += times(m, first + 1, i) != 0 ? times(m, first + 1, i) * exp_of(m, x[i] - *top) : 0;
}

static int softmax_passes(const om_problem *p, pass *passes) {
  bool forward = om_is_op(p, "softmax.fwd");
  passes[0] = (pass){forward ? "max" : "sum", row_length(p), forward};
  passes[1] = (pass){"sum", row_length(p)};
  return is_along_last_axis(p, "axis") * (1 + forward);
}

static void softmax_forward(const mutant *m) {
  int64_t n = row_length(m->problem);
  bool logs = om_integer(m->problem, "log");
  for (int64_t row = 0; row < row_count(m->problem); row++) {
    real *x = m->data[0] + row * n, *y = m->data[1] + row * n, top, sum;
    partition(m, 0, x, n, &top, &sum);
    for (int64_t i = 0; i < n; i++)
      y[i] = logs ? x[i] - top - log(sum) : exp(x[i] - top) / sum;
  }
}

static void softmax_backward(const mutant *m) {
  int64_t n = row_length(m->problem);
  bool logs = om_integer(m->problem, "log");
  for (int64_t row = 0; row < row_count(m->problem); row++) {
    real *y = m->data[0] + row * n, *dy = m->data[1] + row * n, *dx = m->data[2] + row * n, sum = 0;
    for (int64_t i = 0; i < n; i++)
      sum += times(m, 0, i) * dy[i] * (logs ? 1 : y[i]);
    for (int64_t i = 0; i < n; i++)
      dx[i] = logs ? dy[i] - exp(y[i]) * sum : y[i] * (dy[i] - sum);
  }
}

/* A norm's line `line` has its element i at start + i / run * step + i % run. */
typedef struct {
  int64_t lines, length, run, step;
  bool by_channel;
} norm;

static norm norm_of(const om_problem *p) {
  if (strncmp(p->op, "batchnorm", strlen("batchnorm")) != 0)
    return (norm){row_count(p), row_length(p), row_length(p)};
  int64_t channels = dim_of(p, "x", 1), length = count_of(p, "x") / channels,
          area = length / dim_of(p, "x", 0);
  return (norm){channels, length, area, area * channels, true};
}

#define EACH_WITHIN(n, line)                                                                       \
  for (int64_t i = 0, at = (line) * (n).run, end_ = (n).run; i < (n).length;                       \
       i++, at++, at += i == end_ ? (n).step - (n).run : 0, end_ += i == end_ ? (n).run : 0)

static int norm_passes(const om_problem *p, pass *passes) {
  norm n = norm_of(p);
  bool forward = om_tensor_named(p, "y"), centred = om_tensor_named(p, "mean");
  passes[0] = (pass){forward ? "variance" : "weighted_sum", n.length};
  passes[1] = (pass){forward ? "mean" : "plain_sum", centred ? n.length : 0};
  passes[2] = (pass){"dscale", n.lines};
  passes[3] = (pass){"dshift", centred ? n.lines : 0};
  return !is_along_last_axis(p, "axis") || om_real(p, "beta") != 0 ? 0
         : forward || n.by_channel                                 ? 2
                                                                   : 4;
}

static void norm_forward(const mutant *m) {
  norm n = norm_of(m->problem);
  const real *x = values_of(m, "x"), *scale = values_of(m, "scale"), *shift = values_of(m, "shift");
  real *y = values_of(m, "y"), momentum = om_real(m->problem, "momentum"), count = (real)n.length;
  for (int64_t line = 0; line < n.lines; line++) {
    real mean = 0, squares = 0;
    if (shift) {
      EACH_WITHIN (n, line)
        mean += times(m, 1, i) * x[at];
      values_of(m, "mean")[line] = mean /= count;
    }
    EACH_WITHIN (n, line)
      squares += times(m, 0, i) * (x[at] - mean) * (x[at] - mean);
    real rstd = values_of(m, "rstd")[line] = 1 / sqrt(squares / count + om_real(m->problem, "eps"));
    EACH_WITHIN (n, line)
      y[at] = (x[at] - mean) * rstd * scale[n.by_channel ? line : i] +
              (shift ? shift[n.by_channel ? line : i] : 0);
    if (n.by_channel) {
      real *means = values_of(m, "running_mean"), *variances = values_of(m, "running_var");
      means[line] = (1 - momentum) * means[line] + momentum * mean;
      variances[line] = (1 - momentum) * variances[line] + momentum * squares / (count - 1);
    }
  }
}

static void norm_backward(const mutant *m) {
  norm n = norm_of(m->problem);
  const real *x = values_of(m, "x"), *dy = values_of(m, "dy"), *scale = values_of(m, "scale"),
             *means = values_of(m, "mean");
  real *dx = values_of(m, "dx"), *dscale = values_of(m, "dscale"), *dshift = values_of(m, "dshift");
  for (int64_t line = 0; line < n.lines; line++) {
    real mean = means ? means[line] : 0, rstd = values_of(m, "rstd")[line], weighted = 0, plain = 0;
    EACH_WITHIN (n, line) {
      real h = (x[at] - mean) * rstd, g = dy[at] * (n.by_channel ? 1 : scale[i]);
      weighted += times(m, 0, i) * g * h;
      plain += means ? times(m, 1, i) * g : 0;
      if (!n.by_channel)
        dscale[i] += times(m, 2, line) * dy[at] * h;
      if (!n.by_channel && dshift)
        dshift[i] += times(m, 3, line) * dy[at];
    }
    if (n.by_channel)
      dscale[line] = weighted, dshift[line] = plain;
    EACH_WITHIN (n, line) {
      real rest = dy[at] * (n.by_channel ? 1 : scale[i]) -
                  (plain + (x[at] - mean) * rstd * weighted) / (real)n.length;
      dx[at] = rest * rstd * (n.by_channel ? scale[line] : 1);
    }
  }
}

static int reduce_passes(const om_problem *p, pass *passes) {
  const char *fn = om_word(p, "fn");
  passes[0] = (pass){fn, row_length(p), strcmp(fn, "max") == 0 || strcmp(fn, "min") == 0};
  return is_along_last_axis(p, "axes");
}

static void reduce(const mutant *m) {
  const char *fn = om_word(m->problem, "fn");
  int64_t n = row_length(m->problem);
  real sign = (strcmp(fn, "max") == 0) - (strcmp(fn, "min") == 0);
  for (int64_t row = 0; row < row_count(m->problem); row++) {
    real *x = m->data[0] + row * n, sum = 0, best = -INFINITY;
    for (int64_t i = 0; i < n; i++)
      if (times(m, 0, i) != 0) {
        sum += times(m, 0, i) * x[i];
        best = sign * x[i] > best || isnan(x[i]) ? sign * x[i] : best;
      }
    m->data[1][row] = sign != 0 ? sign * best : strcmp(fn, "mean") == 0 ? sum / (real)n : sum;
  }
}

static int topk_passes(const om_problem *p, pass *passes) {
  passes[0] = (pass){"select", row_length(p)};
  return is_along_last_axis(p, "axis") && om_integer(p, "largest") &&
         om_integer(p, "k") < row_length(p);
}

static void topk(const mutant *m) {
  int64_t n = row_length(m->problem), k = om_integer(m->problem, "k");
  for (int64_t row = 0; row < row_count(m->problem); row++) {
    real *x = m->data[0] + row * n, *y = m->data[1] + row * k, *indices = m->data[2] + row * k;
    for (int64_t i = 0, held = 0; i < n; i++)
      for (int copy = 0; copy < times(m, 0, i); copy++, held += held < k) {
        int64_t at = held;
        for (; at > 0 && !isnan(y[at - 1]) && !(y[at - 1] >= x[i]); at--)
          if (at < k)
            y[at] = y[at - 1], indices[at] = indices[at - 1];
        if (at < k)
          y[at] = x[i], indices[at] = (real)i;
      }
  }
}

static int scatter_passes(const om_problem *p, pass *passes) {
  passes[0] = (pass){"sum", dim_of(p, "x", 0)};
  return om_tensor_at(p, 0)->rank == 2 && om_integer(p, "axis") == 0 &&
         row_length(p) == dim_of(p, "y", 1);
}

static void scatter_add(const mutant *m) {
  for (int64_t i = 0, n = row_length(m->problem), count = count_of(m->problem, "x"); i < count; i++)
    m->data[2][(int64_t)m->data[1][i] * n + i % n] += times(m, 0, i / n) * m->data[0][i];
}

static int bce_passes(const om_problem *p, pass *passes) {
  passes[0] = (pass){"mean", count_of(p, "x")};
  return 1;
}

static void bce(const mutant *m) {
  int64_t count = count_of(m->problem, "x");
  bool logits = om_integer(m->problem, "logits");
  for (int64_t i = 0; i < count; i++) {
    real x = m->data[0][i], t = m->data[1][i];
    real loss = logits ? (1 - t) * x + fmax(-x, 0) + log1p(exp(-fabs(x)))
                       : -t * fmax(log(x), -100) - (1 - t) * fmax(log1p(-x), -100);
    m->data[2][0] += isnan(x) ? x : times(m, 0, i) * loss / (real)count;
    m->data[3][i] =
        (logits ? 1 / (1 + exp(-x)) - t : (x - t) / fmax(x * (1 - x), 1e-12)) / (real)count;
  }
}

static int cross_entropy_passes(const om_problem *p, pass *passes) {
  passes[0] = (pass){"max", row_length(p), true};
  passes[1] = (pass){"sum", row_length(p)};
  passes[2] = (pass){"mean", row_count(p)};
  passes[3] = (pass){"count", row_count(p)};
  return 4;
}

static void cross_entropy(const mutant *m) {
  int64_t n = row_length(m->problem), rows = row_count(m->problem);
  real *targets = m->data[1], ignored = (real)om_integer(m->problem, "ignore_index"), count = 0,
       loss = 0;
  for (int64_t row = 0; row < rows; row++)
    count += times(m, 3, row) * (targets[row] != ignored);
  for (int64_t row = 0; row < rows; row++) {
    real *x = m->data[0] + row * n, top, sum;
    if (targets[row] == ignored)
      continue;
    partition(m, 0, x, n, &top, &sum);
    loss += times(m, 2, row) * (log(sum) - (x[(int64_t)targets[row]] - top));
    for (int64_t i = 0; i < n; i++)
      m->data[3][row * n + i] = (exp(x[i] - top) / sum - ((real)i == targets[row])) / count;
  }
  m->data[2][0] = loss / count;
}

const kernel line_kernels[] = {
    {"softmax.fwd", softmax_passes, softmax_forward},
    {"softmax.bwd", softmax_passes, softmax_backward},
    {"batchnorm.fwd", norm_passes, norm_forward},
    {"layernorm.fwd", norm_passes, norm_forward},
    {"rmsnorm.fwd", norm_passes, norm_forward},
    {"batchnorm.bwd", norm_passes, norm_backward},
    {"layernorm.bwd", norm_passes, norm_backward},
    {"rmsnorm.bwd", norm_passes, norm_backward},
    {"reduce", reduce_passes, reduce},
    {"topk", topk_passes, topk},
    {"scatter_add", scatter_passes, scatter_add},
    {"bce", bce_passes, bce},
    {"cross_entropy", cross_entropy_passes, cross_entropy},
    {0},
};
