/* Attention on a batch whose items' queries lie back to back, and whose keys do too, or else are in
 * the pages of a cache. */
#include <inttypes.h>

#include "core/base/random.h"
#include "core/ops/attention.h"
#include "core/reference/attention.h"

enum { TOKENS, HEADS }; /* of q */
enum { PAGES, SLOTS };  /* of a cache */

static bool is_paged(const om_case *c) {
  return om_case_value(c, "k")->count == 4;
}

/* Keys that lie back to back are in pages of one slot, in order. */
static int64_t page_size(const om_case *c) {
  return is_paged(c) ? om_case_list(c, "k")[SLOTS] : 1;
}

static int64_t pages_for(int64_t length, int64_t slots) {
  return (length + slots - 1) / slots;
}

static int batch_size(const om_case *c) {
  return (int)om_case_integer(c, "batch");
}

static om_value split_evenly(const om_case *c, int64_t whole, int64_t each) {
  om_value lengths = {batch_size(c), g_new(int64_t, batch_size(c))};
  for (int i = 0; i < lengths.count; i++)
    lengths.integers[i] = (whole + i) / lengths.count * each;
  return lengths;
}

static om_value even_queries(const om_case *c) {
  return split_evenly(c, om_case_list(c, "q")[TOKENS], 1);
}

static om_value even_keys(const om_case *c) {
  return split_evenly(c, om_case_list(c, "k")[PAGES], page_size(c));
}

static double pages_of_all(const om_case *c, const char *key, int64_t slots) {
  const int64_t *lengths = om_case_list(c, key);
  double pages = 0;
  for (int i = 0, count = batch_size(c); i < count; i++)
    pages += (double)pages_for(lengths[i], slots);
  return pages;
}

static om_shape table_shape(const om_case *c) {
  return (om_shape){1, {(int64_t)pages_of_all(c, "key_lengths", page_size(c))}};
}

static om_index_rule any_page(const om_case *c) {
  return (om_index_rule){om_case_list(c, "k")[PAGES]};
}

static bool check(const om_case *c, GError **error) {
  int64_t tokens = om_case_list(c, "q")[TOKENS], pages = om_case_list(c, "k")[PAGES];
  double queries = pages_of_all(c, "query_lengths", 1),
         used = pages_of_all(c, "key_lengths", page_size(c));
  if (queries != (double)tokens)
    return om_fail(error, "query_lengths add up to %.0f, but q has %" PRId64 " queries", queries,
                   tokens);
  if (used > (double)pages)
    return om_fail(error, "key_lengths need %.0f %s, but k has only %" PRId64, used,
                   is_paged(c) ? "pages" : "keys", pages);
  if (is_paged(c) && pages > INT32_MAX)
    return om_fail(error, "k has more pages than an i32 can number");
  return om_check_attention(c, om_case_value(c, "k")->count - 2, error);
}

static double over_items(const om_case *c, double (*count)(const om_case *, int64_t, int64_t)) {
  const int64_t *queries = om_case_list(c, "query_lengths"), *keys = om_case_list(c, "key_lengths");
  double all = 0;
  for (int i = 0, items = batch_size(c); i < items; i++)
    all += count(c, queries[i], keys[i]);
  return all;
}

static om_work work(const om_case *c) {
  const int64_t *q = om_case_list(c, "q");
  int64_t sizes = q[2] + om_attention_output_shape(c).dims[2], longest = 0;
  for (int i = 0; i < batch_size(c); i++)
    longest = MAX(longest, om_case_list(c, "key_lengths")[i]);
  return (om_work){2 * (double)sizes * (double)q[HEADS] * over_items(c, om_pairs_in_sight),
                   .scratch = (double)longest * (double)sizes / 4};
}

static double share_in_sight(const om_case *c) {
  return over_items(c, om_keys_in_sight) / (double)(om_case_list(c, "k")[PAGES] * page_size(c));
}

/* Where an item starts, among the queries and among the pages that are in use. */
typedef struct {
  int64_t index, token, page;
} item;

/* Copies one head of an item's keys or values to dense rows. */
static void gather(const evaluation *e, const char *name, item it, int64_t head, double *rows) {
  om_tensor cache = dense_tensor(e, name);
  const double *from = input_named(e, name), *table = input_named(e, "pages");
  int64_t slots = cache.rank == 4 ? cache.dims[SLOTS] : 1, size = cache.dims[cache.rank - 1];
  for (int64_t key = 0; key < om_integers(e->problem, "key_lengths")[it.index]; key++) {
    int64_t page = table ? (int64_t)table[it.page + key / slots] : it.page + key;
    int64_t slot = page * slots + key % slots;
    memcpy(rows + key * size, from + (slot * cache.dims[cache.rank - 2] + head) * size,
           size * sizeof *rows);
  }
}

