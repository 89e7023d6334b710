/* Connectionist temporal classification, from logits. The reference runs the forward and backward
 * recursions in log space (Graves et al., 2006). An item's states are its labels with a blank
 * before, between and after them. */
#include <inttypes.h>

#include "core/ops/catalogue.h"
#include "core/reference/softmax.h"

enum { FRAMES, BATCH, CLASSES };

static int batch_size(const om_case *c) {
  return (int)MIN(om_case_list(c, "x")[BATCH], OM_LONGEST_LIST + 1);
}

static om_value every_frame(const om_case *c) {
  om_value lengths = {batch_size(c), g_new(int64_t, batch_size(c))};
  for (int i = 0; i < lengths.count; i++)
    lengths.integers[i] = om_case_list(c, "x")[FRAMES];
  return lengths;
}

static om_shape targets_shape(const om_case *c) {
  om_shape shape = {1};
  for (int i = 0; i < batch_size(c); i++)
    shape.dims[0] += om_case_list(c, "target_lengths")[i];
  return shape;
}

static om_shape loss_shape(const om_case *c) {
  return (om_shape){1, {batch_size(c)}};
}

static bool check(const om_case *c, GError **error) {
  const int64_t *x = om_case_list(c, "x"), *lengths = om_case_list(c, "input_lengths");
  for (int i = 0; i < batch_size(c); i++)
    if (lengths[i] > x[FRAMES])
      return om_fail(error, "input_lengths has %" PRId64 ", but x has only %" PRId64 " frames",
                     lengths[i], x[FRAMES]);
  if (om_case_integer(c, "blank") >= x[CLASSES])
    return om_fail(error, "blank=%" PRId64 " is not among x's %" PRId64 " classes",
                   om_case_integer(c, "blank"), x[CLASSES]);
  return x[CLASSES] > 1 || targets_shape(c).dims[0] == 0 ||
         om_fail(error, "x has no class but the blank, so target_lengths must be 0");
}

static om_work work(const om_case *c) {
  om_work w = om_work_per_element(c, 6);
  for (int i = 0; i < batch_size(c); i++) {
    double cells = (double)om_case_list(c, "input_lengths")[i] *
                   (double)(2 * om_case_list(c, "target_lengths")[i] + 1);
    w.flops += 20 * cells;
    w.scratch = fmax(w.scratch, cells);
  }
  return w;
}

static om_index_rule labels(const om_case *c) {
  return (om_index_rule){om_case_list(c, "x")[CLASSES], OM_EXCEPT, om_case_integer(c, "blank")};
}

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
  bounded joined =
      step(m, value, 0, (in_a * a.error + in_b * b.error + in_c * c.error) / all, fabs(value) + 4);
  /* What is too small to change the peak is lost whole, and so always in the same direction. */
  joined.error += log(all) < m->step.unit * fabs(peak) ? log(all) / OM_ERROR_SCALES : 0;
  return joined;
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
  g_free(shares);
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
                !om_all_finite(it->x + t * it->frame_step, it->classes);
    if (t < it->frames && !moot && !impossible)
      put_gradient(it, t, alpha, beta, likelihood, &dx, start);
    else
      for (int64_t class = 0; class < it->classes; class++)
        put(&dx, start + class, moot ? unspecified(0) : exact(0));
  }
  g_free(it->partitions);
  g_free(alpha);
}

static void evaluate_ctc(const evaluation *e) {
  const int64_t *dims = om_tensor_at(e->problem, 0)->dims; /* x's */
  const int64_t *lengths = om_integers(e->problem, "target_lengths");
  int64_t first = origin_of(e, "x", BATCH), batch = dims[BATCH];
  int64_t *starts = zeroed(first + batch, sizeof *starts);
  for (int64_t n = 1; n < first + batch; n++)
    starts[n] = starts[n - 1] + lengths[n - 1];
  FOR_SHARE (e, n, batch) {
    item it = {.m = &e->arithmetic,
               .x = input_named(e, "x") + n * dims[CLASSES],
               .labels = input_named(e, "targets") + starts[first + n],
               .frames = om_integers(e->problem, "input_lengths")[first + n],
               .states = 2 * lengths[first + n] + 1,
               .classes = dims[CLASSES],
               .frame_step = batch * dims[CLASSES],
               .blank = om_integer(e->problem, "blank")};
    evaluate_item(e, &it, n, dims[FRAMES]);
  }
  g_free(starts);
}

