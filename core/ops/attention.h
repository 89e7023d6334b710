/* What the ops of attention have in common in how they are declared. */
#pragma once

#include "core/ops/catalogue.h"

enum { OM_ATTENTION_REVISION = 3 }; /* that brought all keys but q, k, causal and scale */

extern const om_axis_rule om_key_heads, om_heads, om_queries, om_keys, om_key_depth, om_value_width;

extern const om_key_rule om_window_key, om_causal_key, om_scale_key, om_softcap_key, om_sinks_key,
    om_lse_key;
extern const char *const om_alignments[];

bool om_is_causal(const om_case *c);

/* `key_heads` is the dimension of k that has them. */
bool om_check_attention(const om_case *c, int key_heads, GError **error);

/* Of one item and head: the pairs of a query and a key that it sees, and the keys that any sees. */
double om_pairs_in_sight(const om_case *c, int64_t queries, int64_t length);
double om_keys_in_sight(const om_case *c, int64_t queries, int64_t length);

om_shape om_attention_output_shape(const om_case *c);
om_shape om_lse_shape(const om_case *c);
om_shape om_sinks_shape(const om_case *c);

/* The probes of its softmax make each score of one product. In these, all products count. */
#define OM_PEAKED_SCORES "peaked", .draws[0] = {"q", OM_NORMAL(0, 4)}
#define OM_LARGE_SCORES                                                                            \
  "large scores", .draws[0] = {"q", OM_NORMAL(6, 1)}, .draws[1] = {"k", OM_NORMAL(6, 1)}

/* A row that underflows gives 0, which only values with a mean tell from coarse weights. */
#define OM_LOW_SCORES                                                                              \
  "low scores", .draws[0] = {"q", OM_NORMAL(6, 1)}, .draws[1] = {"k", OM_NORMAL(-6, 1)},           \
                .draws[2] = {"v", OM_NORMAL(50, 1)}

#define OM_SINKS                                                                                   \
  "sinks", OM_READ, .shape = om_sinks_shape, .only_with = "sinks",                                 \
      .help = "one for each query head", .type = OM_WIDE_TYPE, .finite = true,                     \
      .usual = OM_NORMAL(2, 3), .axes = {&om_key_heads, &om_times, &om_heads}
