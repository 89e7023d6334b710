/* Connectionist temporal classification, from logits. */
#include <inttypes.h>

#include "core/ops/catalogue.h"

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

/* As a trained model does, it is sure of one alignment, whose labels are evenly spread. The
 * recursions then add small numbers, and their bound stays tight over any number of frames. */
static void favour_an_alignment(const om_case *c, const om_view *inputs) {
  const om_view *x = &inputs[0], *targets = &inputs[1];
  double lead = log((double)x->dims[CLASSES]) + 6;
  for (int64_t item = 0, first = 0; item < x->dims[BATCH]; item++) {
    int64_t length = om_case_list(c, "input_lengths")[item],
            count = om_case_list(c, "target_lengths")[item];
    for (int64_t frame = 0; frame < length; frame++) {
      int64_t label = frame * count / length, class = om_case_integer(c, "blank");
      if ((frame + 1) * count / length > label)
        class =
            (int64_t)om_load(targets->dtype, targets->data, (first + label) * targets->strides[0]);
      om_store(x->dtype, x->data,
               frame * x->strides[FRAMES] + item * x->strides[BATCH] + class * x->strides[CLASSES],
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

static const om_key_rule x = {"x", OM_SHAPE_KEY, NULL, "TxNxC logits", {3, 3}};
static const om_key_rule target_lengths = {"target_lengths",        OM_LIST_KEY,    NULL,
                                           "of each item's labels", {0, INT32_MAX}, batch_size};
static const om_key_rule input_lengths = {"input_lengths",
                                          OM_LIST_KEY,
                                          "T",
                                          "each item's frames; dx is 0 past them",
                                          {0, INT32_MAX},
                                          batch_size,
                                          .derive = every_frame};
static const om_key_rule blank = {"blank", OM_INTEGER_KEY, "0", "its class", {0, INT32_MAX}};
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
    .reductions = OM_REDUCTIONS({"x", OM_SOFTMAXED, {&classes}}),
    .probes = probes,
};
