/* The CTC loss and its gradient, by the forward and backward recursions in log space (Graves et
 * al., 2006). An item's states are its labels with a blank before, between and after them. */
#include <stdlib.h>

#include "plugins/cpu_ref/reference/softmax.h"

typedef struct {
  const arithmetic *m;
  const double *x, *labels; /* x is the item's first frame */
  int64_t frames, states, classes, frame_step, blank;
  partition *partitions; /* of each frame */
} item;

static const bounded NEVER = {-INFINITY, 0};

static int64_t class_of(const item *it, int64_t state) {
  return state % 2 ? (int64_t)it->labels[state / 2] : it->blank;
}

static bounded emission(const item *it, int64_t frame, int64_t class) {
  return log_probability(it->m, &it->partitions[frame], it->x[frame * it->frame_step + class]);
}

/* log(exp(a) + exp(b) + exp(c)), where each carries its error in by its share. */
static bounded log_sum(const arithmetic *m, bounded a, bounded b, bounded c) {
  double peak = maximum(a, maximum(b, c)).value;
  if (!isfinite(peak))
    return exact(peak);
  double in_a = exp(a.value - peak), in_b = exp(b.value - peak), in_c = exp(c.value - peak);
  double all = in_a + in_b + in_c, value = peak + log(all);
  return step(m, value, 0, (in_a * a.error + in_b * b.error + in_c * c.error) / all,
              fabs(value) + 4);
}

/* Fills in the chance of each state at each frame, that frame's emission included, coming from the
 * start (direction 1) or from the end (-1). */
static void sweep(const item *it, int direction, bounded *table) {
  int64_t first = direction > 0 ? 0 : it->frames - 1, origin = direction > 0 ? 0 : it->states - 1;
  for (int64_t t = first; t >= 0 && t < it->frames; t += direction)
    for (int64_t s = 0; s < it->states; s++) {
      int64_t distance = (s - origin) * direction, here = t * it->states + s;
      bounded arrival = distance < 2 ? exact(0) : NEVER;
      if (t != first) {
        const bounded *before = table + here - direction * it->states;
        bool may_skip = distance >= 2 && class_of(it, s) != class_of(it, s - 2 * direction);
        arrival = log_sum(it->m, before[0], distance ? before[-direction] : NEVER,
                          may_skip ? before[-2 * direction] : NEVER);
      }
      bounded emitted = emission(it, t, class_of(it, s));
      table[here] = add(it->m, arrival, emitted);
      /* Adding the same number frame after frame rounds the same way each time. */
      if (t != first && isfinite(table[here].value) &&
          emitted.value == emission(it, t - direction, class_of(it, s)).value)
        table[here].error += it->m->drift * it->m->step.unit * fabs(table[here].value);
    }
}

/* An alignment ends at the last label or at the blank after it. */
static bounded likelihood_of(const item *it, const bounded *alpha) {
  int64_t needed = it->states / 2, end = it->frames * it->states;
  for (int64_t i = 1; i < it->states / 2; i++)
    needed += it->labels[i] == it->labels[i - 1];
  if (needed > it->frames || !it->frames)
    return needed ? NEVER : exact(0);
  return log_sum(it->m, alpha[end - 1], it->states > 1 ? alpha[end - 2] : NEVER, NEVER);
}

/* Each class's probability, less the share of all alignments that emit it at this frame. */
static void put_gradient(const item *it, int64_t frame, const bounded *alpha, const bounded *beta,
                         bounded likelihood, const output *dx, int64_t start) {
  const arithmetic *m = it->m;
  sum *shares = zeroed(it->classes, sizeof *shares), all = {0};
  for (int64_t s = 0, at = frame * it->states; s < it->states; s++, at++) {
    bounded through = subtract(m, add(m, alpha[at], beta[at]), likelihood);
    bounded emitted = emission(it, frame, class_of(it, s));
    bounded share = exponential(m, subtract(m, through, emitted));
    accumulate(&shares[class_of(it, s)], share);
    accumulate(&all, share);
  }
  /* The shares add up to 1, but a backward pass through log-softmax uses their computed sum. */
  bounded one = {1, total(m, &all).error};
  for (int64_t class = 0; class < it->classes; class++) {
    bounded chance = multiply(m, exponential(m, emission(it, frame, class)), one);
    bounded slope = subtract(m, chance, total(m, &shares[class]));
    /* The gradient's scale is 1, and kernels that work outside log space lose what is far below. */
    slope.error += m->accumulator.unit * 0x1p-16;
    put(dx, start + class, slope);
  }
  free(shares);
}

static void evaluate_item(const evaluation *e, item *it, int64_t index, int64_t all_frames) {
  output loss = output_named(e, "loss"), dx = output_named(e, "dx");
  it->partitions = zeroed(all_frames, sizeof *it->partitions);
  bounded *alpha = zeroed(2 * it->frames * it->states, sizeof *alpha),
          *beta = alpha + it->frames * it->states;
  bool tainted = false;
  for (int64_t t = 0; t < all_frames; t++) {
    it->partitions[t] = partition_of(it->m, it->x + t * it->frame_step, it->classes, 1);
    tainted |= t < it->frames && isnan(it->partitions[t].total.value);
  }
  sweep(it, 1, alpha);
  sweep(it, -1, beta);
  bounded likelihood = likelihood_of(it, alpha);
  bool impossible = likelihood.value == -INFINITY;
  bool zeroed_out = impossible && om_integer(e->problem, "zero_infinity");
  put(&loss, index,
      impossible && tainted ? unspecified(0)
      : zeroed_out          ? exact(0)
                            : negate(likelihood));

  for (int64_t t = 0; t < all_frames; t++) {
    int64_t start = t * it->frame_step + index * it->classes;
    /* A kernel may skip a frame that does not count, or multiply its NaN by 0. And a masked class's
     * share is 0/0, which log-softmax's gradient spreads over its frame. */
    bool moot = tainted || (impossible && !zeroed_out) ||
                !all_finite(it->x + t * it->frame_step, it->classes);
    if (t < it->frames && !moot && !impossible)
      put_gradient(it, t, alpha, beta, likelihood, &dx, start);
    else
      for (int64_t class = 0; class < it->classes; class++)
        put(&dx, start + class, moot ? unspecified(0) : exact(0));
  }
  free(it->partitions);
  free(alpha);
}

void evaluate_ctc(const evaluation *e) {
  const int64_t *dims = om_tensor_at(e->problem, 0)->dims; /* x's */
  const int64_t *lengths = om_integers(e->problem, "target_lengths");
  int64_t batch = dims[1], *starts = zeroed(batch, sizeof *starts);
  for (int64_t n = 1; n < batch; n++)
    starts[n] = starts[n - 1] + lengths[n - 1];
#pragma omp parallel for
  for (int64_t n = 0; n < batch; n++) {
    item it = {&e->arithmetic,
               input_named(e, "x") + n * dims[2],
               input_named(e, "targets") + starts[n],
               om_integers(e->problem, "input_lengths")[n],
               2 * lengths[n] + 1,
               dims[2],
               batch * dims[2],
               om_integer(e->problem, "blank")};
    evaluate_item(e, &it, n, dims[0]);
  }
  free(starts);
}
