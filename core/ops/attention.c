/* Scaled dot-product attention, with grouped key heads. */
#include <inttypes.h>

#include "core/ops/catalogue.h"

enum { BATCH, HEADS, LENGTH, DEPTH };

static bool check(const om_case *c, GError **error) {
  const int64_t *q = om_case_list(c, "q"), *k = om_case_list(c, "k");
  if (q[BATCH] != k[BATCH] || q[DEPTH] != k[DEPTH])
    return om_fail(error, "q and k must agree in their first axis, the batch, and in their last");
  return q[HEADS] % k[HEADS] == 0 ||
         om_fail(error, "q's %" PRId64 " heads are not a multiple of k's %" PRId64, q[HEADS],
                 k[HEADS]);
}

static om_work work(const om_case *c) {
  const int64_t *q = om_case_list(c, "q"), *k = om_case_list(c, "k");
  double queries = (double)q[LENGTH], keys = (double)k[LENGTH], seen = queries * keys;
  if (om_case_integer(c, "causal"))
    seen -= fmin(queries, keys) * (2 * keys - fmin(queries, keys) - 1) / 2;
  return (om_work){4 * (double)(q[BATCH] * q[HEADS] * q[DEPTH]) * seen};
}

static om_value usual_scale(const om_case *c) {
  return (om_value){.real = 1 / sqrt((double)om_case_list(c, "q")[DEPTH])};
}

/* The probes of its softmax make each score of one product. In these, all products count. */
static const om_probe_rule probes[] = {
    {"peaked", {{"q", OM_NORMAL(0, 4)}}},
    {"large scores", {{"q", OM_NORMAL(6, 1)}, {"k", OM_NORMAL(6, 1)}}},
    {0},
};

static const om_axis_rule key_heads = {"key heads"}, heads = {"heads"}, queries = {"queries"},
                          keys = {"keys"}, depth = {"elements of a key"},
                          width = {"elements of a head"};

#define OF_QUERIES(last)                                                                           \
  .axes = {&om_batch, &key_heads, &om_times, &heads, &queries, last}, .ignores_layout = true
#define OF_KEYS(last) .axes = {&om_batch, &key_heads, &keys, last}, .ignores_layout = true

static const om_key_rule q = {"q", OM_SHAPE_KEY, NULL, "BxHxSxD", {4, 4}};
static const om_key_rule k = {
    "k", OM_SHAPE_KEY, NULL, "BxGxLxD; H/G neighbouring heads share a key head", {4, 4}};
static const om_key_rule causal = {"causal", OM_SWITCH_KEY, "0", "query i sees keys 0 to i"};
static const om_key_rule scale = {"scale", OM_REAL_KEY, "1/sqrt(D)", "of the scores",
                                  .derive = usual_scale};

const om_op om_attention_fwd = {
    .name = "attention.fwd",
    .also_called = "attn sdpa mha flash_attention flash_attn scaled_dot_product_attention",
    .summary = "attention: y = softmax(scale * q * k') * v",
    .example = "attention.fwd q=1x8x64x32 k=1x2x64x32 causal=1",
    .small_example = "attention.fwd q=3x4x9x16 k=3x2x17x16",
    .keys = OM_KEYS(&q, &k, &causal, &scale),
    .tensors = OM_TENSORS({"q", OM_READ, "q", OF_QUERIES(&depth), .finite = true},
                          {"k", OM_READ, "k", OF_KEYS(&depth), .finite = true},
                          {"v", OM_READ, "k", OF_KEYS(&width), .finite = true},
                          {"y", OM_WRITE, "q", OF_QUERIES(&width)}),
    .free = {&om_batch, &key_heads, &heads},
    .reductions = OM_REDUCTIONS({"q", OM_MULTIPLIED, {&depth}},
                                {"k", OM_SOFTMAXED, {&keys}, .through = "q", .rounds_terms = true},
                                {"v", OM_SUMMED, {&keys}, .given = {"q", 0}, .rounds_terms = true}),
    .check = check,
    .work = work,
    .probes = probes,
};
