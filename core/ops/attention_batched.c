/* Attention on a batch whose items have room for the same number of keys, and its gradients. */
#include <inttypes.h>

#include "core/ops/attention.h"
#include "core/reference/attention_batched.h"

enum { MOST_ITEMS = 1 << 24 }; /* each has a length in the problem */

static int batch_size(const om_case *c) {
  return (int)MIN(om_case_list(c, "q")[BATCH], MOST_ITEMS);
}

static om_value every_key(const om_case *c) {
  om_value lengths = {batch_size(c), g_new(int64_t, batch_size(c))};
  for (int64_t i = 0, keys = om_case_list(c, "k")[LENGTH]; i < lengths.count; i++)
    lengths.integers[i] = keys;
  return lengths;
}

static bool has_mask(const om_case *c) {
  return om_case_integer(c, "mask");
}

static bool check_mask(const om_case *c, GError **error) {
  om_shape scores = om_case_shape(c, "q"), mask = om_case_shape(c, "mask");
  scores.dims[DEPTH] = om_case_list(c, "k")[LENGTH];
  for (int axis = 0; has_mask(c) && axis < scores.rank; axis++)
    if (mask.dims[axis] != 1 && mask.dims[axis] != scores.dims[axis])
      return om_fail(error, "mask's axis %d must have size 1 or %" PRId64 ", as the scores have",
                     axis, scores.dims[axis]);
  return true;
}

static bool check(const om_case *c, GError **error) {
  const int64_t *q = om_case_list(c, "q"), *k = om_case_list(c, "k");
  const int64_t *lengths = om_case_list(c, "key_lengths");
  if (q[BATCH] != k[BATCH])
    return om_fail(error, "q and k must agree in their first axis, the batch");
  if (q[BATCH] > MOST_ITEMS)
    return om_fail(error, "q's batch may have at most %d items", MOST_ITEMS);
  for (int64_t i = 0; i < q[BATCH]; i++)
    if (lengths[i] > k[LENGTH])
      return om_fail(error, "key_lengths has %" PRId64 ", but k has only %" PRId64 " keys",
                     lengths[i], k[LENGTH]);
  return om_check_attention(c, HEADS, error) && check_mask(c, error);
}

static double over_items(const om_case *c, double (*count)(const om_case *, int64_t, int64_t)) {
  const int64_t *q = om_case_list(c, "q"), *lengths = om_case_list(c, "key_lengths");
  double all = 0, each = 0;
  for (int64_t i = 0; i < q[BATCH]; i++) {
    each = i && lengths[i] == lengths[i - 1] ? each : count(c, q[LENGTH], lengths[i]);
    all += each;
  }
  return all;
}

/* Each pair takes part in so many products as long as a key, and so many as long as a value. */
static om_work work_of(const om_case *c, int64_t of_keys, int64_t of_values) {
  const int64_t *q = om_case_list(c, "q");
  return (om_work){2 * (double)(of_keys * q[DEPTH] + of_values * om_case_list(c, "v")[DEPTH]) *
                   (double)q[HEADS] * over_items(c, om_pairs_in_sight)};
}

static om_work forward_work(const om_case *c) {
  return work_of(c, 1, 1);
}

static om_work backward_work(const om_case *c) {
  return work_of(c, 3, 2);
}

static double share_in_sight(const om_case *c) {
  const int64_t *k = om_case_list(c, "k");
  return over_items(c, om_keys_in_sight) / (double)(k[BATCH] * k[LENGTH]);
}

/* A row of one weight is 1 whatever its score. */
static bool has_fixed_weights(const om_case *c) {
  return (over_items(c, om_keys_in_sight) <= batch_size(c) || om_case_integer(c, "window") == 1);
}

static bool has_short_items(const om_case *c) {
  for (int i = 0; i < batch_size(c); i++)
    if (om_case_list(c, "key_lengths")[i] < om_case_list(c, "k")[LENGTH])
      return true;
  return false;
}

static void spoil_unused_keys(const om_case *c, const om_view *inputs) {
  for (const om_view *all = &inputs[1]; all <= &inputs[2]; all++) /* k and v */
    for (int64_t i = 0; !om_view_overlaps(all) && i < all->dims[BATCH]; i++) {
      int64_t length = om_case_list(c, "key_lengths")[i];
      om_view unused = om_view_narrow(om_view_narrow(*all, BATCH, i, 1), LENGTH, length,
                                      all->dims[LENGTH] - length);
      om_view_set_bytes(&unused, 0xff);
    }
}

