#include "core/ops/attention.h"

#include <inttypes.h>

const om_axis_rule om_key_heads = {"key heads"}, om_heads = {"heads"}, om_queries = {"queries"},
                   om_keys = {"keys"}, om_key_depth = {"elements of a key"},
                   om_value_width = {"elements of a head"};

static int64_t last_size(const om_case *c, const char *key) {
  return om_case_list(c, key)[om_case_value(c, key)->count - 1];
}

static om_value usual_scale(const om_case *c) {
  return (om_value){.real = 1 / sqrt((double)last_size(c, "q"))};
}

static om_value has_window(const om_case *c) {
  return (om_value){1, g_memdup2(&(int64_t){om_case_integer(c, "window") > 0}, sizeof(int64_t))};
}

bool om_is_causal(const om_case *c) {
  return om_case_integer(c, "causal");
}

const char *const om_alignments[] = {"start", "end", NULL};

const om_key_rule om_window_key = {
    "window",
    OM_INTEGER_KEY,
    "0",
    "if not 0, a query sees its own place and the window - 1 before it",
    .range = {0, OM_MOST_ELEMENTS},
    .since = OM_ATTENTION_REVISION};
const om_key_rule om_causal_key = {"causal", OM_SWITCH_KEY, "window>0",
                                   "a query sees no key past its own place", .derive = has_window};
const om_key_rule om_scale_key = {"scale", OM_REAL_KEY, "1/sqrt(D)", "of the scores",
                                  .derive = usual_scale};
const om_key_rule om_softcap_key = {
    "softcap",
    OM_REAL_KEY,
    "0",
    "if not 0, a scaled score s becomes softcap * tanh(s / softcap)",
    .range = {0, 1e30},
    .since = OM_ATTENTION_REVISION};
const om_key_rule om_sinks_key = {"sinks", OM_SWITCH_KEY, "0",
                                  "each head has a logit that joins only the denominator",
                                  .since = OM_ATTENTION_REVISION};
const om_key_rule om_lse_key = {"lse", OM_SWITCH_KEY, "0",
                                "whether it gives the natural logarithm of each denominator",
                                .since = OM_ATTENTION_REVISION};

bool om_check_attention(const om_case *c, int key_heads, GError **error) {
  om_shape k = om_case_shape(c, "k"), v = om_case_shape(c, "v");
  int64_t heads = om_case_list(c, "q")[1];
  if (last_size(c, "q") != last_size(c, "k"))
    return om_fail(error, "q and k must agree in their last axis");
  if (k.rank != v.rank || memcmp(k.dims, v.dims, (k.rank - 1) * sizeof *k.dims) != 0)
    return om_fail(error, "k and v must agree in every axis but the last");
  if (om_case_integer(c, "window") && !om_is_causal(c))
    return om_fail(error, "a window ends at the query's own place, so causal cannot be 0");
  return heads % k.dims[key_heads] == 0 ||
         om_fail(error, "q's %" PRId64 " heads are not a multiple of k's %" PRId64, heads,
                 k.dims[key_heads]);
}

static double own_place_of_first(const om_case *c, int64_t queries, int64_t length) {
  return om_case_integer(c, "align") ? (double)(length - queries) : 0;
}

/* The keys in sight of causal queries at all the places before this one. */
static double pairs_before(double place, double length) {
  double rising = CLAMP(place, 0, length);
  return rising * (rising + 1) / 2 + fmax(place - length, 0) * length;
}

double om_pairs_in_sight(const om_case *c, int64_t queries, int64_t length) {
  double count = (double)queries, keys = (double)length, window = om_case_number(c, "window", 0);
  if (!om_is_causal(c))
    return count * keys;
  double first = own_place_of_first(c, queries, length), behind = first - window;
  return pairs_before(first + count, keys) - pairs_before(first, keys) -
         (window ? pairs_before(behind + count, keys) - pairs_before(behind, keys) : 0);
}

double om_keys_in_sight(const om_case *c, int64_t queries, int64_t length) {
  double keys = (double)length, window = om_case_number(c, "window", 0);
  if (!queries || !om_is_causal(c))
    return queries ? keys : 0;
  double first = own_place_of_first(c, queries, length);
  return CLAMP(first + (double)queries, 0, keys) -
         (window ? CLAMP(first + 1 - window, 0, keys) : 0);
}

om_shape om_attention_output_shape(const om_case *c) {
  om_shape shape = om_case_shape(c, "q");
  shape.dims[shape.rank - 1] = last_size(c, "v");
  return shape;
}

om_shape om_lse_shape(const om_case *c) {
  om_shape shape = om_case_shape(c, "q");
  shape.dims[--shape.rank] = 0;
  return shape;
}

om_shape om_sinks_shape(const om_case *c) {
  return (om_shape){1, {om_case_list(c, "q")[1]}};
}