/* As a trained model does, it is sure of one alignment, whose labels are evenly spread. The
 * recursions then add small numbers, and their bound stays tight over any number of frames. */
static void favour_an_alignment(const om_case *c, const om_view *inputs) {
  const om_view *x = &inputs[0], *targets = &inputs[1];
  double lead = log((double)x->dims[CLASSES]) + 6;
  for (int64_t n = 0, first = 0; n < x->dims[BATCH]; n++) {
    int64_t length = om_case_list(c, "input_lengths")[n],
            count = om_case_list(c, "target_lengths")[n];
    for (int64_t frame = 0; frame < length; frame++) {
      int64_t label = frame * count / length, class = om_case_integer(c, "blank");
      if ((frame + 1) * count / length > label)
        class =
            (int64_t)om_load(targets->dtype, targets->data, (first + label) * targets->strides[0]);
      om_store(x->dtype, x->data,
               frame * x->strides[FRAMES] + n * x->strides[BATCH] + class * x->strides[CLASSES],
               lead);
    }
    first += count;
  }
}

static const om_probe_rule probes[] = {
    {"confident", .correlated = true, .adjust = favour_an_alignment},
    {0},
};

static const om_axis_rule frames = {"frames"}, classes = {"classes"}, all_labels = {"labels"};

static const om_key_rule x = {"x", OM_SHAPE_KEY, NULL, "TxNxC logits", .range = {3, 3}};
static const om_key_rule target_lengths = {
    "target_lengths",        OM_LIST_KEY,         NULL, "of each item's labels",
    .range = {0, INT32_MAX}, .length = batch_size};
static const om_key_rule input_lengths = {"input_lengths",
                                          OM_LIST_KEY,
                                          "T",
                                          "each item's frames; dx is 0 past them",
                                          .range = {0, INT32_MAX},
                                          .length = batch_size,
                                          .derive = every_frame};
static const om_key_rule blank = {"blank", OM_INTEGER_KEY, "0", "its class",
                                  .range = {0, INT32_MAX}};
static const om_key_rule zero_infinity = {
    "zero_infinity", OM_SWITCH_KEY, "0",
    "an item with no alignment has loss and dx 0, not Inf and unspecified"};

const om_op om_ctc = {
    .name = "ctc",
    .also_called = "ctc_loss",
    .summary = "each item's CTC loss, and the gradient of their sum",
    .example = "ctc x=50x3x28 target_lengths=12,0,20 input_lengths=50,31,44",
    .small_example = "ctc x=12x3x8 target_lengths=1,4,5",
    .keys = OM_KEYS(&x, &target_lengths, &input_lengths, &blank, &zero_infinity),
    .tensors = OM_TENSORS(
        {"x", OM_READ, "x", .ignores_layout = true},
        {"targets", OM_READ, .shape = targets_shape,
         .help = "as many labels as target_lengths add up to; none is the blank",
         .type = OM_LABEL_TYPE, .valid = labels, .axes = {&all_labels}},
        {"loss", OM_WRITE, .shape = loss_shape, .type = OM_WIDE_TYPE, .axes = {&om_batch}},
        {"dx", OM_WRITE, "x", .ignores_layout = true}),
    .check = check,
    .work = work,
    .axes = {&frames, &om_batch, &classes},
    .placed = {&om_batch},
    .reductions = OM_REDUCTIONS({"x", OM_SOFTMAXED, {&classes}}),
    .probes = probes,
    .reference = {evaluate_ctc},
};