typedef enum { AT_RANDOM, HEAD, TAIL, WHOLE_ROWS } hiding;

static void hide_keys(const om_case *c, const om_view *inputs, hiding how, bool by_number) {
  const om_view *mask = &inputs[om_case_tensor(c, "mask")];
  om_tensor rows = {.rank = DEPTH};
  memcpy(rows.dims, mask->dims, sizeof rows.dims);
  memcpy(rows.strides, mask->strides, sizeof rows.strides);
  double far_below = by_number ? -om_largest(om_format_of(mask->dtype)) : -INFINITY;
  for (int64_t row = 0, count = om_element_count(&rows); row < count; row++) {
    int64_t start = om_element_offset(&rows, row), keys = mask->dims[DEPTH];
    /* The row's first value, which is random, says where its hidden keys end or start. */
    int64_t cut =
        (int64_t)((0.5 + tanh(om_load(mask->dtype, mask->data, start)) / 2) * (double)(keys - 1));
    for (int64_t key = 0; key < keys; key++) {
      int64_t at = start + key * mask->strides[DEPTH];
      const bool hidden[] = {[AT_RANDOM] = om_load(mask->dtype, mask->data, at) < 0,
                             [HEAD] = key <= cut && key<keys - 1, [TAIL] = key> cut,
                             [WHOLE_ROWS] = (count - row) % 2};
      om_store(mask->dtype, mask->data, at, hidden[how] ? far_below : 0);
    }
  }
}

static void hide_at_random(const om_case *c, const om_view *inputs) {
  hide_keys(c, inputs, AT_RANDOM, false);
}

static void hide_first_keys(const om_case *c, const om_view *inputs) {
  hide_keys(c, inputs, HEAD, false);
}

static void hide_last_keys(const om_case *c, const om_view *inputs) {
  hide_keys(c, inputs, TAIL, false);
}

static void hide_whole_rows(const om_case *c, const om_view *inputs) {
  hide_keys(c, inputs, WHOLE_ROWS, false);
}

static void hide_by_lowest_number(const om_case *c, const om_view *inputs) {
  hide_keys(c, inputs, HEAD, true);
}

static bool is_forward(const om_case *c) {
  return om_case_tensor(c, "dy") < 0;
}

static const om_probe_rule probes[] = {
    {OM_PEAKED_SCORES},
    {OM_LARGE_SCORES},
    {OM_LOW_SCORES, .suits = is_forward},
    {"keys masked at random", .suits = has_mask, .adjust = hide_at_random},
    {"first keys masked", .suits = has_mask, .adjust = hide_first_keys},
    {"last keys masked", .suits = has_mask, .adjust = hide_last_keys},
    {"whole rows masked", .suits = has_mask, .adjust = hide_whole_rows},
    {"masked by the lowest number", .suits = has_mask, .adjust = hide_by_lowest_number},
    {"NaN past each length", .suits = has_short_items, .nonfinite = true,
     .adjust = spoil_unused_keys},
    {0},
};

static const om_key_rule q = {"q", OM_SHAPE_KEY, NULL, "BxHxSxD", .range = {4, 4}};
static const om_key_rule k = {"k", OM_SHAPE_KEY, NULL,
                              "BxGxLxD; H/G neighbouring heads share a key head", .range = {4, 4}};
static const om_key_rule v = {"v",       OM_SHAPE_KEY,    "k",
                              "BxGxLxE", .range = {4, 4}, .since = OM_ATTENTION_REVISION};
static const om_key_rule align = {"align",
                                  OM_CHOICE_KEY,
                                  "start",
                                  "query i's own place is key i, or key i + length - S",
                                  .choices = om_alignments,
                                  .matters = om_is_causal,
                                  .since = OM_ATTENTION_REVISION};
static const om_key_rule mask = {"mask",
                                 OM_SHAPE_KEY,
                                 "none",
                                 "BxHxSxL, where any size may be 1; added to the capped scores",
                                 .range = {4, 4},
                                 .derive = om_no_shape,
                                 .since = OM_ATTENTION_REVISION};