static void evaluate_attention_ragged(const evaluation *e) {
  const om_tensor *k = om_tensor_named(e->problem, "k");
  const int64_t *q = dims_named(e, "q"), *queries = om_integers(e->problem, "query_lengths"),
                *lengths = om_integers(e->problem, "key_lengths");
  int64_t key_heads = k->dims[k->rank - 2], sharing = q[HEADS] / key_heads, longest = 0;
  int64_t slots = k->rank == 4 ? k->dims[SLOTS] : 1, origin = origin_of(e, "q", TOKENS);
  for (int64_t i = 0; i < om_integer(e->problem, "batch"); i++)
    longest = MAX(longest, lengths[i]);
  const double *sinks = input_named(e, "sinks");
  output y = output_named(e, "y"), lse = output_named(e, "lse");
  g_auto(attention) a = attention_new(e, longest);
  g_autofree double *rows = zeroed(longest * (a.depth + a.width), sizeof *rows);
  g_autofree int64_t *spoilt = zeroed(longest, sizeof *spoilt);
  key_head keys = {rows, rows + longest * a.depth, .spoilt = spoilt};
  item it = {0};
  int64_t current = -1;
  FOR_SHARE (e, task, q[TOKENS] * q[HEADS]) { /* by key head, then token, then head */
    int64_t head = task / sharing / q[TOKENS], token = task / sharing % q[TOKENS];
    if (head != current || origin + token >= it.token + queries[it.index]) {
      it = head == current ? it : (item){0};
      for (; origin + token >= it.token + queries[it.index]; it.index++) {
        it.token += queries[it.index];
        it.page += pages_for(lengths[it.index], slots);
      }
      gather(e, "k", it, current = head, rows);
      gather(e, "v", it, head, rows + longest * a.depth);
      keys.length = lengths[it.index], keys.queries = queries[it.index];
      count_spoilt_keys(&a, &keys);
    }
    int64_t own_head = head * sharing + task % sharing, row = token * q[HEADS] + own_head;
    query each = {input_named(e, "q") + row * a.depth, origin + token - it.token,
                  .sink = sinks ? sinks + own_head : NULL};
    attend(&a, &keys, &each, &y, &lse, row);
  }
}

static void spoil_unused_slots(const om_case *c, const om_view *cache) {
  int64_t page = 0, slots = page_size(c);
  for (int i = 0; i < batch_size(c); i++) {
    int64_t length = om_case_list(c, "key_lengths")[i], used = length % slots;
    page += pages_for(length, slots);
    if (used) {
      om_view rest =
          om_view_narrow(om_view_narrow(*cache, PAGES, page - 1, 1), SLOTS, used, slots - used);
      om_view_set_bytes(&rest, 0xff);
    }
  }
  om_view rest = om_view_narrow(*cache, PAGES, page, cache->dims[PAGES] - page);
  om_view_set_bytes(&rest, 0xff);
}

/* The probes draw the items' keys as if they lay in order. This fills the rest of the cache with
 * NaN, and shuffles its pages. The last page is always in use, since its offset is the largest. */
static void fill_cache(const om_case *c, uint64_t seed, const om_view *inputs) {
  const om_view *k = &inputs[1], *v = &inputs[2], *table = &inputs[3];
  if (om_view_overlaps(k) || om_view_overlaps(v) || (is_paged(c) && om_view_overlaps(table)))
    return;
  spoil_unused_slots(c, k);
  spoil_unused_slots(c, v);
  if (!is_paged(c))
    return;
  int64_t count = k->dims[PAGES], used = table->dims[0];
  g_autofree int64_t *holds = g_new(int64_t, count);
  for (int64_t page = 0; page < count; page++)
    holds[page] = page;
  /* Each page in use changes places with a later one, which has none of those that are to come. */
  for (int64_t page = used - 1; page >= 0; page--) {
    int64_t other = page ? page + om_random_below(seed, page, count - page) : count - 1;
    holds[page] = holds[other], holds[other] = page;
    om_view_swap(k, PAGES, page, other);
    om_view_swap(v, PAGES, page, other);
  }
  for (int64_t page = 0; page < count; page++)
    if (holds[page] < used)
      om_store(table->dtype, table->data, holds[page] * table->strides[0], (double)page);
}

