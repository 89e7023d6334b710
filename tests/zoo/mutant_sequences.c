/* Attention and CTC. */
#include <stdlib.h>

#include "tests/zoo/mutant.h"

enum { DOT, KEY_MAX, KEY_SUM, VALUES, WHOLE_KEY };

static int attention_passes(const om_problem *p, pass *passes) {
  int64_t keys = dim_of(p, "k", 2);
  passes[DOT] = (pass){"dot", dim_of(p, "k", 3)};
  passes[KEY_MAX] = (pass){"max", keys, true};
  passes[KEY_SUM] = (pass){"sum", keys};
  passes[VALUES] = (pass){"values", keys};
  passes[WHOLE_KEY] = (pass){"key", keys};
  return 5;
}

static void attend(const mutant *m, const real *q, const real *k, const real *v, int64_t keys,
                   real *scores, real *y) {
  int64_t depth = dim_of(m->problem, "k", 3);
  real scale = om_real(m->problem, "scale"), top, sum;
  for (int64_t j = 0; j < keys; j++) {
    real dot = m->pass == DOT ? (m->weight - 1) * q[m->place] * k[j * depth + m->place] : 0;
#pragma omp simd reduction(+ : dot)
    for (int64_t d = 0; d < depth; d++)
      dot += q[d] * k[j * depth + d];
    scores[j] = scale * dot + log(times(m, WHOLE_KEY, j));
  }
  partition(m, KEY_MAX, scores, keys, &top, &sum);
  for (int64_t j = 0; j < keys; j++) {
    real weight = times(m, VALUES, j) * exp(scores[j] - top) / sum;
    for (int64_t d = 0; d < depth; d++)
      y[d] += weight * v[j * depth + d];
  }
}

static void attention(const mutant *m) {
  const int64_t *q = om_tensor_at(m->problem, 0)->dims, *k = om_tensor_at(m->problem, 1)->dims;
  real *scores = malloc(k[2] * sizeof *scores);
  for (int64_t row = 0; row < q[0] * q[1] * q[2]; row++) {
    int64_t head = row / q[2] / (q[1] / k[1]) * k[2] * k[3];
    int64_t keys = om_integer(m->problem, "causal") && row % q[2] < k[2] ? row % q[2] + 1 : k[2];
    attend(m, m->data[0] + row * q[3], m->data[1] + head, m->data[2] + head, keys, scores,
           m->data[3] + row * q[3]);
  }
  free(scores);
}

enum { CLASS_MAX, CLASS_SUM, ALPHA, BETA, STATES };

/* All items have every frame, and as many labels as the first. */
static int ctc_passes(const om_problem *p, pass *passes) {
  passes[CLASS_MAX] = (pass){"max", dim_of(p, "x", 2), true};
  passes[CLASS_SUM] = (pass){"sum", dim_of(p, "x", 2)};
  passes[ALPHA] = (pass){"alpha", dim_of(p, "x", 0)};
  passes[BETA] = (pass){"beta", dim_of(p, "x", 0)};
  passes[STATES] = (pass){"states", 2 * om_integer(p, "target_lengths") + 1};
  bool plain = !om_integer(p, "blank") && !om_integer(p, "zero_infinity") &&
               om_integer(p, "input_lengths") == passes[ALPHA].length;
  return plain && om_integer(p, "target_lengths") ? 5 : 0;
}

typedef struct {
  int64_t frames, states, frame_step;
  const real *labels, *logs; /* the second is the first frame's log-probabilities */
} item;

static int64_t class_of(const item *it, int64_t state) {
  return state % 2 ? (int64_t)it->labels[state / 2] : 0;
}

static real log_add(real a, real b) {
  return a == -INFINITY ? b : b == -INFINITY ? a : (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}

static real *sweep(const mutant *m, const item *it, int which) {
  real *table = calloc(it->frames * it->states, sizeof *table);
  int64_t way = which == ALPHA ? 1 : -1;
  for (int64_t step = 0; step < it->frames; step++)
    for (int64_t far = 0; far < it->states; far++) {
      int64_t t = way > 0 ? step : it->frames - 1 - step, s = way > 0 ? far : it->states - 1 - far;
      real sum = !step && far < 2 ? 0 : -INFINITY, weight = times(m, which, t);
      for (int64_t back = 0; step && back <= 2 && back <= far; back++)
        if (back < 2 || class_of(it, s) != class_of(it, s - 2 * way))
          sum = log_add(sum, table[(t - way) * it->states + s - back * way]);
      table[t * it->states + s] =
          sum + (weight == 0 ? 0 : weight * it->logs[t * it->frame_step + class_of(it, s)]);
    }
  return table;
}

static void ctc(const mutant *m) {
  const int64_t *dims = om_tensor_at(m->problem, 0)->dims;
  int64_t classes = dims[2], labels = om_integer(m->problem, "target_lengths");
  real *logs = m->data[0], *dx = m->data[3];
  for (int64_t row = 0; row < dims[0] * dims[1]; row++) {
    real top, sum;
    partition(m, CLASS_MAX, logs + row * classes, classes, &top, &sum);
    for (int64_t i = row * classes; i < (row + 1) * classes; i++)
      dx[i] = exp(logs[i] = logs[i] - top - log(sum));
  }
  for (int64_t n = 0; n < dims[1]; n++) {
    item it = {dims[0], 2 * labels + 1, dims[1] * classes, m->data[1] + n * labels,
               logs + n * classes};
    real *alpha = sweep(m, &it, ALPHA), *beta = sweep(m, &it, BETA),
         *end = alpha + it.frames * it.states;
    real likelihood = log_add(end[-1], end[-2]);
    m->data[2][n] = -likelihood;
    for (int64_t i = 0; i < it.frames * it.states; i++) {
      int64_t at = i / it.states * it.frame_step + n * classes + class_of(&it, i % it.states);
      dx[at] -= times(m, STATES, i % it.states) * exp(alpha[i] + beta[i] - likelihood - logs[at]);
    }
    free(alpha);
    free(beta);
  }
}

const kernel sequence_kernels[] = {
    {"attention.fwd", attention_passes, attention},
    {"ctc", ctc_passes, ctc},
    {0},
};