static const om_key_rule key_lengths = {"key_lengths",
                                        OM_LIST_KEY,
                                        "L",
                                        "each item's keys; those past its length are not read",
                                        .range = {0, OM_MOST_ELEMENTS},
                                        .length = batch_size,
                                        .along = &om_batch,
                                        .derive = every_key,
                                        .since = OM_ATTENTION_REVISION};

#define KEYS                                                                                       \
  &q, &k, &v, &om_window_key, &om_causal_key, &align, &om_scale_key, &om_softcap_key, &mask,       \
      &key_lengths, &om_sinks_key

#define OF_QUERIES(last)                                                                           \
  .axes = {&om_batch, &om_key_heads, &om_times, &om_heads, &om_queries, last},                     \
  .ignores_layout = true
#define OF_KEYS(last) .axes = {&om_batch, &om_key_heads, &om_keys, last}, .ignores_layout = true
#define LIKE_Y .shape = om_attention_output_shape, .help = "BxHxSxE", OF_QUERIES(&om_value_width)
#define LSE .shape = om_lse_shape, .type = OM_WIDE_TYPE, OF_QUERIES(NULL)

#define INPUTS                                                                                     \
  {"q", OM_READ, "q", OF_QUERIES(&om_key_depth), .finite = true},                                  \
      {"k", OM_READ, "k", OF_KEYS(&om_key_depth), .finite = true, .share_read = share_in_sight},   \
      {"v", OM_READ, "v", OF_KEYS(&om_value_width), .finite = true, .share_read = share_in_sight}, \
      {"mask", OM_READ, "mask", .only_with = "mask", OF_QUERIES(&om_keys), .finite = true}, {      \
    OM_SINKS                                                                                       \
  }

const om_op om_attention_fwd = {
    .name = "attention.fwd",
    .also_called = "attn sdpa mha flash_attention flash_attn scaled_dot_product_attention",
    .summary = "attention: y = softmax(scale * q * k' + mask) * v, or 0 for a row with no key",
    .example = "attention.fwd q=1x8x64x32 k=1x2x64x32 causal=1",
    .small_example = "attention.fwd q=3x4x9x16 k=3x2x17x16",
    .keys = OM_KEYS(KEYS, &om_lse_key),
    .tensors = OM_TENSORS(INPUTS, {"y", OM_WRITE, LIKE_Y},
                          {"lse", OM_WRITE, LSE, .only_with = "lse",
                           .help = "BxHxS; not judged in a row with no key and no sink"}),
    .free = {&om_batch, &om_key_heads, &om_heads},
    .placed = {&om_queries},
    .broadcasts = true,
    .reductions =
        OM_REDUCTIONS({"q", OM_MULTIPLIED, {&om_key_depth}},
                      {"k", OM_SOFTMAXED, {&om_keys}, .through = "q", .rounds_terms = true},
                      {"v", OM_SUMMED, {&om_keys}, .given = {"q", 0}, .rounds_terms = true}),
    .check = check,
    .work = forward_work,
    .probes = probes,
    .reference = {evaluate_attention_fwd},
};

const om_op om_attention_bwd = {
    .name = "attention.bwd",
    .summary = "attention's gradients, given its y and lse",
    .example = "attention.bwd q=1x8x64x32 k=1x2x64x32 causal=1",
    .small_example = "attention.bwd q=3x4x9x16 k=3x2x17x16",
    .keys = OM_KEYS(KEYS),
    .tensors = OM_TENSORS(
        INPUTS, {"y", OM_READ, LIKE_Y},
        {"lse", OM_READ, LSE, .help = "BxHxS; -Inf in a row with no key and no sink"},
        {"dy", OM_READ, LIKE_Y, .finite = true},
        {"dq", OM_WRITE, "q", OF_QUERIES(&om_key_depth), .cancels = true},
        {"dk", OM_WRITE, "k", OF_KEYS(&om_key_depth), .cancels = true, .help = "0 past a length"},
        {"dv", OM_WRITE, "v", OF_KEYS(&om_value_width), .help = "0 past a length"}),
    .free = {&om_batch, &om_key_heads},
    .broadcasts = true,
    .reductions = OM_REDUCTIONS({"dy", OM_SUMMED, {&om_heads, &om_queries}, .rounds_terms = true}),
    .check = check,
    .work = backward_work,
    .is_flat = has_fixed_weights,
    .forward = &om_attention_fwd,
    .reference = {evaluate_attention_bwd},
};