static const om_probe_rule probes[] = {{OM_PEAKED_SCORES}, {OM_LARGE_SCORES}, {OM_LOW_SCORES}, {0}};

static const om_axis_rule pages = {"pages"}, pages_in_use = {"pages in use"};

static const om_key_rule q = {"q", OM_SHAPE_KEY, NULL, "TxHxD: the queries of all items",
                              .range = {3, 3}};
static const om_key_rule k = {"k", OM_SHAPE_KEY, NULL,
                              "NxPxGxD, a cache of N pages with P slots each; or NxGxD, for keys "
                              "that lie back to back. Unused slots hold NaN",
                              .range = {3, 4}};
static const om_key_rule v = {"v", OM_SHAPE_KEY, "k", "as k, but its last size is E",
                              .range = {3, 4}};
static const om_key_rule batch = {"batch", OM_INTEGER_KEY, NULL, "the number of items",
                                  .range = {1, OM_LONGEST_LIST}};
static const om_key_rule query_lengths = {"query_lengths",
                                          OM_LIST_KEY,
                                          "T/batch",
                                          "each item's queries; they add up to T",
                                          .range = {0, INT32_MAX},
                                          .length = batch_size,
                                          .derive = even_queries};
static const om_key_rule key_lengths = {
    "key_lengths",           OM_LIST_KEY,          "N/batch*P",        "each item's keys",
    .range = {0, INT32_MAX}, .length = batch_size, .derive = even_keys};
static const om_key_rule align = {"align",
                                  OM_CHOICE_KEY,
                                  "end",
                                  "which of an item's queries and keys line up",
                                  .choices = om_alignments,
                                  .matters = om_is_causal};

#define OF_QUERIES(last)                                                                           \
  .axes = {&om_queries, &om_key_heads, &om_times, &om_heads, last}, .ignores_layout = true
#define CACHE(last)                                                                                \
  .axes = {&pages, &om_keys, &om_key_heads, last}, .ignores_layout = true, .finite = true,         \
  .share_read = share_in_sight

const om_op om_attention_ragged = {
    .name = "attention.ragged",
    .also_called = "paged_attention varlen_attn flash_attn_varlen flash_attn_with_kvcache",
    .summary = "attention on items of different lengths, whose keys may be in a paged cache",
    .example = "attention.ragged q=20x8x32 k=12x16x2x32 batch=3 query_lengths=1,18,1 "
               "key_lengths=70,18,33 causal=1",
    .small_example = "attention.ragged q=7x4x16 k=11x8x2x16 batch=3 key_lengths=18,16,33",
    .keys =
        OM_KEYS(&q, &k, &v, &batch, &query_lengths, &key_lengths, &om_window_key, &om_causal_key,
                &align, &om_scale_key, &om_softcap_key, &om_sinks_key, &om_lse_key),
    .tensors = OM_TENSORS(
        {"q", OM_READ, "q", OF_QUERIES(&om_key_depth), .finite = true},
        {"k", OM_READ, "k", CACHE(&om_key_depth)}, {"v", OM_READ, "v", CACHE(&om_value_width)},
        {"pages", OM_READ, .shape = table_shape, .exists = is_paged,
         .help = "only with a cache: the pages of the first item, then of the second, and so on",
         .type = OM_LABEL_TYPE, .valid = any_page, .axes = {&pages_in_use}},
        {OM_SINKS},
        {"y", OM_WRITE, .shape = om_attention_output_shape, .help = "TxHxE",
         OF_QUERIES(&om_value_width)},
        {"lse", OM_WRITE, .shape = om_lse_shape, .only_with = "lse", .type = OM_WIDE_TYPE,
         .help = "TxH; not judged in a row with no key and no sink", OF_QUERIES(NULL)}),
    .free = {&om_key_heads, &om_heads},
    .placed = {&om_queries},
    .reductions = OM_REDUCTIONS(
        {"q", OM_MULTIPLIED, {&om_key_depth}},
        {"k", OM_SOFTMAXED, {&pages, &om_keys}, .through = "q", .rounds_terms = true},
        {"v", OM_SUMMED, {&pages, &om_keys}, .given = {"q", 0}, .rounds_terms = true}),
    .check = check,
    .work = work,
    .probes = probes,
    .arrange = fill_cache,
    .reference = {evaluate_attention_ragged},
};
